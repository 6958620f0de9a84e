#pragma once

#include <algorithm>

#include "core/base/time.h"

namespace culvert {

// Says how long a worker should pause before it polls again, as a network card coalesces interrupts. Where many clients
// share a link, waking for every few requests costs the worker, the server and the clients more than the requests do.
//
// A worker needs about 6 µs for a request. So if n clients await replies, a reply takes at least 6n µs, and a pause of
// 2n µs is a small part of that.
class Coalescer {
 public:
  Duration pause_for(size_t waiting_clients, TimePoint now) {
    // They come and go in waves.
    clients_ = std::max(waiting_clients, clients_ * 7 / 8);
    has_paused_ = clients_ >= kFewestClients && now >= rests_until_;
    if (!has_paused_) return {};
    return std::clamp<Duration>(kPausePerClient * clients_, kTimerSlack + 1us, kLongestPause) - kTimerSlack;
  }

  // After each poll. Clients may also wait because their server is slow, and then a pause gathers nothing.
  void note_events(size_t events, TimePoint now) {
    if (!has_paused_) return;
    idle_pauses_ = events < kFewestEvents ? idle_pauses_ + 1 : 0;
    if (idle_pauses_ >= kMostIdlePauses) rests_until_ = now + kRest;
  }

 private:
  static constexpr size_t kFewestClients = 16;
  static constexpr size_t kFewestEvents = 4;
  static constexpr size_t kMostIdlePauses = 8;
  static constexpr Duration kPausePerClient = 2us;
  static constexpr Duration kLongestPause = 300us;
  static constexpr Duration kTimerSlack = 50us;  // that Linux adds to a sleep
  static constexpr Duration kRest = 10ms;

  TimePoint rests_until_{};
  size_t clients_ = 0;
  size_t idle_pauses_ = 0;
  bool has_paused_ = false;
};

}  // namespace culvert
