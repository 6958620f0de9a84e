#include "core/protocol/hl7/hl7.h"

namespace culvert {

Protocol mllp_protocol() {
  return {.name = "mllp",
          .description = "HL7 version 2 over MLLP.",
          .framing = DelimiterSpec{.start = "\x0b", .end = "\x1c\x0d", .skip_line_ends = true}};
}

}  // namespace culvert
