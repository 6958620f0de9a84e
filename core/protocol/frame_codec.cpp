#include "core/protocol/frame_codec.h"

namespace culvert {

FrameCodec::FrameCodec(const FramingSpec& framing, Direction direction)
    : framing_(make_framing(framing, direction)), traits_(framing_->traits()) {}

Frame FrameCodec::first_frame(Bytes input, ScanState& state, std::string& joined) const {
  Frame frame;
  for (bool is_at_start = true;; is_at_start = false) {
    const Cuts cuts = framing_->cut(input, state, {&frame, 1});
    if (cuts.count > 0) break;
    // The state counts from the frame's first byte, which is not the input's.
    if (cuts.consumed > 0 || !is_at_start) state = {};
    if (cuts.stop != Found::keep_alive && cuts.stop != Found::stray) return {.form = cuts.stop};
    input.remove_prefix(cuts.consumed + cuts.stop_size);
  }
  if (traits_.head_size == 0) return frame;
  traits_.lacks_head ? joined.assign(traits_.head_size, '\0') : joined.assign(frame.wire.substr(0, traits_.head_size));
  frame.message = joined.append(frame.message);
  return frame;
}

Frame FrameCodec::open(Bytes frame, std::string& joined) const {
  if (traits_.is_scripted) return {frame, frame};
  ScanState fresh;
  const Frame found = first_frame(frame, fresh, joined);
  return found.form <= Found::unended ? found : Frame{frame, frame, Found::unended};  // a last line
}

Refusal FrameCodec::encode(Bytes message, FrameWriter& out) const {
  const Frame frame{.message = message};
  return framing_->encode({&frame, 1}, out).refusal;
}

Refusal FrameCodec::rewrite(const Frame& original, Bytes message, FrameWriter& out) const {
  if (original.form >= Found::unended) return encode(message, out);
  return out.write_frame([&] { return framing_->rewrite(original, message, out); });
}

}  // namespace culvert
