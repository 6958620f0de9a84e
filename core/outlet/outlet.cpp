#include "core/outlet/outlet.h"

#include <fmt/core.h>

namespace culvert {

LossReason loss_reason_of(CloseReason reason) {
  if (reason == CloseReason::memory_limit) return LossReason::memory_limit;
  if (reason == CloseReason::queue_timeout) return LossReason::queue_timeout;
  return reason == CloseReason::shutdown ? LossReason::shutdown : LossReason::client_closed;
}

CloseCause note_bad_frame(FlowCounters& counters, Direction direction, const BadFrame& frame) {
  if (frame.is_script_error) return {CloseReason::script_error, Party::culvert, frame.cause};
  ++counters.bad_frames;
  return {CloseReason::bad_frame, Party::culvert,
          fmt::format("bad {} at byte offset {}: {}", name_of(direction), frame.offset, frame.cause)};
}

}  // namespace culvert
