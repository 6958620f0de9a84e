#pragma once

#include <cstdint>

namespace culvert {

// What a stream's earlier frames were, where that decides how the next is read. A framer sets it so that cutting the
// same frame again gives the same result.
enum class History : uint8_t {
  none = 0,
  counted = 1,  // counted frames, and no line
  lines = 2,
  damaged = 3,  // the last frame was, and what is left of it may follow
};

// How far a framer has come in a stream. Only `history` lasts from one frame to the next. An upgrade stores these.
struct ScanState {
  enum class Within : uint8_t { frame = 0, line = 1, string = 2, escape = 3, stray_escape = 4 };

  uint64_t skip_bytes = 0;  // still to come of an oversized frame whose length is known
  uint32_t scanned = 0;     // unconsumed bytes already searched for the frame's end
  uint32_t depth = 0;       // of JSON brackets
  uint32_t stray = 0;       // bytes passed over since the last frame
  Within within = Within::frame;
  History history = History::none;
  bool skip_to_end = false;  // inside an oversized frame whose end must be searched for

  // Bytes have been consumed of a frame that is not over.
  bool skipping() const { return skip_bytes > 0 || skip_to_end; }

  bool operator==(const ScanState&) const = default;
};

}  // namespace culvert
