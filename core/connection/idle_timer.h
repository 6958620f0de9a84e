#pragma once

#include "core/connection/read_timer.h"
#include "core/connection/relay.h"

namespace culvert {

// Applies `idle_timeout`. A peer that reads slowly from the kernel's queue causes no event for a long time, yet is not
// idle, so this also watches that queue.
class IdleTimer {
 public:
  static bool is_needed(const ConnectionSpec& settings) {
    return settings.idle_timeout != kOff || settings.read_timeouts[Direction::request] != kOff ||
           settings.read_timeouts[Direction::reply] != kOff;
  }
  // Whether to close now would cut a stream short.
  static bool cuts_stream(const Channel& client, const Relay& relay);

  // Returns why the time is up, and otherwise asks for the next look.
  std::optional<CloseCause> check(const Channel& client, const Relay& relay);
  ReadTimer& sides() { return sides_; }
  void look_again() { next_look_ = {}; }  // the timeouts may have changed

 private:
  bool has_expired(const Channel& client, const Relay& relay);

  ReadTimer sides_;
  size_t undelivered_ = 0;  // at the last look
  TimePoint next_look_{};
};

}  // namespace culvert
