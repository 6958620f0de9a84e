#include "core/framing/line.h"

namespace culvert {

FramingPointer make_framing(const LineSpec& spec, size_t max_length) {
  return std::make_unique<FramingOf<LineFormat>>(spec, max_length);
}

}  // namespace culvert
