#include "core/framing/length_hints.h"

#include <gmock/gmock.h>

namespace culvert {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string hint_for(const LengthFieldSpec& field, Bytes input, bool has_ended = true) {
  LengthHints whole({field});
  whole.feed(input);
  LengthHints bytewise({field});
  for (const char& byte : input) bytewise.feed({&byte, 1});
  EXPECT_EQ(whole.fitting(has_ended), bytewise.fitting(has_ended));
  return whole.fitting(has_ended).value_or("");
}

TEST(LengthHints, NameTheSettingThatFits) {
  EXPECT_EQ(hint_for({.length_bytes = 2}, "\3\0abc\1\0d"s), "the other byte order (byte_order: little)");
  EXPECT_EQ(hint_for({.length_bytes = 2}, "\0\5abc\0\3d"s), "a length that counts its own header (adjustment: -2)");
  EXPECT_THAT(hint_for({.length_bytes = 2}, "\5\0abc"s), HasSubstr("(byte_order: little) and a length that counts"));
  EXPECT_THAT(hint_for({.offset = 1, .length_bytes = 2}, "h\0\5abc"s), HasSubstr("its own field (adjustment: -2)"));
  EXPECT_THAT(hint_for({.length_bytes = 2, .adjustment = -2}, "\0\1a"s), HasSubstr("(adjustment: 0)"));
  EXPECT_THAT(hint_for({.length_bytes = 4}, "0003abc"), HasSubstr("format: ascii"));
}

TEST(LengthHints, SayNothingOfAStreamThatWasMerelyCut) {
  EXPECT_EQ(hint_for({.length_bytes = 2}, "\0\1a\0\x09xyz"s), "");
  EXPECT_EQ(hint_for({.length_bytes = 2}, ""), "");
}

TEST(LengthHints, OpenStreamNeedsWholeFramesAsEvidence) {
  EXPECT_EQ(hint_for({.length_bytes = 2}, "\x09\0ab"s, false), "");
  EXPECT_THAT(hint_for({.length_bytes = 2}, "\1\0a\1\0b\x09\0c"s, false), HasSubstr("byte order"));
}

}  // namespace
}  // namespace culvert
