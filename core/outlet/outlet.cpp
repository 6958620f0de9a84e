#include "core/outlet/outlet.h"

#include <fmt/core.h>

namespace culvert {

std::string note_bad_frame(FlowCounters& counters, Direction direction, const BadFrame& frame) {
  ++counters.bad_frames;
  return fmt::format("bad {} at byte offset {}: {}", name_of(direction), frame.offset, frame.cause);
}

}  // namespace culvert
