#pragma once

#include "core/pipeline/condition.h"
#include "core/protocol/frame_codec.h"

namespace culvert {

// A route's `when`. It is immutable.
class FirstMessageTest {
 public:
  enum class Result : uint8_t { holds, fails, needs_bytes };

  FirstMessageTest(const ConditionSpec& when, const PipelineSpec& requests);

  // `received` is all that the client has sent, and `state` how far earlier calls have searched it. With a bad frame,
  // or none by the end, there is no message, and it fails.
  Result test(Bytes received, bool is_all, ScanState& state, const StreamOwner& owner, Message::Memory& memory) const;

 private:
  Condition when_;
  std::optional<FrameCodec> codec_;  // none if it looks only at the connection
};

}  // namespace culvert
