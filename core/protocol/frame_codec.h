#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

// Goes between one frame and its message, for code outside a pipeline that must look inside frames. It is immutable.
class FrameCodec {
 public:
  FrameCodec(const FramingSpec& framing, Direction direction);

  // The first frame of `input`, past what stands between frames. Its `form` is above Found::unended if there is none.
  // Its message is a view of the input or of `joined`. `state` lets the search go on when more of the same input has
  // come.
  Frame first_frame(Bytes input, ScanState& state, std::string& joined) const;
  // Of a frame that is known to be whole.
  Frame open(Bytes frame, std::string& joined) const;

  // These add one frame to `out`. The second gives it the form of `original`, such as its line ending.
  Refusal encode(Bytes message, FrameWriter& out) const;
  Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) const;

  const Framing& framing() const { return *framing_; }

 private:
  std::shared_ptr<const Framing> framing_;
  FramingTraits traits_;
};

}  // namespace culvert
