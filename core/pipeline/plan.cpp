#include "core/pipeline/plan.h"

namespace culvert {
namespace {

// Whether encoding a decoded message gives back a frame that was in the usual form.
bool restores_frames(FramingSpec decode, FramingSpec encode) {
  for (FramingSpec* framing : {&decode, &encode}) {
    auto* field = std::get_if<LengthFieldSpec>(&framing->format);
    if (field != nullptr && !field->reversible()) return false;
    if (field != nullptr) field->strip.reset();
  }
  return decode.format == encode.format;
}

Bytes line_end_of(const FramingSpec& framing) {
  const auto* line = std::get_if<LineSpec>(&framing.format);
  return line != nullptr && line->ending == LineSpec::Ending::crlf ? "\r\n" : "\n";
}

bool is_json(const FramingSpec& framing) { return std::holds_alternative<JsonSpec>(framing.format); }

}  // namespace

PipelinePlan::PipelinePlan(PipelineSpec given, const PipelineOptions& options)
    : spec(std::move(given)), skips_bad_frames(options.skip_bad_frames) {
  size_t largest_piece = kLargestMaxLength;
  for (const auto& stage : spec.stages) {
    const StageNeeds needs = stage->needs();
    Step step{stage.get()};
    if (needs.mirror) {
      step.mirror = mirrors.size();
      mirrors.push_back(*needs.mirror);
    }
    if (needs.allowance != StageNeeds::Allowance::none && !options.ignore_rates) {
      step.allowance = allowances++;
      largest_piece = std::min(largest_piece, needs.largest_piece);
    }
    if (step.allowance && needs.allowance == StageNeeds::Allowance::listener) {
      step.bucket = options.shared_bucket ? options.shared_bucket(steps.size()) : std::make_shared<SharedBucket>();
    }
    steps.push_back(std::move(step));
  }

  const FramingSpec in = spec.decode.value_or(FramingSpec{RawSpec{}, kLargestMaxLength});
  const FramingSpec& out = spec.encode ? *spec.encode : in;
  decoder = make_framing(spec.decode.value_or(FramingSpec{RawSpec{}, largest_piece}));
  if (spec.encode) encoder = make_framing(out);
  head_size = decoder->head_size();
  longest_message = std::max(in.max_length, out.max_length);
  // The LF after a JSON value is space between frames, so max_length does not count it.
  frame_sizes = {options.shortest_frame, out.max_length + (is_json(out) ? 1 : 0)};
  if (options.shared_output || is_json(in)) missing_line_end = line_end_of(in);
  keeps_framing = !spec.encode || restores_frames(in, out);
}

}  // namespace culvert
