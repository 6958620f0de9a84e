#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/time.h"

namespace culvert {

struct Percentiles {
  Duration p50{};
  Duration p99{};
};

struct TimeCount {
  Duration time{};
  uint32_t count = 0;
};

// The durations that were added in the last 30 to 60 s. Each is rounded up, by at most a sixteenth or 4 µs, and none is
// over 268 s. For any thread.
class RecentTimes {
 public:
  static constexpr Duration kPeriod = 30s;

  void add(Duration time, uint32_t count, TimePoint now);
  std::vector<TimeCount> counts(TimePoint now) const;  // from the shortest
  std::optional<Percentiles> percentiles(TimePoint now) const;

 private:
  static constexpr size_t kBuckets = 368;

  struct Period {
    std::atomic<int64_t> number = INT64_MIN;
    std::array<std::atomic<uint32_t>, kBuckets> counts{};
  };

  std::array<Period, 2> periods_;
};

}  // namespace culvert
