#include "core/protocol/field.h"

#include <charconv>

#include "core/framing/wire_reader.h"

namespace culvert {

std::optional<Bytes> BytesField::get(Bytes message, std::string& /*scratch*/) const {
  if (message.size() <= offset_) return std::nullopt;
  return message.substr(offset_, size_);
}

std::optional<Bytes> NumberField::get(Bytes message, std::string& scratch) const {
  if (message.size() < offset_ + size_) return std::nullopt;
  return scratch = std::to_string(WireReader(message.substr(offset_)).number(size_));
}

bool NumberField::set(Bytes message, Bytes value, std::string& out) const {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  const bool fits = error == std::errc() && end == value.end() && number >> (8 * size_) == 0;
  if (!fits || message.size() < offset_ + size_) return false;
  out += message.substr(0, offset_);
  for (size_t left = size_; left-- > 0;) out += static_cast<char>(number >> (8 * left));
  out += message.substr(offset_ + size_);
  return true;
}

}  // namespace culvert
