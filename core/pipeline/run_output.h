#pragma once

#include "core/pipeline/plan.h"

namespace culvert {

inline bool is_unchanged(const Frame& frame, Bytes message) {
  return message.data() == frame.message.data() && message.size() == frame.message.size();
}

// The form of a frame that gives no pattern for the messages which a stage makes.
inline constexpr Found kNoForm = Found::filler;

// What one run has for one outlet.
struct RunOutput {
  // Adds the message as a frame: in the outlet's framing, or else in the form of the frame that it came in.
  Refusal add(const PipelinePlan& pipeline, const Frame& frame, Bytes message);
  FrameTag tag_for(const Message& message) const;

  bool has_tags() const { return key != nullptr || plan->retries_idempotent || plan->tags_heads; }
  size_t capacity() const { return frames.capacity() + tags.capacity_in_bytes(); }

  FrameWriter frames;
  Scratch<FrameTag> tags;
  const Field* key = nullptr;
  const OutputPlan* plan = nullptr;
  bool is_used = false;  // by this run
};

}  // namespace culvert
