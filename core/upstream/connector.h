#pragma once

#include <optional>

#include "core/base/time.h"
#include "core/stats/connection_info.h"

namespace culvert {

class LinkSet;

// The search for a single link, from its first dial until one opens or no server is left to try or to wait for. It
// decides when its LinkSet, which owns it, dials again, waits or gives up.
class Connector {
 public:
  explicit Connector(LinkSet& set) : set_(set) {}

  std::optional<CloseCause> connect();  // as the LinkSet's own
  bool is_backing_off(TimePoint now) const { return now < attempt_.retry_at; }

  // Puts the next dial off, after one that found no free descriptor. Returns false if there is no time for that.
  bool back_off();
  void note_failure(CloseCause cause, bool is_servers_fault);
  void finish();  // the next search starts afresh

 private:
  struct Attempt {
    std::optional<CloseCause> last_failure;
    TimePoint waiting_since = kNever;
    TimePoint retry_at{};
    TimePoint failed_at{};
    bool has_found_down = false;  // the last failure was the server's fault
  };

  bool may_wait(Duration retry);
  bool awaits_return();
  std::optional<CloseCause> wait_in_line();

  LinkSet& set_;
  Attempt attempt_;
};

}  // namespace culvert
