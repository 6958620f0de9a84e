#include "core/pipeline/literal_starts.h"

#include <algorithm>
#include <cctype>

#include "core/framing/search.h"

namespace culvert {
namespace {

// One search for each must stay cheaper than one pass of RE2.
constexpr size_t kMostLiteralStarts = 8;
constexpr size_t kDeepestGroup = 4;

// Flags, quoting and named classes change how the rest is read, so patterns with them are left to RE2.
bool has_plain_syntax(Bytes pattern) {
  for (size_t at = pattern.find("(?"); at != Bytes::npos; at = pattern.find("(?", at + 1)) {
    if (!pattern.substr(at).starts_with("(?:")) return false;
  }
  return pattern.find("\\Q") == Bytes::npos && pattern.find("[:") == Bytes::npos;
}

// The first `wanted` that is not escaped, in a class or in a group; or the pattern's size.
size_t find_at_top_level(Bytes pattern, char wanted) {
  size_t depth = 0;
  size_t class_start = Bytes::npos;  // a ] here is a member, not the end
  for (size_t at = 0; at < pattern.size(); ++at) {
    const char byte = pattern[at];
    if (byte == '\\') {
      ++at;
    } else if (class_start != Bytes::npos) {
      if (byte == ']' && at > class_start) class_start = Bytes::npos;
    } else if (byte == wanted && depth == 0) {
      return at;
    } else if (byte == '[') {
      class_start = at + (pattern.substr(at).starts_with("[^") ? 2 : 1);
    } else if (byte == '(') {
      ++depth;
    } else if (byte == ')') {
      --depth;
    }
  }
  return pattern.size();
}

// Whether what stands before this may be absent from a match. Repeats can be stacked, as in a+{0}.
bool starts_with_repeat(Bytes pattern) { return pattern.find_first_of("*?{+") == 0; }

LiteralStart take_literal(Bytes pattern, bool at_start) {
  constexpr Bytes kOperators = R"(\.+*?()|[]{}^$)";
  LiteralStart literal{.at_start = at_start};
  while (!pattern.empty()) {
    const bool is_escaped = pattern.size() > 1 && pattern[0] == '\\' && std::ispunct(static_cast<uint8_t>(pattern[1]));
    if (!is_escaped && kOperators.find(pattern[0]) != Bytes::npos) break;
    literal.text += pattern[is_escaped ? 1 : 0];
    pattern.remove_prefix(is_escaped ? 2 : 1);
  }
  literal.at_end = pattern == "$";
  literal.is_whole_match = pattern.empty() || literal.at_end;
  if (starts_with_repeat(pattern) && !literal.text.empty()) literal.text.pop_back();
  return literal;
}

// Adds the starts of each alternative. False if one of them has none.
bool collect_starts(Bytes pattern, bool at_start, size_t depth, std::vector<LiteralStart>& starts) {
  const size_t bar = find_at_top_level(pattern, '|');
  Bytes branch = pattern.substr(0, bar);
  const bool has_caret = branch.starts_with('^');
  if (has_caret) branch.remove_prefix(1);

  if (branch.starts_with('(')) {
    branch.remove_prefix(branch.starts_with("(?:") ? 3 : 1);
    const size_t close = find_at_top_level(branch, ')');
    const Bytes after = branch.substr(std::min(close + 1, branch.size()));
    const size_t first = starts.size();
    if (depth == kDeepestGroup || starts_with_repeat(after)) return false;
    if (!collect_starts(branch.substr(0, close), at_start || has_caret, depth + 1, starts)) return false;
    for (size_t index = first; index < starts.size(); ++index) starts[index].is_whole_match &= after.empty();
  } else {
    starts.push_back(take_literal(branch, at_start || has_caret));
    if (starts.back().text.empty() && !starts.back().is_whole_match) return false;
  }
  if (starts.size() > kMostLiteralStarts) return false;
  return bar == pattern.size() || collect_starts(pattern.substr(bar + 1), at_start, depth, starts);
}

}  // namespace

size_t LiteralStart::find_in(Bytes searched, size_t from) const {
  if (text.size() > searched.size() - from) return Bytes::npos;
  if (!at_start && !at_end) return text.empty() ? from : find_bytes(searched, text, from);
  const size_t at = at_end ? searched.size() - text.size() : from;
  return (at == 0 || !at_start) && searched.substr(at, text.size()) == text ? at : Bytes::npos;
}

std::vector<LiteralStart> literal_starts(Bytes pattern) {
  std::vector<LiteralStart> starts;
  if (!has_plain_syntax(pattern) || !collect_starts(pattern, false, 0, starts)) return {};
  return starts;
}

}  // namespace culvert
