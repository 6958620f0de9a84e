#include "core/pipeline/regex.h"

#include <re2/re2.h>

#include <optional>

#include "tests/fuzz/target.h"

// The input is a pattern, an LF and a text. Our search for a pattern's literal starts must never change RE2's answer.
namespace culvert::fuzz {

void test_one(Bytes input) {
  constexpr size_t kLongestPattern = 48;
  const size_t end = input.substr(0, kLongestPattern).find('\n');
  if (end == Bytes::npos) return;
  const std::string pattern(input.substr(0, end));
  const Bytes text = input.substr(end + 1);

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
  assert(ours->found_in(text) == RE2::PartialMatch(text, plain));
  for (const size_t from : {size_t{0}, text.size() / 2, text.size()}) {
    Bytes match;
    re2::StringPiece expected;
    const bool found = ours->find(text, from, {&match, 1});
    assert(found == plain.Match(text, from, text.size(), RE2::UNANCHORED, &expected, 1));
    assert(!found || (match.data() == expected.data() && match.size() == expected.size()));
  }
}

}  // namespace culvert::fuzz
