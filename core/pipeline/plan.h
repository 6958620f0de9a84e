#pragma once

#include "core/framing/framing.h"
#include "core/pipeline/pipeline.h"
#include "core/pipeline/stage.h"

namespace culvert {

// All that a Pipeline works out once, for its runs to follow.
struct PipelinePlan {
  struct Step {
    const Stage* stage;
    std::optional<size_t> mirror{};     // which of `mirrors`
    std::optional<size_t> allowance{};  // which of the stream's
    std::shared_ptr<SharedBucket> bucket{};
  };

  PipelinePlan(PipelineSpec given, const PipelineOptions& options);

  PipelineSpec spec;
  std::unique_ptr<const Framing> decoder;  // without `decode`, it cuts the stream into pieces
  std::unique_ptr<const Framing> encoder;  // null without `encode`
  std::vector<Step> steps;
  std::vector<std::string> mirrors;
  size_t allowances = 0;
  size_t head_size = 0;        // the decoder's
  size_t longest_message = 0;  // that a stage may make
  SizeRange frame_sizes;       // that may leave
  Bytes missing_line_end;      // what an unended frame gains when there is no `encode`
  bool keeps_framing = false;  // a frame in the usual form can leave as it came
  bool skips_bad_frames = false;
};

}  // namespace culvert
