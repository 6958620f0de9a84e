#pragma once

#include <cstdint>

namespace culvert {

// How far a framer has come in an unfinished frame; all zero between frames. An upgrade stores these fields.
struct ScanState {
  enum class Within : uint8_t { frame = 0, line = 1, string = 2, escape = 3, stray_escape = 4 };

  uint64_t skip_bytes = 0;  // still to come of an oversized frame whose length is known
  uint32_t scanned = 0;     // unconsumed bytes already searched for the frame's end
  uint32_t depth = 0;       // of JSON brackets
  Within within = Within::frame;
  bool skip_to_end = false;  // inside an oversized frame whose end must be searched for

  // Bytes have been consumed of a frame that is not over.
  bool skipping() const { return skip_bytes > 0 || skip_to_end; }

  bool operator==(const ScanState&) const = default;
};

}  // namespace culvert
