#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/framing/length_field.h"

namespace culvert {
namespace {

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

void check(const LengthFieldSpec& spec) {
  using Format = LengthFieldSpec::Format;
  require(spec.length_bytes >= 1 && spec.length_bytes <= 8, "length_bytes must be from 1 to 8");
  const bool is_text = spec.format == Format::ascii || spec.format == Format::hex;
  require(!is_text || spec.byte_order == LengthFieldSpec::ByteOrder::big,
          "byte_order: little does not apply to a length that is written as text");
  const uint64_t largest = LengthField(spec).largest();
  require(spec.adjustment >= 0 || 0 - static_cast<uint64_t>(spec.adjustment) <= largest,
          fmt::format("adjustment {} takes away more than the field can hold ({})", spec.adjustment, largest));
  require(spec.zero_bytes == 0 || spec.zero_bytes >= spec.header_size(),
          fmt::format("zero_bytes is a keep-alive's whole size, so it must be at least {}", spec.header_size()));
}

void check(const DelimiterSpec& spec) { require(!spec.end.empty(), "end must have at least one byte"); }

void check(const FixedLengthSpec& spec) { require(spec.length > 0, "length must be at least 1"); }

void check(const auto& /*spec*/) {}

}  // namespace

void check_options(const FramingSpec::Format& format) {
  std::visit([](const auto& spec) { check(spec); }, format);
}

}  // namespace culvert
