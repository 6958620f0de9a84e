#pragma once

#include <array>

#include "core/framing/framing.h"
#include "core/pipeline/plan.h"

namespace culvert {

// What one run has for one outlet.
struct RunOutput {
  FrameWriter frames;
  Scratch<FrameTag> tags;
  const Field* key = nullptr;
  const OutputPlan* plan = nullptr;
  bool is_used = false;  // by this run

  bool has_tags() const { return key != nullptr || plan->retries_idempotent; }
  size_t capacity() const { return frames.capacity() + tags.capacity_in_bytes(); }
};

struct Workspace::Memory {
  std::array<Frame, 128> frames;  // cut, but not yet handled
  Scratch<char> joined;           // messages that a length field had parted
  Message::Memory message;
  RunOutput first;
  std::vector<RunOutput> others;  // by outlet; a run touches only those that it uses
  std::vector<OutletBatch> used;  // of `others`
  FrameWriter replies;
  std::vector<ReplyRun> order;
  std::string keep_alives;
  std::string refusal;  // why a stage has made its message a bad frame
};

}  // namespace culvert
