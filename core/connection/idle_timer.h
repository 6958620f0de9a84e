#pragma once

#include "core/connection/relay.h"

namespace culvert {

// Applies `idle_timeout`. A peer that reads slowly from the kernel's queue causes no event for a long time, yet is not
// idle, so this also watches that queue.
class IdleTimer {
 public:
  // Returns whether the time is up, and otherwise asks for the next look.
  bool has_expired(const Channel& client, const Relay& relay);
  // Whether to close now would cut a stream short.
  bool cuts_stream(const Relay& relay) const;
  void look_again() { next_look_ = {}; }  // the timeouts may have changed

 private:
  size_t undelivered_ = 0;  // at the last look
  TimePoint next_look_{};
};

}  // namespace culvert
