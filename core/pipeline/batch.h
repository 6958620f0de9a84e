#pragma once

#include <cstdint>
#include <span>

#include "core/base/bytes.h"

namespace culvert {

// Whole encoded frames, back to back, ready for a socket. Borrowed until the next run in the same Workspace.
struct Batch {
  Bytes wire{};
  std::span<const uint32_t> sizes{};  // of each frame in `wire`; empty without `decode`
  std::span<const uint64_t> keys{};   // the hash of each message's key; empty unless the run was given a key
};

}  // namespace culvert
