#pragma once

#include "core/framing/framing.h"

// What framers are built from, here and in core/protocol. A format handles one frame; FramingOf makes the loops around
// it.
namespace culvert {

// No stream is this long, so a frame that claims to be cannot be skipped. Sums of such sizes do not overflow.
inline constexpr uint64_t kImpossibleLength = uint64_t{1} << 62;

struct Cut {
  Found found;
  uint64_t size = 0;
  size_t before = 0;  // the bytes of the frame before its message
  size_t after = 0;   // and after it
};

// A format derives from this, hides what differs, and adds
//   Cut next(Bytes input, ScanState&) const;  // the input is not empty; the state is cleared with each whole frame
//   Refusal write(Bytes message, FrameWriter&) const;
// next() may be asked again about the same input, with the state that it left, and must then give the same answer.
class FrameFormat {
 public:
  explicit FrameFormat(size_t max_length) : max_length_(max_length) {}

  static size_t skip(Bytes input, ScanState& /*state*/) { return input.size(); }
  static bool is_last_line(Bytes /*rest*/, const ScanState& /*state*/) { return false; }
  static FramingTraits traits() { return {}; }
  std::string explain(Bytes input, Found problem) const;

 protected:
  size_t max_length() const { return max_length_; }
  // Where the end of a frame may lie.
  Bytes window(Bytes input) const { return {input.data(), std::min(input.size(), max_length_)}; }
  // For a frame whose end is not in the window.
  Cut endless(Bytes input) const { return {input.size() > max_length_ ? Found::oversized : Found::incomplete}; }
  // For a frame whose header gives its size.
  Cut declared(Bytes input, Cut frame) const {
    if (frame.size > max_length_) [[unlikely]] {
      return {Found::oversized, frame.size};
    }
    return frame.size > input.size() ? Cut{Found::incomplete} : frame;
  }
  std::string explain_declared(Bytes input, Found problem, uint64_t length, uint64_t size) const;

 private:
  size_t max_length_;
};

template <class Format>
class FramingOf final : public Framing {
 public:
  template <class... Options>
  explicit FramingOf(const Options&... options) : format_(options...) {}

  [[gnu::flatten]] Cuts cut(Bytes input, ScanState& state, std::span<Frame> frames) const override {
    size_t count = 0;
    size_t at = 0;
    while (at < input.size()) {
      if (count == frames.size()) return {count, at, Found::frame};
      const char* const start = input.data() + at;
      const Cut cut = format_.next({start, input.size() - at}, state);
      if (cut.found > Found::filler) return {count, at, cut.found, cut.size};
      if (cut.found != Found::filler) {
        frames[count++] = {
            {start, cut.size}, {start + cut.before, cut.size - cut.before - cut.after}, cut.found, state.history};
      }
      at += cut.size;
    }
    return {count, at, Found::incomplete};
  }

  [[gnu::flatten]] Measured measure(Bytes input, ScanState& state, SizeRange allowed, bool variants_too,
                                    std::span<uint32_t> sizes) const override {
    const Found last_accepted = variants_too ? Found::variant : Found::frame;
    const char* const end = input.data() + input.size();
    const char* at = input.data();
    size_t count = 0;
    while (at != end && count < sizes.size()) {
      const Cut cut = format_.next({at, static_cast<size_t>(end - at)}, state);
      if (cut.found > last_accepted || !allowed.holds(cut.size)) break;
      sizes[count++] = static_cast<uint32_t>(cut.size);
      at += cut.size;
    }
    return {count, static_cast<size_t>(at - input.data())};
  }

  size_t skip(Bytes input, ScanState& state) const override { return format_.skip(input, state); }
  bool is_last_line(Bytes rest, const ScanState& state) const override { return format_.is_last_line(rest, state); }
  std::string explain(Bytes input, Found problem) const override { return format_.explain(input, problem); }
  FramingTraits traits() const override { return format_.traits(); }

  [[gnu::flatten]] Encoded encode(std::span<const Frame> frames, FrameWriter& out) const override {
    for (size_t index = 0; index < frames.size(); ++index) {
      const Refusal refusal = out.write_frame([&] { return format_.write(frames[index].message, out); });
      if (refusal != Refusal::none) return {index, refusal};
    }
    return {frames.size()};
  }

  Refusal rewrite([[maybe_unused]] const Frame& original, Bytes message, FrameWriter& out) const override {
    if constexpr (requires { format_.rewrite(original, message, out); }) {
      return format_.rewrite(original, message, out);
    } else {
      return format_.write(message, out);
    }
  }

 private:
  Format format_;
};

using FramingPointer = std::unique_ptr<const Framing>;

// For a format with no options.
template <class Format>
FramingPointer framing_of(size_t max_length) {
  return std::make_unique<FramingOf<Format>>(max_length);
}

FramingPointer make_framing(const LengthFieldSpec& spec, size_t max_length);
FramingPointer make_framing(const LineSpec& spec, size_t max_length);
FramingPointer make_framing(const DelimiterSpec& spec, size_t max_length);
FramingPointer make_framing(const FixedLengthSpec& spec, size_t max_length);
FramingPointer make_framing(const VarintSpec& spec, size_t max_length);
FramingPointer make_framing(const RawSpec& spec, size_t max_length);

// Any of those. `format` must not name a protocol or a script.
FramingPointer make_generic_framing(const FramingSpec::Format& format, size_t max_length);

// Throws std::invalid_argument, with words for the user, if the format's options make no sense.
void check_options(const FramingSpec::Format& format);

}  // namespace culvert
