#include "core/pipeline/run_output.h"

namespace culvert {
namespace {

[[gnu::noinline]] bool is_exactly_one_frame(const Framing& framing, Bytes bytes) {
  ScanState fresh;
  Frame frame;
  return framing.cut(bytes, fresh, {&frame, 1}).consumed == bytes.size();
}

// A counted frame has its count before its message.
[[gnu::noinline]] bool leaves_as_line(const Encoding& encoding, const PipelinePlan& pipeline, const Frame& frame) {
  if (encoding.encoder) return true;
  return frame.form == kNoForm ? pipeline.decoder->traits().encodes_lines : frame.message.data() == frame.wire.data();
}

}  // namespace

Refusal RunOutput::add(const PipelinePlan& pipeline, const Frame& frame, Bytes message) {
  std::string guarded;
  if (plan->guards(message) && leaves_as_line(*plan->encoding, pipeline, frame)) [[unlikely]] {
    message = guarded.append(plan->digit_guard).append(message);
  }
  const bool unchanged = is_unchanged(frame, message) && frame.form != Found::irregular;
  const Encoding& encoding = *plan->encoding;
  const Framing& framing = encoding.encoder ? *encoding.encoder : *pipeline.decoder;
  if (plan->checks_frames && !(unchanged && encoding.keeps_framing) && !is_exactly_one_frame(framing, message)) {
    return Refusal::not_scripts_frame;
  }
  if (encoding.encoder || frame.form == kNoForm) {
    if (unchanged && encoding.keeps_framing && frame.form == Found::frame) return frames.borrow_frame(frame.wire);
    const Frame outgoing{.message = message};
    return framing.encode({&outgoing, 1}, frames).refusal;
  }
  const Bytes line_end = frame.form == Found::unended && plan->ends_lines ? pipeline.line_end : Bytes();
  if (unchanged && line_end.empty()) return frames.borrow_frame(frame.wire);
  return frames.write_frame([&] {
    Refusal refusal = Refusal::none;
    if (unchanged) {
      frames.append(frame.wire);
    } else {
      refusal = framing.rewrite(frame, message, frames);
    }
    frames.append(line_end);
    return refusal;
  });
}

FrameTag RunOutput::tag_for(const Message& message) const {
  FrameTag tag;
  if (key) {
    const FieldValue& value = message.get(*key);
    const bool has_spellings = value.type == FieldValue::Type::number && !is_canonical_integer(value.bytes);
    tag = FrameTag::of_key(has_spellings ? stable_hash(canonical_number(value.bytes).value_or(""))
                                         : stable_hash(value.bytes));
  }
  tag.may_retry =
      plan->retries_idempotent && plan->encoding->protocol->expects(message.bytes()) == Expectation::idempotent;
  if (plan->tags_heads) message.bytes().copy(reinterpret_cast<char*>(&tag.row), sizeof tag.row);
  return tag;
}

}  // namespace culvert
