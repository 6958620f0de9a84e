#pragma once

#include <deque>

#include "core/pipeline/pipeline.h"
#include "core/pipeline/step_selector.h"
#include "core/protocol/frame_codec.h"

namespace culvert {

// How messages become frames on their way out.
struct Encoding {
  std::unique_ptr<const Framing> encoder;  // null if they leave as they came
  const Protocol* protocol = nullptr;
  size_t filler = 0;
  size_t longest_frame = 0;
  Bytes digit_guard{};  // as in FramingTraits, unless no message leaves as a line
  bool is_scripted = false;
  bool keeps_framing = false;  // a frame in the usual form can leave as it came
};

// What a plan knows of one outlet.
struct OutputPlan {
  const Encoding* encoding = nullptr;
  SizeRange sizes{};
  bool ends_lines = false;  // an unended frame gains its line end
  bool is_shared = false;
  bool checks_frames = false;  // a script's framing writes any bytes, which must not put a shared link out of step
  bool retries_idempotent = false;
  bool tags_heads = false;
  bool keys_first_only = false;
  bool loses_none = false;
  bool is_ordered = false;  // its requests take a place in RunResult::order
  Condition no_reply{};     // but for these
  Bytes digit_guard{};      // the encoding's, if it is shared

  bool guards(Bytes line) const { return !digit_guard.empty() && !line.empty() && line[0] >= '0' && line[0] <= '9'; }
};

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
  const OutputPlan& output(uint32_t outlet) const { return outputs_[std::min<size_t>(outlet, outputs_.size() - 1)]; }

  PipelineSpec spec;
  std::shared_ptr<FieldSet> fields;
  std::shared_ptr<RouteStats> stats;       // null without `decode`, too
  std::unique_ptr<const Framing> decoder;  // without `decode`, it cuts the stream into pieces
  std::optional<FrameCodec> reply_codec;   // if a stage may answer
  std::vector<Step> steps;
  std::vector<uint32_t> event_stages;
  StepSelector selector;
  size_t states = 0;
  size_t head_size = 0;        // the decoder's
  bool lacks_head = false;     // as in its traits
  size_t longest_message = 0;  // that a stage may make
  Bytes line_end;              // that an unended frame lacks
  bool takes_last_line = false;
  bool carries_replies = false;
  bool answers_in_kind = false;  // an answer takes the form of its request, such as its line ending
  bool answers = false;
  bool delays = false;
  bool has_script_framing = false;
  bool only_cuts = false;
  bool skips_bad_frames = false;
  bool reports_order = false;

 private:
  StageTraits compile_steps(const PipelineOptions& options);
  const Encoding& add_encoding(const std::optional<FramingSpec>& encode, Direction direction);
  FramingSpec input() const { return spec.decode.value_or(FramingSpec{RawSpec{}, kLargestMaxLength}); }

  std::deque<Encoding> encodings_;
  std::vector<OutputPlan> outputs_;     // by outlet; the last is for any that the options do not describe
  mutable std::vector<Stages> stages_;  // by worker
};

}  // namespace culvert
