#pragma once

#include "core/framing/format.h"

namespace culvert {

//   |<- message ->| LF or CRLF |
class LineFormat : public FrameFormat {
 public:
  LineFormat(const LineSpec& spec, size_t max_length)
      : FrameFormat(max_length), ending_size_(spec.ending == LineSpec::Ending::crlf ? 2 : 1) {}

  FramingTraits traits() const { return {.line_end = ending_size_ == 2 ? "\r\n" : "\n"}; }

  Cut next(Bytes input, ScanState& state) const {
    return cut_at(window(input).find('\n', state.scanned), input, state);
  }
  static size_t skip(Bytes input, ScanState& state) { return skip_to(input.find('\n', state.scanned), input, state); }
  static bool is_last_line(Bytes /*rest*/, const ScanState& /*state*/) { return true; }

  Refusal write(Bytes message, FrameWriter& out) const {
    if (message.find('\n') != Bytes::npos) return Refusal::holds_delimiter;
    append_line(message, out);
    return Refusal::none;
  }

  static Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) {
    if (message.find('\n') != Bytes::npos) return Refusal::holds_delimiter;
    out.append(message);
    out.append(ending_of(original));
    return Refusal::none;
  }

 protected:
  // `end` is the place of the line's last byte, or npos.
  Cut cut_at(size_t end, Bytes input, ScanState& state) const {
    if (end == Bytes::npos) {
      state.scanned = static_cast<uint32_t>(window(input).size());
      return endless(input);
    }
    state.scanned = 0;
    const size_t ending_size = end > 0 && input[end - 1] == '\r' ? 2 : 1;
    return {ending_size == ending_size_ ? Found::frame : Found::variant, end + 1, 0, ending_size};
  }

  static size_t skip_to(size_t end, Bytes input, ScanState& state) {
    state = {.history = state.history, .skip_to_end = end == Bytes::npos};
    return state.skip_to_end ? input.size() : end + 1;
  }

  static Bytes ending_of(const Frame& line) { return line.wire.substr(line.message.size()); }

  void append_line(Bytes text, FrameWriter& out) const {
    char* const line = out.extend(text.size() + ending_size_);
    text.copy(line, text.size());
    line[text.size()] = '\r';
    line[text.size() + ending_size_ - 1] = '\n';
  }

 private:
  size_t ending_size_;
};

}  // namespace culvert
