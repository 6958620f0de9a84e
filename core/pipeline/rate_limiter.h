#pragma once

#include <algorithm>
#include <span>

#include "core/pipeline/pipeline.h"

namespace culvert {

// One stream's part in one rate limit, over its times in PipelineState::allowances.
//
// A rate is a calendar: each message books the time that it takes at that rate, after all that is booked already, and
// goes when its booking starts. Streams that share a calendar are thus served in the order that they asked.
class Allowance {
 public:
  static constexpr size_t kTimes = 3;
  // How much unused time can still be booked. It is the largest burst, and makes up for late wake-ups.
  static constexpr Duration kBurst = 100ms;
  // A stream that has to wait books up to this much at once, so that it does not wake for every message.
  static constexpr Duration kTurn = 5ms;

  // `shared` is null if the stream has a calendar of its own.
  Allowance(std::span<TimePoint, kTimes> times, SharedBucket* shared)
      : turn_start_(times[0]), turn_end_(times[1]), own_calendar_(times[2]), shared_(shared) {}

  // `queued` is about how many such messages the stream has at hand, this one included.
  bool spend(Duration cost, size_t queued, TimePoint now) {
    const Duration credit = turn_end_ - turn_start_;
    if (credit < cost) {
      const Duration foreseen = std::min(cost, kTurn) * static_cast<Duration::rep>(queued);
      book(cost - credit, std::max(cost, std::min(foreseen, kTurn)) - credit, now);
      turn_end_ += credit;
    }
    if (turn_start_ > now) return false;
    turn_end_ -= cost;
    return true;
  }

  void refund(Duration cost) { turn_end_ += cost; }
  TimePoint turn_start() const { return turn_start_; }

 private:
  void book(Duration if_free, Duration if_busy, TimePoint now) {
    TimePoint booked = shared_ != nullptr ? shared_->load(std::memory_order_relaxed) : own_calendar_;
    do {
      turn_start_ = std::max(booked, now - kBurst);
      turn_end_ = turn_start_ + (turn_start_ > now ? if_busy : if_free);
    } while (shared_ != nullptr && !shared_->compare_exchange_weak(booked, turn_end_, std::memory_order_relaxed));
    own_calendar_ = turn_end_;
  }

  TimePoint& turn_start_;
  TimePoint& turn_end_;  // moves back as the turn is spent
  TimePoint& own_calendar_;
  SharedBucket* shared_;
};

}  // namespace culvert
