#pragma once

#include <array>

#include "core/framing/framing.h"
#include "core/pipeline/pipeline.h"

namespace culvert {

struct Workspace::Memory {
  // What one stage has done with the message in hand. It takes effect once no stage makes the message wait.
  struct StageSlot {
    std::string scratch;
    std::optional<Bytes> mirrored;
    Duration spent{};
  };

  std::array<Frame, 128> frames;  // cut, but not yet handled
  Scratch<char> joined;           // messages that a length field had parted
  FrameWriter out;
  Scratch<uint64_t> keys;
  std::string answer;
  std::vector<StageSlot> slots;
  std::vector<FrameWriter> mirrors;
  std::vector<Batch> mirror_batches;
};

}  // namespace culvert
