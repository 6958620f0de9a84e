#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "core/base/bytes.h"

namespace culvert {

// What goes with a frame, for as long as it may have to go to another server.
struct FrameTag {
  static FrameTag of_key(uint64_t hash) { return {.key = static_cast<uint16_t>(hash), .has_key = true}; }

  bool operator==(const FrameTag&) const = default;
  bool is_blank() const { return std::bit_cast<uint64_t>(*this) == 0; }

  uint16_t key = 0;  // as much of its hash as picks a server
  bool has_key = false;
  bool may_retry = false;  // it is sent once more rather than lost
  // Of the disk queue, which keeps the frame until it is settled; 0 for none. A request never has one, so on its way to
  // a Gateway this may hold the first bytes of its message.
  uint32_t row = 0;
};

// Whole encoded frames, back to back, ready for a socket. Borrowed until the next run in the same Workspace.
struct Batch {
  FrameTag tag_of(size_t frame) const { return frame < tags.size() ? tags[frame] : FrameTag(); }

  Bytes wire{};
  std::span<const uint32_t> sizes{};  // of each frame in `wire`; empty without `decode`
  std::span<const FrameTag> tags{};   // of the first so many frames
};

// So many requests in a row, whose replies come from one source.
struct ReplyRun {
  static constexpr uint32_t kStages = UINT32_MAX;

  uint32_t source = 0;  // an outlet, or kStages
  uint32_t count = 0;

  bool operator==(const ReplyRun&) const = default;
};

}  // namespace culvert
