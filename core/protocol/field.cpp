#include "core/protocol/field.h"

#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "core/framing/wire_reader.h"

namespace culvert {
namespace {

template <class Number, class... Base>
std::optional<Number> parse_all(Bytes text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

FieldValue FieldValue::number(uint64_t value, std::string& scratch) {
  std::array<char, 20> digits{};
  scratch.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return number(scratch);
}

// A long double holds every 64-bit integer exactly.
std::optional<long double> parse_number(Bytes text) {
  if (text.starts_with("0x")) return parse_all<uint64_t>(text.substr(2), 16);
  if (const auto whole = parse_all<uint64_t>(text)) return *whole;
  if (const auto negative = parse_all<int64_t>(text)) return *negative;
  double real = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), real);
  if (end != text.end() || error == std::errc::invalid_argument || !std::isfinite(real)) return std::nullopt;
  if (error == std::errc()) return real;
  // One that is too large for a double must still be above any bound.
  return std::strtod(std::string(text).c_str(), nullptr);
}

std::optional<uint64_t> whole_number(FieldValue value, uint64_t largest) {
  const std::optional<long double> number = parse_number(value.bytes);
  if (!number || *number < 0 || *number > largest || *number != std::floor(*number)) return std::nullopt;
  return static_cast<uint64_t>(*number);
}

void splice(Bytes message, Bytes part, Bytes replacement, std::string& out) {
  const auto start = static_cast<size_t>(part.data() - message.data());
  out += message.substr(0, start);
  out += replacement;
  out += message.substr(start + part.size());
}

FieldValue NumberField::get(Bytes message, FieldContext& context) const {
  if (message.size() < offset_ + size_) return {};
  return FieldValue::number(WireReader(message.substr(offset_)).number(size_), context.scratch);
}

std::string NumberField::canonical(Bytes written) const {
  if (whole_number(FieldValue::text(written), largest())) return std::string(written);
  throw std::invalid_argument("expected a number from 0 to " + std::to_string(largest()));
}

SetResult NumberField::set(Bytes message, FieldValue value, std::string& out) const {
  if (message.size() < offset_ + size_) return SetResult::no_place;
  const std::optional<uint64_t> number = whole_number(value, largest());
  if (!number) return SetResult::cannot_carry;
  out += message;
  for (size_t byte = 0; byte < size_; ++byte)
    out[offset_ + size_ - 1 - byte] = static_cast<char>(*number >> (8 * byte));
  return SetResult::done;
}

}  // namespace culvert
