#pragma once

#include <cstdint>
#include <functional>

#include "core/base/bytes.h"

namespace culvert {

// The SplitMix64 finaliser: every input bit reaches every output bit.
constexpr uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// SplitMix64: uniform, and not fit for secrets.
struct RandomSource {
  uint64_t next() { return mix(state += 0x9e3779b97f4a7c15); }
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }  // at least 0, and under 1

  uint64_t state = 0;
};

// Lets a table with strings for keys be searched with a view.
struct BytesHash : std::hash<Bytes> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
};

// FNV-1a, mixed. Unlike std::hash it is the same in every build, so replicas and upgrades agree on a key's server.
constexpr uint64_t stable_hash(Bytes bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return mix(hash);
}

}  // namespace culvert
