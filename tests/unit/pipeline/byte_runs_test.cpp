#include "core/pipeline/byte_runs.h"

#include <re2/re2.h>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

TEST(ByteRuns, TakeUsualFieldsButNothingThatNeedsASecondTry) {
  for (const char* pattern : {R"(^(\S+))", R"(^<\d+>([^ ]*) (.{4})$)", R"(^id=(\w+-\d?);)"}) {
    EXPECT_TRUE(ByteRuns::of(pattern)) << pattern;
  }
  for (const char* pattern :
       {R"((\S+))", R"(^(\S+)\.)", "^(a*)b?a", "^(a+?)", "^(a)+", "^(a|b)", "^(?i)(a)", "^(a(b))", "^([^]a])"}) {
    EXPECT_FALSE(ByteRuns::of(pattern)) << pattern;
  }
}

TEST(ByteRuns, FindWhatRe2Finds) {
  const Strings atoms{"a", "b", " ", ".", R"(\S)", R"(\s)", R"(\d)", "[ab]", "[^a]", R"([\d.])", R"(\.)", "\xe9"};
  const Strings repeats{"", "", "+", "*", "?", "{2}"};
  std::mt19937 random(1);
  size_t matches = 0;
  for (int round = 0; round < 600; ++round) {
    std::string pattern = "^";
    for (size_t parts = 1 + random() % 3; parts > 0; --parts) {
      std::string part;
      for (size_t count = 1 + random() % 2; count > 0; --count) {
        part += atoms[random() % atoms.size()];
        part += repeats[random() % repeats.size()];
      }
      pattern += parts == 1 || random() % 2 == 0 ? "(" + part + ")" : part;
    }
    if (random() % 4 == 0) pattern += '$';
    const std::optional<ByteRuns> runs = ByteRuns::of(pattern);
    if (!runs) continue;
    const RE2 reference(pattern, RE2::Latin1);
    const int count = reference.NumberOfCapturingGroups() + 1;
    for (int attempt = 0; attempt < 30; ++attempt) {
      const std::string text = random_text(random, "aab 1.\n\xe9", random() % 8);
      std::array<re2::StringPiece, 4> expected;
      std::array<Bytes, 4> found;
      const bool is_match = reference.Match(text, 0, text.size(), RE2::UNANCHORED, expected.data(), count);
      ASSERT_EQ(runs->match(text, found), is_match) << pattern << " on " << text;
      matches += is_match ? 1 : 0;
      for (int group = 0; is_match && group < count; ++group) {
        ASSERT_EQ(found[group].data(), expected[group].data()) << pattern << " on " << text;
        ASSERT_EQ(found[group].size(), expected[group].size()) << pattern << " on " << text;
      }
    }
  }
  EXPECT_GT(matches, 500);
}

}  // namespace
}  // namespace culvert::test
