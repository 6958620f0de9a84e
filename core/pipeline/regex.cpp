#include "core/pipeline/regex.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/base/text.h"

namespace culvert {

Regex::Regex(const std::string& pattern) {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);  // one byte is one character, so any payload can match
  options.set_log_errors(false);
  compiled_ = std::make_shared<const RE2>(pattern, options);
  if (!compiled_->ok()) throw std::invalid_argument("bad regex: " + printable(compiled_->error()));
  starts_ = literal_starts(pattern);
}

size_t Regex::groups() const { return static_cast<size_t>(compiled_->NumberOfCapturingGroups()); }

bool Regex::found_in(Bytes text) const {
  size_t first = starts_.empty() ? 0 : Bytes::npos;
  for (const LiteralStart& start : starts_) {
    const size_t at = start.find_in(text, 0);
    if (at != Bytes::npos && start.is_whole_match) return true;
    first = std::min(first, at);
  }
  return first != Bytes::npos && compiled_->Match(text, first, text.size(), RE2::UNANCHORED, nullptr, 0);
}

size_t Regex::first_candidate(Bytes text, size_t from) const {
  // Searching to the end for an absent alternative after each match of another would take quadratic time.
  if (starts_.empty() || (starts_.size() > 1 && from > 0)) return from;
  size_t first = Bytes::npos;
  for (const LiteralStart& start : starts_) first = std::min(first, start.find_in(text, from));
  return first;
}

bool Regex::find(Bytes text, size_t from, std::span<Bytes> groups) const {
  const size_t at = first_candidate(text, from);
  if (at == Bytes::npos) return false;
  if (starts_.size() == 1 && starts_[0].is_whole_match && groups.size() == 1) {
    groups[0] = text.substr(at, starts_[0].text.size());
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
