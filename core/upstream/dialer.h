#pragma once

#include <optional>
#include <vector>

#include "core/upstream/link.h"

namespace culvert {

// Who a link is made for.
struct Origin {
  uint64_t key = 0;                           // the hash of the client's IP
  std::optional<ProxiedAddresses> proxied{};  // only if the upstream wants a PROXY header
};

// Tries an upstream's servers in turn until one connects.
class Dialer {
 public:
  Dialer(Upstream& upstream, const Origin& origin, Duration keepalive)
      : upstream_(upstream), origin_(origin), keepalive_(keepalive) {}

  // Call until the link is up or this gives the reason why it never will be.
  std::optional<CloseCause> advance(Link& link);

 private:
  bool dial_next(Link& link, const UpstreamView& view, Tier tier);
  bool wait(Actor& actor, const UpstreamView& view, Duration retry);

  Upstream& upstream_;
  Origin origin_;
  Duration keepalive_;
  std::vector<const Server*> failed_;
  std::optional<CloseCause> last_failure_;
  TimePoint waiting_since_ = kNever;
};

}  // namespace culvert
