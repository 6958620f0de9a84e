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
      fields(std::make_shared<FieldSet>(spec.fields)),
      stats(spec.decode ? options.stats : nullptr),
      longest_message(input().max_length),
      carries_replies(options.direction == Direction::reply),
      skips_bad_frames(options.skip_bad_frames),
      reports_order(options.reports_order),
      stages_(spec.stages.empty() ? 0 : options.workers) {
  const StageTraits stages = compile_steps(options);
  delays = stages.delays;
  decoder = make_framing(spec.decode.value_or(FramingSpec{RawSpec{}, stages.largest_piece}), options.direction);
  answers = stages.answers;
  if (answers || (!event_stages.empty() && !carries_replies)) {
    const FramingSpec framing = options.reply_framing.value_or(input());
    reply_codec.emplace(framing, Direction::reply);
    const Protocol* protocol = protocol_of(framing);
    answers_in_kind = framing.format == input().format && !(protocol && protocol->reply_framing);
  }

  const FramingTraits incoming = decoder->traits();
  head_size = incoming.head_size;
  lacks_head = incoming.lacks_head;
  line_end = incoming.line_end;
  has_script_framing = incoming.is_scripted;
  const bool ends_lines = options.shared_output || incoming.line_end_is_filler;
  // A server that is killed sends FIN as if it had finished. An ending or a length of ours would hide that.
  takes_last_line = !options.needs_line_ends && !(carries_replies && (ends_lines || spec.encode));
  only_cuts = spec.decode && !spec.encode && steps.empty() && !incoming.line_end_is_filler;

  const Encoding& usual = add_encoding(spec.encode, options.direction);
  const auto add_output = [&](const OutletOptions& outlet) {
    const Encoding& encoding = outlet.encode ? add_encoding(outlet.encode, options.direction) : usual;
    outputs_.push_back({.encoding = &encoding,
                        .sizes = {outlet.shortest_frame, encoding.longest_frame},
                        .ends_lines = ends_lines || outlet.is_shared,
                        .is_shared = outlet.is_shared,
                        .checks_frames = encoding.is_scripted && outlet.is_shared && options.needs_line_ends,
                        .retries_idempotent = outlet.retries_idempotent && encoding.protocol != nullptr,
                        .tags_heads = outlet.tags_heads,
                        .keys_first_only = outlet.keys_first_only,
                        .loses_none = outlet.loses_none,
                        .is_ordered = reports_order && !outlet.is_unordered,
                        .no_reply = Condition(outlet.no_reply, *fields),
                        .digit_guard = outlet.is_shared ? encoding.digit_guard : Bytes()});
  };
  std::ranges::for_each(options.outlets, add_output);
  add_output({});
}

// Returns what is true of any of them.
StageTraits PipelinePlan::compile_steps(const PipelineOptions& options) {
  StageTraits all{.largest_piece = kLargestMaxLength};
  std::vector<Condition> conditions;
  for (const StepSpec& step : spec.stages) {
    StageEnvironment environment = options.environment ? options.environment(steps.size()) : StageEnvironment();
    environment.fields = fields;
    environment.protocol = protocol_of(input());
    const StageTraits& traits =
        steps.emplace_back(Step{options.compile(step.stage, environment), states}).factory.traits;
    conditions.emplace_back(step.when, *fields);
    states += traits.has_state ? 1 : 0;
    if (traits.has_events) event_stages.push_back(static_cast<uint32_t>(steps.size() - 1));
    all.answers |= traits.answers;
    all.delays |= traits.delays;
    all.largest_piece = std::min(all.largest_piece, traits.largest_piece);
  }
  selector = StepSelector(std::move(conditions));
  return all;
}

const Encoding& PipelinePlan::add_encoding(const std::optional<FramingSpec>& encode, Direction direction) {
  const FramingSpec out = encode.value_or(input());
  Encoding& encoding = encodings_.emplace_back();
  if (encode) encoding.encoder = make_framing(out, direction);
  encoding.protocol = protocol_of(out);
  const FramingTraits traits = (encode ? encoding.encoder : decoder)->traits();
  encoding.filler = traits.filler();
  if (!encode || traits.encodes_lines) encoding.digit_guard = traits.digit_guard;
  encoding.is_scripted = traits.is_scripted;
  encoding.longest_frame = out.max_length + encoding.filler;
  encoding.keeps_framing = !encode || restores_frames(generic_form(input(), direction), generic_form(out, direction));
  longest_message = std::max(longest_message, out.max_length);
  return encoding;
}

const PipelinePlan::Stages& PipelinePlan::stages_of(size_t worker) const {
  Stages& stages = stages_.at(worker);
  while (stages.size() < steps.size()) stages.push_back(steps[stages.size()].factory.make());
  return stages;
}

}  // namespace culvert
