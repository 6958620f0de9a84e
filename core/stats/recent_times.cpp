#include "core/stats/recent_times.h"

#include <algorithm>
#include <bit>

namespace culvert {
namespace {

// Buckets are one tick wide up to twice kPerDoubling, and twice as wide for each further kPerDoubling.
constexpr Duration kTimeTick = 4us;
constexpr size_t kPerDoubling = 16;

size_t time_bucket(Duration time) {
  const auto ticks = static_cast<uint64_t>(std::max(time - 1ns, Duration::zero()) / kTimeTick);
  const size_t shift = std::bit_width(ticks / (2 * kPerDoubling));
  return shift * kPerDoubling + (ticks >> shift);
}

Duration longest_in(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket / kPerDoubling, 1) - 1;
  return kTimeTick * static_cast<int64_t>((bucket - shift * kPerDoubling + 1) << shift);
}

}  // namespace

// What other threads add while one clears a period is lost, which changes no percentile by much.
void RecentTimes::add(Duration time, uint32_t count, TimePoint now) {
  const int64_t number = now.time_since_epoch() / kPeriod;
  Period& period = periods_[static_cast<size_t>(number) % periods_.size()];
  int64_t known = period.number.load(std::memory_order_relaxed);
  if (known < number && period.number.compare_exchange_strong(known, number)) {
    for (auto& old : period.counts) old.store(0, std::memory_order_relaxed);
  }
  period.counts[std::min(time_bucket(time), kBuckets - 1)].fetch_add(count, std::memory_order_relaxed);
}

std::vector<TimeCount> RecentTimes::counts(TimePoint now) const {
  std::array<uint32_t, kBuckets> sums{};
  for (const Period& period : periods_) {
    if (period.number < now.time_since_epoch() / kPeriod - 1) continue;
    for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
      sums[bucket] += period.counts[bucket].load(std::memory_order_relaxed);
    }
  }
  std::vector<TimeCount> all;
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    if (sums[bucket] > 0) all.push_back({longest_in(bucket), sums[bucket]});
  }
  return all;
}

std::optional<Percentiles> RecentTimes::percentiles(TimePoint now) const {
  const std::vector<TimeCount> all = counts(now);
  if (all.empty()) return std::nullopt;
  uint64_t total = 0;
  for (const TimeCount& each : all) total += each.count;
  const auto percentile = [&](uint64_t percent) {
    uint64_t seen = 0;
    return std::ranges::find_if(all,
                                [&](const TimeCount& each) { return (seen += each.count) * 100 >= total * percent; })
        ->time;
  };
  return Percentiles{percentile(50), percentile(99)};
}

}  // namespace culvert
