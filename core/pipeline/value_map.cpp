#include "core/pipeline/value_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace culvert {

bool is_canonical_integer(Bytes text) {
  if (text == "0") return true;
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && text[0] != '0' && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

std::optional<std::string> canonical_number(Bytes text) {
  if (is_canonical_integer(text)) return std::string(text);
  const std::optional<long double> number = parse_number(text);
  if (!number) return std::nullopt;
  if (*number != std::floor(*number) || std::abs(*number) >= 0x1p64L) {
    return fmt::format("{}", static_cast<double>(*number));
  }
  return fmt::format("{}{}", *number < 0 ? "-" : "", static_cast<uint64_t>(std::abs(*number)));
}

}  // namespace culvert
