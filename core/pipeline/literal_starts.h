#pragma once

#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

// Fixed bytes that a match of a regex can start with.
struct LiteralStart {
  std::string text{};
  bool at_start = false;  // of the searched text
  bool at_end = false;
  bool is_whole_match = false;

  // The first place at or after `from`, or npos.
  size_t find_in(Bytes searched, size_t from) const;
};

// Every match of this valid RE2 pattern starts with one of the result. Empty where that cannot be said of a few.
std::vector<LiteralStart> literal_starts(Bytes pattern);

}  // namespace culvert
