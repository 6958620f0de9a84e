#pragma once

#include <optional>

#include "core/connection/relay.h"

namespace culvert {

// Applies `idle_timeout` for each side: the time for which nothing has been read from it, although culvert would have.
class ReadTimer {
 public:
  // Returns why the time is up, and otherwise asks for the next look.
  std::optional<CloseCause> check(const Channel& client, const Relay& relay);
  // For any outlet but a raw one, since their replies may come without a run of the client, or be held for their turn.
  void note_reply(TimePoint now) { sides_[Direction::reply].heard = now; }

  void save(ConnectionRecord& record, TimePoint now) const;
  void restore(const ConnectionRecord& record);

 private:
  struct Side {
    std::optional<TimePoint> heard{};
    uint64_t bytes = 0;
    bool is_paused = false;
  };

  ByDirection<Side> sides_{};
};

}  // namespace culvert
