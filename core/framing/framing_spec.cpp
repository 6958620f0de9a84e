#include "core/framing/framing_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/framing/length_field.h"

namespace culvert {
namespace {

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

// Each of these checks a format's options and returns the size of its shortest frame.

size_t checked_shortest(const LengthFieldSpec& spec) {
  using Format = LengthFieldSpec::Format;
  require(spec.length_bytes >= 1 && spec.length_bytes <= 8, "length_bytes must be from 1 to 8");
  const bool is_text = spec.format == Format::ascii || spec.format == Format::hex;
  require(!is_text || spec.byte_order == LengthFieldSpec::ByteOrder::big,
          "byte_order: little does not apply to a length that is written as text");
  const uint64_t largest = LengthField(spec).largest();
  require(spec.adjustment >= 0 || 0 - static_cast<uint64_t>(spec.adjustment) <= largest,
          fmt::format("adjustment {} takes away more than the field can hold ({})", spec.adjustment, largest));
  const auto uncounted = static_cast<size_t>(std::max<int64_t>(spec.adjustment, 0));
  return std::max(spec.header_size() + uncounted, spec.strip.value_or(0));
}

size_t checked_shortest(const DelimiterSpec& spec) {
  require(!spec.end.empty(), "end must have at least one byte");
  return spec.start.size() + spec.end.size();
}

size_t checked_shortest(const FixedLengthSpec& spec) {
  require(spec.length > 0, "length must be at least 1");
  return spec.length;
}

size_t checked_shortest(const VarintSpec& spec) { return spec.offset + 1; }
size_t checked_shortest(const JsonSpec& /*spec*/) { return 2; }
size_t checked_shortest(const auto& /*spec*/) { return 1; }

FramingSpec prefixed(size_t offset, size_t length_bytes, int64_t adjustment) {
  return {LengthFieldSpec{.offset = offset, .length_bytes = length_bytes, .adjustment = adjustment}};
}

}  // namespace

void validate(const FramingSpec& spec) {
  require(spec.max_length <= kLargestMaxLength, "max_length must be at most 1GiB");
  const size_t shortest = std::visit([](const auto& format) { return checked_shortest(format); }, spec.format);
  require(shortest <= spec.max_length,
          fmt::format("no frame fits in max_length ({}): the shortest has {} bytes", spec.max_length, shortest));
}

const std::vector<Preset>& presets() {
  static const std::vector<Preset> kPresets{
      {"mllp", {DelimiterSpec{.start = "\x0b", .end = "\x1c\x0d", .skip_line_ends = true}}},
      {"protobuf", {VarintSpec{}}},
      {"mqtt", {VarintSpec{.offset = 1, .most_bytes = 4}}},
      {"dns", prefixed(0, 2, 0), IdField{2, 2}},
      {"modbus", prefixed(4, 2, 0), IdField{0, 2}, true},
      {"thrift", prefixed(0, 4, 0)},
      {"kafka", prefixed(0, 4, 0)},
      {"smpp", prefixed(0, 4, -4)},
      {"diameter", prefixed(1, 3, -4)},
      {"tpkt", prefixed(2, 2, -4)},
  };
  return kPresets;
}

}  // namespace culvert
