#pragma once

#include "core/pipeline/pipeline.h"
#include "core/protocol/protocol.h"

namespace culvert {

// All that a Pipeline works out once, for its runs to follow.
struct PipelinePlan {
  using Stages = std::vector<std::unique_ptr<Stage>>;

  struct Step {
    StageFactory factory;
    size_t state = 0;  // which of the stream's, if it has any
  };

  PipelinePlan(PipelineSpec given, const PipelineOptions& options);

  // One for each step, made on first use. Only for that worker's thread.
  const Stages& stages_of(size_t worker) const;
  OutletOptions outlet(uint32_t index) const { return index < outlets.size() ? outlets[index] : OutletOptions(); }
  SizeRange frame_sizes(uint32_t index) const { return {outlet(index).shortest_frame, longest_frame}; }

  PipelineSpec spec;
  const Protocol* protocol = nullptr;  // of what comes in, if it has one
  const Protocol* outgoing_protocol = nullptr;
  std::unique_ptr<const Framing> decoder;        // without `decode`, it cuts the stream into pieces
  std::unique_ptr<const Framing> encoder;        // null without `encode`
  std::unique_ptr<const Framing> reply_encoder;  // null unless a stage answers
  std::vector<Step> steps;
  size_t states = 0;
  size_t head_size = 0;        // the decoder's
  size_t longest_message = 0;  // that a stage may make
  size_t filler = 0;
  size_t longest_frame = 0;  // that may leave
  std::vector<OutletOptions> outlets;
  Bytes line_end;           // that an unended frame lacks
  bool ends_lines = false;  // it gains that for every outlet, and not only for those that are shared
  bool takes_last_line = false;
  bool carries_replies = false;
  bool keeps_framing = false;  // a frame in the usual form can leave as it came
  bool only_cuts = false;
  bool skips_bad_frames = false;
  bool reports_order = false;

 private:
  mutable std::vector<Stages> stages_;  // by worker
};

}  // namespace culvert
