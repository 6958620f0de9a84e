#include "core/pipeline/plan.h"

#include <algorithm>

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

}  // namespace

PipelinePlan::PipelinePlan(PipelineSpec given, const PipelineOptions& options)
    : spec(std::move(given)),
      outlets(options.outlets),
      skips_bad_frames(options.skip_bad_frames),
      reports_order(options.reports_order),
      stages_(spec.stages.empty() ? 0 : options.workers) {
  size_t largest_piece = kLargestMaxLength;
  bool answers = false;
  for (const StageSpec& stage : spec.stages) {
    const StageEnvironment environment = options.environment ? options.environment(steps.size()) : StageEnvironment();
    const StageTraits& traits = steps.emplace_back(Step{options.compile(stage, environment), states}).factory.traits;
    states += traits.has_state ? 1 : 0;
    answers |= traits.answers;
    largest_piece = std::min(largest_piece, traits.largest_piece);
  }

  const Direction direction = options.direction;
  const FramingSpec in = spec.decode.value_or(FramingSpec{RawSpec{}, kLargestMaxLength});
  const FramingSpec& out = spec.encode ? *spec.encode : in;
  protocol = protocol_of(in);
  outgoing_protocol = protocol_of(out);
  for (OutletOptions& outlet : outlets) outlet.retries_idempotent &= outgoing_protocol != nullptr;
  decoder = make_framing(spec.decode.value_or(FramingSpec{RawSpec{}, largest_piece}), direction);
  if (spec.encode) encoder = make_framing(out, direction);
  if (answers) reply_encoder = make_framing(in, Direction::reply);

  const FramingTraits incoming = decoder->traits();
  const FramingTraits outgoing = encoder ? encoder->traits() : incoming;
  head_size = incoming.head_size;
  longest_message = std::max(in.max_length, out.max_length);
  filler = outgoing.line_end_is_filler ? outgoing.line_end.size() : 0;
  longest_frame = out.max_length + filler;
  line_end = incoming.line_end;
  ends_lines = options.shared_output || incoming.line_end_is_filler;
  carries_replies = direction == Direction::reply;
  // A server that is killed sends FIN as if it had finished. An ending or a length of ours would hide that.
  takes_last_line = !options.needs_line_ends && !(carries_replies && (ends_lines || encoder));
  keeps_framing = !spec.encode || restores_frames(generic_form(in, direction), generic_form(out, direction));
  only_cuts = spec.decode && !spec.encode && steps.empty() && !incoming.line_end_is_filler;
}

const PipelinePlan::Stages& PipelinePlan::stages_of(size_t worker) const {
  Stages& stages = stages_.at(worker);
  while (stages.size() < steps.size()) stages.push_back(steps[stages.size()].factory.make());
  return stages;
}

}  // namespace culvert
