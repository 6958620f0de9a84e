#include "core/pipeline/regex.h"

#include <re2/re2.h>

#include <array>
#include <cctype>
#include <stdexcept>

#include "core/base/text.h"
#include "core/codec/search.h"

namespace culvert {

Regex::Regex(const std::string& pattern) : literal_(literal_of(pattern)) {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);  // one byte is one character, so any payload can match
  options.set_log_errors(false);
  compiled_ = std::make_shared<const RE2>(pattern, options);
  if (!compiled_->ok()) throw std::invalid_argument("bad regex: " + printable(compiled_->error()));
}

Regex::Literal Regex::literal_of(Bytes pattern) {
  constexpr Bytes kOperators = R"(\.+*?()|[]{}^$)";
  Literal literal{.at_start = pattern.starts_with('^')};
  if (literal.at_start) pattern.remove_prefix(1);
  while (!pattern.empty()) {
    const bool is_escaped = pattern.size() > 1 && pattern[0] == '\\' && std::ispunct(static_cast<uint8_t>(pattern[1]));
    if (!is_escaped && kOperators.find(pattern[0]) != Bytes::npos) break;
    literal.text += pattern[is_escaped ? 1 : 0];
    pattern.remove_prefix(is_escaped ? 2 : 1);
  }
  literal.at_end = pattern == "$";
  literal.is_whole_pattern = pattern.empty() || literal.at_end;
  if (literal.is_whole_pattern) return literal;
  // An alternative need not start alike, and what follows may make the last character optional.
  if (literal.text.empty() || pattern.find('|') != Bytes::npos) return {};
  literal.text.pop_back();
  return literal;
}

size_t Regex::find_literal(Bytes text, size_t from) const {
  const Bytes literal = literal_.text;
  if (literal.size() > text.size() - from) return Bytes::npos;
  if (!literal_.at_start && !literal_.at_end) return literal.empty() ? from : find_bytes(text, literal, from);
  const size_t at = literal_.at_end ? text.size() - literal.size() : from;
  return (at == 0 || !literal_.at_start) && text.substr(at, literal.size()) == literal ? at : Bytes::npos;
}

size_t Regex::groups() const { return static_cast<size_t>(compiled_->NumberOfCapturingGroups()); }

bool Regex::found_in(Bytes text) const {
  const size_t at = find_literal(text, 0);
  if (at == Bytes::npos) return false;
  return literal_.is_whole_pattern || compiled_->Match(text, at, text.size(), RE2::UNANCHORED, nullptr, 0);
}

bool Regex::find(Bytes text, size_t from, std::span<Bytes> groups) const {
  const size_t at = find_literal(text, from);
  if (at == Bytes::npos) return false;
  if (literal_.is_whole_pattern) {
    groups[0] = text.substr(at, literal_.text.size());
    return true;
  }
  std::array<re2::StringPiece, kMostGroups> found;
  if (!compiled_->Match(text, at, text.size(), RE2::UNANCHORED, found.data(), static_cast<int>(groups.size()))) {
    return false;
  }
  for (size_t group = 0; group < groups.size(); ++group) groups[group] = {found[group].data(), found[group].size()};
  return true;
}

}  // namespace culvert
