#include <fmt/core.h>

#include "core/framing/format.h"

// The framings that add nothing to a message.
namespace culvert {
namespace {

class FixedLengthFormat : public FrameFormat {
 public:
  FixedLengthFormat(const FixedLengthSpec& spec, size_t max_length) : FrameFormat(max_length), length_(spec.length) {}

  FramingTraits traits() const { return {.shortest_frame = length_}; }

  Cut next(Bytes input, ScanState& /*state*/) const { return declared(input, {Found::frame, length_}); }

  std::string explain(Bytes input, Found /*problem*/) const {
    return fmt::format("a frame has {} bytes, but the stream ended after {}", length_, input.size());
  }

  Refusal write(Bytes message, FrameWriter& out) const {
    if (message.size() != length_) return Refusal::wrong_length;
    out.append(message);
    return Refusal::none;
  }

 private:
  size_t length_;
};

class RawFormat : public FrameFormat {
 public:
  RawFormat(const RawSpec& /*spec*/, size_t max_length) : FrameFormat(max_length) {}

  Cut next(Bytes input, ScanState& /*state*/) const { return {Found::frame, window(input).size()}; }

  static Refusal write(Bytes message, FrameWriter& out) {
    out.append(message);
    return Refusal::none;
  }
};

}  // namespace

FramingPointer make_framing(const FixedLengthSpec& spec, size_t max_length) {
  return std::make_unique<FramingOf<FixedLengthFormat>>(spec, max_length);
}

FramingPointer make_framing(const RawSpec& spec, size_t max_length) {
  return std::make_unique<FramingOf<RawFormat>>(spec, max_length);
}

}  // namespace culvert
