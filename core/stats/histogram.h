#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace culvert {

// Counts values in buckets that grow fourfold: up to 16, up to 64, and so on. The last one has no bound.
struct Histogram {
  static constexpr size_t kBuckets = 12;

  std::array<uint64_t, kBuckets> counts{};
  uint64_t sum = 0;

  static constexpr uint64_t upper_bound(size_t bucket) { return uint64_t{16} << (2 * bucket); }

  void add(uint64_t value, uint64_t times = 1) {
    const auto bits = static_cast<size_t>(std::bit_width(std::max<uint64_t>(value, 16) - 1));
    counts[std::min((bits - 3) / 2, kBuckets - 1)] += times;
    sum += value * times;
  }

  Histogram& operator+=(const Histogram& other) {
    for (size_t bucket = 0; bucket < kBuckets; ++bucket) counts[bucket] += other.counts[bucket];
    sum += other.sum;
    return *this;
  }
};

}  // namespace culvert
