#include "core/pipeline/byte_runs.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

namespace culvert {
namespace {

constexpr size_t kMostRuns = 32;

// RE2 itself says which bytes a class has.
std::array<bool, 256> bytes_matching(const std::string& atom) {
  std::array<bool, 256> accepts{};
  if (atom.size() == 1 && atom != ".") {
    accepts[static_cast<uint8_t>(atom.front())] = true;
    return accepts;
  }
  const RE2 regex(atom, RE2::Latin1);
  for (size_t byte = 0; byte < accepts.size(); ++byte) {
    accepts[byte] = RE2::FullMatch(std::string(1, static_cast<char>(byte)), regex);
  }
  return accepts;
}

}  // namespace

std::optional<ByteRuns> ByteRuns::of(Bytes pattern) {
  // An opening bracket, one byte or class, its repeat, and a closing bracket.
  static const RE2 kRun(
      R"((\(?)(\\[dDsSwWtrn[:punct:]]|\[\^?(?:[^\[\]\\]|\\[dDsSwWtrn[:punct:]])+\]|[^\\\[\](){}*+?|^$]))"
      R"(([*+?]|\{[1-9]\d?\}|)(\)?))",
      RE2::Latin1);
  if (!pattern.starts_with('^') || pattern.find('(') == Bytes::npos) return std::nullopt;
  ByteRuns made;
  re2::StringPiece rest(pattern.data() + 1, pattern.size() - 1);
  size_t groups = 0;
  bool is_in_group = false;
  for (std::string open, atom, repeat, close; RE2::Consume(&rest, kRun, &open, &atom, &repeat, &close);) {
    const bool is_cut_short = atom == "[^]";  // that bracket is a member of the class
    if (is_cut_short || made.runs_.size() == kMostRuns || (!open.empty() && std::exchange(is_in_group, true)))
      return std::nullopt;
    groups += open.size();
    Run& run = made.runs_.emplace_back(
        Run{.accepts = bytes_matching(atom), .group = is_in_group ? groups : 0, .opens_group = !open.empty()});
    if (repeat.starts_with('{')) run.least = run.most = std::stoul(repeat.substr(1));
    if (repeat == "*" || repeat == "?") run.least = 0;
    if (repeat == "*" || repeat == "+") run.most = SIZE_MAX;
    is_in_group &= close.empty();
  }
  made.reaches_end_ = rest == "$";
  return (rest.empty() || made.reaches_end_) && !is_in_group && made.never_backtracks() ? std::optional(made)
                                                                                        : std::nullopt;
}

bool ByteRuns::never_backtracks() const {
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    for (auto next = run + 1; run->least != run->most && next != runs_.end(); ++next) {
      if (!std::ranges::equal(run->accepts, next->accepts, [](bool one, bool other) { return !(one && other); })) {
        return false;
      }
      if (next->least > 0) break;
    }
  }
  return true;
}

bool ByteRuns::match(Bytes text, std::span<Bytes> groups) const {
  const char* at = text.begin();
  const char* group_start = at;
  for (const Run& run : runs_) {
    const char* const start = at;
    const char* const end = at + std::min(run.most, static_cast<size_t>(text.end() - at));
    while (at != end && run.accepts[static_cast<uint8_t>(*at)]) ++at;
    if (static_cast<size_t>(at - start) < run.least) return false;
    if (run.opens_group) group_start = start;
    if (run.group > 0 && run.group < groups.size()) groups[run.group] = {group_start, at};
  }
  if (!groups.empty()) groups[0] = {text.begin(), at};
  return !reaches_end_ || at == text.end();
}

}  // namespace culvert
