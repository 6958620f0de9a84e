#pragma once

#include <cstdint>
#include <span>

#include "core/base/bytes.h"

namespace culvert {

// Whole encoded frames, back to back, ready for a socket. Borrowed until the next run in the same Workspace.
struct Batch {
  static constexpr uint64_t kNoKey = 0;

  uint64_t key_of(size_t frame) const { return frame < keys.size() ? keys[frame] : kNoKey; }

  Bytes wire{};
  std::span<const uint32_t> sizes{};  // of each frame in `wire`; empty without `decode`
  std::span<const uint64_t> keys{};   // the hashes of the messages' keys, as far as they have any
};

// So many requests in a row, whose replies come from one source.
struct ReplyRun {
  static constexpr uint32_t kStages = UINT32_MAX;

  uint32_t source = 0;  // an outlet, or kStages
  uint32_t count = 0;

  bool operator==(const ReplyRun&) const = default;
};

}  // namespace culvert
