#include "core/protocol/modbus/rtu.h"

#include "core/base/crc.h"
#include "core/base/direction.h"
#include "core/protocol/modbus/fields.h"

// MODBUS over Serial Line V1.02, section 2.5.1:
//
//   | unit | function | data | CRC (2, low byte first) |
//
// On a serial line a pause ends the frame. TCP does not keep pauses, so the function has to tell the length.

namespace culvert {
namespace {

constexpr size_t kRtuCrcSize = 2;
constexpr size_t kShortestRtuFrame = 4;
constexpr size_t kLongestRtuFrame = 256;

// The data of a frame: so many bytes, and if `is_counted`, as many more as the last of those says.
struct RtuLayout {
  size_t fixed = 0;
  bool is_counted = false;
};

std::optional<RtuLayout> rtu_layout(uint8_t function, Direction direction) {
  const bool is_request = direction == Direction::request;
  constexpr RtuLayout kCounted{1, true};
  switch (function) {
    case 1:
    case 2:
    case 3:
    case 4:
      return is_request ? RtuLayout{4} : kCounted;
    case 5:
    case 6:
      return RtuLayout{4};
    case 7:
      return is_request ? RtuLayout{0} : RtuLayout{1};
    case 11:
      return is_request ? RtuLayout{0} : RtuLayout{4};
    case 12:
    case 17:
      return is_request ? RtuLayout{0} : kCounted;
    case 15:
    case 16:
      return is_request ? RtuLayout{5, true} : RtuLayout{4};
    case 20:
    case 21:
      return kCounted;
    case 22:
      return RtuLayout{6};
    case 23:
      return is_request ? RtuLayout{9, true} : kCounted;
    case 24:
      return RtuLayout{2, !is_request};
    default:
      return function >= 0x80 && !is_request ? std::optional(RtuLayout{1}) : std::nullopt;  // an exception
  }
}

// The size of the first start of `input` that has a right CRC, or 0. A zero byte leaves it right, and may be the second
// half of the real one.
size_t rtu_size_by_crc(Bytes input) {
  input = input.substr(0, kLongestRtuFrame);
  ModbusCrc crc;
  for (size_t size = 1; size <= input.size(); ++size) {
    crc.process_byte(input[size - 1]);
    if (size >= kShortestRtuFrame && crc.checksum() == 0)
      return std::min(input.find_first_not_of('\0', size), input.size());
  }
  return 0;
}

template <Direction kDirection>
class RtuFormat : public FrameFormat {
 public:
  using FrameFormat::FrameFormat;

  static FramingTraits traits() {
    return {.shortest_frame = kShortestRtuFrame, .head_size = kModbusUnitAt, .lacks_head = true};
  }

  // What has a bad CRC is skipped, as a device on the line would skip it.
  Cut next(Bytes input, ScanState& /*state*/) const {
    const std::optional<size_t> stated = stated_size(input);
    if (stated > input.size() && stated <= kLongestRtuFrame) return {Found::incomplete};
    const size_t size = !stated ? rtu_size_by_crc(input) : starts_with_frame(input) ? *stated : 0;
    if (size > 0) return declared(input, {Found::frame, size, 0, kRtuCrcSize});
    const size_t damaged = std::min(stated.value_or(kLongestRtuFrame), kLongestRtuFrame);
    for (size_t at = 1; at < std::min(damaged, input.size()); ++at) {
      if (starts_with_frame(input.substr(at))) return {Found::filler, at};
    }
    return damaged <= input.size() ? Cut{Found::filler, damaged} : Cut{Found::incomplete};
  }

  // A device might take the surplus of a request for another one, which no step has seen.
  Refusal write(Bytes message, FrameWriter& out) const {
    if (message.size() <= kModbusFunctionAt) return Refusal::too_short_for_header;
    const Bytes body = message.substr(kModbusUnitAt);
    const size_t size = body.size() + kRtuCrcSize;
    const bool is_misshapen = kDirection == Direction::request && stated_size(body).value_or(size) != size;
    if (size > kLongestRtuFrame || is_misshapen) return Refusal::not_modbus_rtu;
    const uint16_t crc = modbus_crc(body);
    char* const frame = out.extend(size);
    body.copy(frame, body.size());
    frame[size - 2] = static_cast<char>(crc);
    frame[size - 1] = static_cast<char>(crc >> 8);
    const bool ends_early =
        kDirection == Direction::request && !stated_size(body) && rtu_size_by_crc({frame, size}) != size;
    return ends_early ? Refusal::not_modbus_rtu : Refusal::none;
  }

 private:
  // Nothing if the function does not tell. While `input` is too short to tell, more than it has.
  static std::optional<size_t> stated_size(Bytes input) {
    if (input.size() < 2) return kShortestRtuFrame;
    const std::optional<RtuLayout> layout = rtu_layout(input[1], kDirection);
    if (!layout) return std::nullopt;
    const size_t known = 2 + layout->fixed;
    const size_t counted = layout->is_counted && input.size() >= known ? static_cast<uint8_t>(input[known - 1]) : 0;
    return known + counted + kRtuCrcSize;
  }

  static bool starts_with_frame(Bytes input) {
    const std::optional<size_t> size = stated_size(input);
    return size && *size <= std::min(input.size(), kLongestRtuFrame) && modbus_crc(input.substr(0, *size)) == 0;
  }
};

}  // namespace

FramingPointer modbus_rtu_requests(size_t max_length) { return framing_of<RtuFormat<Direction::request>>(max_length); }

FramingPointer modbus_rtu_replies(size_t max_length) { return framing_of<RtuFormat<Direction::reply>>(max_length); }

}  // namespace culvert
