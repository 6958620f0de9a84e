#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/framing/frame_writer.h"
#include "core/framing/scan_state.h"
#include "core/spec/framing_spec.h"

namespace culvert {

// What stands at the start of some input.
enum class Found : uint8_t {
  frame,      // exactly as its framing would encode the message
  variant,    // a frame in another accepted form, such as a line with the other ending
  irregular,  // a frame that Framing::rewrite() must see even if its message is unchanged
  unended,    // a frame that lacks the line end that would part it from the next
  filler,     // bytes between frames, which mean nothing
  stray,      // bytes between frames that should not be there
  keep_alive,
  incomplete,
  oversized,
  damaged,  // a bad frame whose end is known
  malformed,
};

struct Frame {
  Bytes wire;
  Bytes message;  // less the FramingTraits::head_size bytes that start both
  Found form = Found::frame;
  History history = History::none;  // of the stream, up to and with this frame
};

// Frames from the start of some input, and what stopped the search for more.
struct Cuts {
  size_t count = 0;
  size_t consumed = 0;        // by these frames and any filler
  Found stop = Found::frame;  // `frame` if there was no more room
  uint64_t stop_size = 0;     // of stray bytes, a keep-alive, or a bad frame whose size is known
};

struct Measured {
  size_t count = 0;
  size_t bytes = 0;
};

struct Encoded {
  size_t count = 0;
  Refusal refusal = Refusal::none;  // of the message after those
};

// What is the same for all of a framing's frames.
struct FramingTraits {
  size_t shortest_frame = 1;
  size_t head_size = 0;     // the bytes before a length field that belong to the message
  bool lacks_head = false;  // they are not in the frame: decoding gives zeros, and encoding drops them
  Bytes line_end = "\n";    // what an unended frame lacks
  // The line end is space between frames, not a part of one: each frame leaves with it, and max_length leaves it out.
  bool line_end_is_filler = false;
  // A script cuts the frames, one for each call, since it may be slow or throw. Its message is the whole frame.
  bool is_scripted = false;
  // A server may take a line's first digit for a count, and swallow other clients' lines. So on a shared connection
  // such a line gains this at its start. The framer calls those lines irregular.
  Bytes digit_guard{};
  bool encodes_lines = false;  // encode() writes such lines, as well as rewrite()

  // The bytes at the end of each outgoing frame that only part it from the next.
  size_t filler() const { return line_end_is_filler ? line_end.size() : 0; }
};

// The framer and encoder of one FramingSpec. Immutable. Each call handles many frames, so that none costs a virtual
// call of its own. Input starts at a frame's first byte, and `state` says how much of that frame was searched before.
class Framing {
 public:
  virtual ~Framing() = default;

  virtual Cuts cut(Bytes input, ScanState& state, std::span<Frame> frames) const = 0;
  // A quicker cut() for frames that go on unchanged. It stops at anything else, and leaves that to cut().
  virtual Measured measure(Bytes input, ScanState& state, SizeRange allowed, bool variants_too,
                           std::span<uint32_t> sizes) const = 0;
  // While state.skip_to_end: returns how much of the input can be discarded, and clears the state at the frame's end.
  virtual size_t skip(Bytes input, ScanState& state) const = 0;
  // Whether this incomplete frame is a message when the stream ends cleanly.
  virtual bool is_last_line(Bytes rest, const ScanState& state) const = 0;
  // Words for a frame that is incomplete or bad. They never quote payload.
  virtual std::string explain(Bytes input, Found problem) const = 0;
  virtual FramingTraits traits() const = 0;

  virtual Encoded encode(std::span<const Frame> frames, FrameWriter& out) const = 0;
  // Inside FrameWriter::write_frame(): appends `message` in the form that `original` had.
  virtual Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) const = 0;
};

}  // namespace culvert
