#include <fmt/core.h>

#include <bit>

#include "core/framing/format.h"

// The length has seven bits in each byte, lowest first. The top bit says that another byte follows.
//
//   | offset bytes | 1xxxxxxx 0xxxxxxx | length bytes |
//   |<- message  ->|                   |<- message  ->|
namespace culvert {
namespace {

class VarintFormat : public FrameFormat {
 public:
  VarintFormat(const VarintSpec& spec, size_t max_length) : FrameFormat(max_length), spec_(spec) {}

  FramingTraits traits() const { return {.shortest_frame = spec_.offset + 1, .head_size = spec_.offset}; }

  Cut next(Bytes input, ScanState& /*state*/) const {
    const Header header = read_header(input);
    if (header.found > Found::variant) return {header.found};
    return declared(input, {header.found, header.size + header.length, header.size});
  }

  std::string explain(Bytes input, Found problem) const {
    const Header header = read_header(input);
    if (header.found == Found::incomplete) return FrameFormat::explain(input, problem);
    if (header.found == Found::malformed) {
      return fmt::format("the varint length is far over max_length, or does not end within {} bytes", spec_.most_bytes);
    }
    return explain_declared(input, problem, header.length, header.size + header.length);
  }

  Refusal write(Bytes message, FrameWriter& out) const {
    if (message.size() < spec_.offset) return Refusal::too_short_for_header;
    const size_t length = message.size() - spec_.offset;
    const size_t length_bytes = (std::bit_width(length | 1) + 6) / 7;
    if (length_bytes > spec_.most_bytes) return Refusal::too_long_for_field;
    char* to = out.extend(message.size() + length_bytes);
    to += message.copy(to, spec_.offset);
    size_t rest = length;
    for (; rest >= kMore; rest >>= 7) *to++ = static_cast<char>(rest | kMore);
    *to++ = static_cast<char>(rest);
    message.copy(to, length, spec_.offset);
    return Refusal::none;
  }

 private:
  static constexpr uint8_t kMore = 0x80;

  struct Header {
    Found found;
    size_t size = 0;
    uint64_t length = 0;
  };

  Header read_header(Bytes input) const {
    uint64_t length = 0;
    for (size_t index = 0; index < spec_.most_bytes; ++index) {
      const size_t at = spec_.offset + index;
      if (at >= input.size()) return {Found::incomplete};
      const auto byte = static_cast<uint8_t>(input[at]);
      if (index == 0 && byte < kMore) return {Found::frame, at + 1, byte};
      const uint64_t bits = byte & (kMore - 1);
      if (bits > (kImpossibleLength - 1) >> (7 * index)) break;
      length |= bits << (7 * index);
      if (byte < kMore) return {byte == 0 ? Found::variant : Found::frame, at + 1, length};
    }
    return {Found::malformed};
  }

  VarintSpec spec_;
};

}  // namespace

FramingPointer make_framing(const VarintSpec& spec, size_t max_length) {
  return std::make_unique<FramingOf<VarintFormat>>(spec, max_length);
}

}  // namespace culvert
