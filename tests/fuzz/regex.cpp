#include "core/pipeline/regex.h"

#include <re2/re2.h>

#include <array>
#include <optional>

#include "tests/fuzz/target.h"

// The input is a pattern, an LF and a text. Our short cuts for simple patterns must never change RE2's answer.
namespace culvert::fuzz {

void test_one(Bytes input) {
  constexpr size_t kLongestPattern = 48;
  const size_t end = input.substr(0, kLongestPattern).find('\n');
  if (end == Bytes::npos) return;
  const std::string pattern(input.substr(0, end));
  const Bytes text = input.substr(end + 1);
  const re2::StringPiece piece(text.data(), text.size());

  std::optional<Regex> ours;
  try {
    ours.emplace(pattern);
  } catch (const std::invalid_argument&) {
    return;
  }
  // The empty group keeps RE2 from skipping ahead to a literal start, which it can get wrong.
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  const RE2 plain("(?:)(?:" + pattern + ")", options);
  if (!plain.ok()) return;  // \Q took the bracket
  assert(ours->found_in(text) == RE2::PartialMatch(piece, plain));
  for (const size_t from : {size_t{0}, text.size() / 2, text.size()}) {
    const size_t count = std::min<size_t>(ours->groups() + 1, from == 0 ? 3 : 1);
    std::array<Bytes, 3> groups;
    std::array<re2::StringPiece, 3> expected;
    const bool found = ours->find(text, from, std::span(groups).first(count));
    assert(found == plain.Match(piece, from, text.size(), RE2::UNANCHORED, expected.data(), static_cast<int>(count)));
    for (size_t group = 0; found && group < count; ++group) {
      assert(groups[group].data() == expected[group].data() && groups[group].size() == expected[group].size());
    }
  }
}

}  // namespace culvert::fuzz
