#pragma once

#include <utility>

#include "core/base/time.h"

namespace culvert {

// Says when a worker should be pinned. That pays while it has its CPU to itself. If another program uses the CPU too,
// the two take turns while other CPUs may be idle, so the worker leaves it to the kernel to place it for a while.
class PinPolicy {
 public:
  static constexpr Duration kInterval = 50ms;
  static constexpr Duration kTimeUnpinned = 10s;

  bool is_pinned() const { return is_pinned_; }
  bool is_due(TimePoint now) const { return now >= reviewed_at_ + (is_pinned_ ? kInterval : kTimeUnpinned); }

  // `waited` is all the time for which the thread has been ready to run and had no CPU. Returns whether is_pinned() has
  // changed.
  bool review(TimePoint now, Duration waited) {
    const Duration elapsed = now - std::exchange(reviewed_at_, now);
    const bool is_contended = waited - std::exchange(waited_, waited) > elapsed / kMostWaitOneIn;
    const bool was_pinned = std::exchange(is_pinned_, !is_pinned_ || !is_contended);
    return is_pinned_ != was_pinned;
  }

 private:
  static constexpr int kMostWaitOneIn = 8;

  TimePoint reviewed_at_{};
  Duration waited_{};
  bool is_pinned_ = true;
};

}  // namespace culvert
