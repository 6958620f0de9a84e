#pragma once

#include <algorithm>
#include <utility>

#include "core/base/time.h"

namespace culvert {

// Keeps a worker from polling too often, as a network card coalesces interrupts. Where many clients share a link,
// waking for every few requests costs the worker, the server and the clients more than the requests do.
//
// A worker needs about 6 µs for a request. So if n clients await replies, each already waits at least 6n µs, and polls
// are kept half of that apart.
class Coalescer {
 public:
  // The earliest time for the next poll. `now` is that of the last.
  TimePoint next_poll(size_t waiting_clients, TimePoint now) {
    // They come and go in waves, so the recent peak counts.
    if (waiting_clients >= clients_ || now >= peak_at_ + kPeakLife) {
      clients_ = waiting_clients;
      peak_at_ = now;
    }
    if (clients_ < kFewestClients || now < rests_until_) return now;
    const auto interval = std::min<Duration>(kIntervalPerClient * clients_, kLongestInterval);
    // Only the average counts, so a worker whose long turns already make large batches never pauses.
    next_poll_ = std::clamp(next_poll_, now - kMostSavedPolls * interval, now) + interval;
    has_paused_ = next_poll_ > now;
    return next_poll_;
  }

  // After each poll. Clients may also wait because their server is slow, and then a pause gathers nothing.
  void note_events(size_t events, TimePoint now) {
    if (!std::exchange(has_paused_, false)) return;
    thin_polls_ = events < kFewestEvents ? thin_polls_ + 1 : 0;
    if (thin_polls_ >= kMostThinPolls) rests_until_ = now + kRest;
  }

 private:
  static constexpr size_t kFewestClients = 24;
  static constexpr size_t kFewestEvents = 4;
  static constexpr size_t kMostThinPolls = 8;
  static constexpr int kMostSavedPolls = 8;
  static constexpr Duration kIntervalPerClient = 3us;
  static constexpr Duration kLongestInterval = 500us;
  static constexpr Duration kPeakLife = 10ms;
  static constexpr Duration kRest = 10ms;

  TimePoint next_poll_{};
  TimePoint peak_at_{};
  TimePoint rests_until_{};
  size_t clients_ = 0;
  size_t thin_polls_ = 0;
  bool has_paused_ = false;
};

}  // namespace culvert
