#pragma once

#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "core/pipeline/stage.h"

namespace culvert {

// One stream's part in one rate limit, by virtual scheduling: each message reserves the time that it takes at that
// rate, after all that is reserved already, and goes when its reservation starts. Streams that share a bucket are thus
// served in the order that they asked.
class RateLimiter final : public StageState {
 public:
  // How much unused time can still be reserved. It is the largest burst, and makes up for late wake-ups.
  static constexpr Duration kBurst = 100ms;
  // A stream that has to wait reserves up to this much at once, so that it does not wake for every message.
  static constexpr Duration kQuantum = 5ms;

  // The saved form is three times in nanoseconds, each in eight big-endian bytes.
  explicit RateLimiter(Bytes saved) {
    if (saved.size() != kSavedSize) return;
    const auto* at = reinterpret_cast<const unsigned char*>(saved.data());
    for (TimePoint* time : {&start_, &end_, &reserved_until_}) {
      *time = TimePoint(Duration(boost::endian::load_big_s64(at)));
      at += sizeof(int64_t);
    }
  }

  std::string save() const override {
    std::string saved(kSavedSize, '\0');
    auto* at = reinterpret_cast<unsigned char*>(saved.data());
    for (const TimePoint time : {start_, end_, reserved_until_}) {
      boost::endian::store_big_s64(at, time.time_since_epoch().count());
      at += sizeof(int64_t);
    }
    return saved;
  }

  // Returns when a message of this cost may go. `shared` is null if the stream has the rate to itself.
  TimePoint spend(Duration cost, SharedBucket* shared, const StageContext& context) {
    const Duration credit = end_ - start_;
    if (credit < cost) {
      const Duration foreseen = std::min(cost, kQuantum) * static_cast<Duration::rep>(context.frames_ahead());
      reserve(cost - credit, std::max(cost, std::min(foreseen, kQuantum)) - credit, shared, context.now());
      end_ += credit;
    }
    end_ -= cost;
    return start_;
  }

  // For a stream that ends while it waits. Those that wait behind it keep their times, and the next to ask gains.
  void give_back(SharedBucket& shared, TimePoint now) {
    if (start_ <= now) return;
    TimePoint reserved = shared.load(std::memory_order_relaxed);
    const Duration unused = reserved_until_ - start_;
    while (!shared.compare_exchange_weak(reserved, reserved - unused, std::memory_order_relaxed)) {
    }
    end_ = reserved_until_ = start_;
  }

 private:
  static constexpr size_t kSavedSize = 3 * sizeof(int64_t);

  void reserve(Duration if_free, Duration if_busy, SharedBucket* shared, TimePoint now) {
    TimePoint reserved = shared != nullptr ? shared->load(std::memory_order_relaxed) : reserved_until_;
    do {
      start_ = std::max(reserved, now - kBurst);
      end_ = start_ + (start_ > now ? if_busy : if_free);
    } while (shared != nullptr && !shared->compare_exchange_weak(reserved, end_, std::memory_order_relaxed));
    reserved_until_ = end_;
  }

  TimePoint start_;  // of the stream's reservation
  TimePoint end_;    // moves back as the reservation is spent
  TimePoint reserved_until_;
};

}  // namespace culvert
