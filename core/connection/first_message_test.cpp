#include "core/connection/first_message_test.h"

namespace culvert {

FirstMessageTest::FirstMessageTest(const ConditionSpec& when, const PipelineSpec& requests) {
  FieldSet fields(requests.fields);
  when_ = Condition(when, fields);
  if (needs_message(when)) codec_.emplace(requests.decode.value(), Direction::request);
}

FirstMessageTest::Result FirstMessageTest::test(Bytes received, bool is_all, ScanState& state, const StreamOwner& owner,
                                                Message::Memory& memory) const {
  Frame first;
  if (codec_) first = codec_->first_frame(received, state, memory.drafts.front());
  if (first.form == Found::incomplete && !is_all) return Result::needs_bytes;
  if (first.form == Found::incomplete && !received.empty() && codec_->framing().is_last_line(received, state)) {
    first = {received, received};
  }
  if (first.form > Found::unended) return Result::fails;
  return when_.holds(Message(first.message, memory, &owner)) ? Result::holds : Result::fails;
}

}  // namespace culvert
