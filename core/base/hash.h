#pragma once

#include <boost/endian/conversion.hpp>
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

// For a table with strings for keys, which it lets be searched with a view. Most keys are a word or two, and for those
// it is several times quicker than the library's.
struct BytesHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  using is_avalanching = void;  // NOLINT(readability-identifier-naming)

  size_t operator()(Bytes bytes) const {
    const size_t size = bytes.size();
    if (size > 16 || size == 0) return std::hash<Bytes>()(bytes);
    const auto* const at = reinterpret_cast<const uint8_t*>(bytes.data());
    if (size < 4) return mix(at[0] | at[size / 2] << 8 | at[size - 1] << 16 | size << 24);
    const auto word = [at](size_t offset) { return uint64_t{boost::endian::load_little_u32(at + offset)}; };
    const size_t inner = size / 8 * 4;  // the four words cover all of the bytes, and overlap if need be
    return mix(((word(0) << 32 | word(inner)) + size) * 0x9e3779b97f4a7c15 +
               (word(size - 4) << 32 | word(size - 4 - inner)));
  }
};

// FNV-1a, mixed. Unlike std::hash it is the same in every build, so replicas and upgrades agree on a key's server.
constexpr uint64_t stable_hash(Bytes bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return mix(hash);
}

}  // namespace culvert
