#pragma once

#include <cstdint>

#include "core/base/bytes.h"

namespace culvert {

// The SplitMix64 finaliser: every input bit reaches every output bit.
constexpr uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// FNV-1a, mixed. Unlike std::hash it is the same in every build, so replicas and upgrades agree on a key's server.
constexpr uint64_t stable_hash(Bytes bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return mix(hash);
}

}  // namespace culvert
