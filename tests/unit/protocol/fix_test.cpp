#include <fmt/core.h>

#include <algorithm>

#include "tests/unit/protocol/framing_probe.h"

namespace culvert::probe {
namespace {

std::string fix_soh(std::string text) {
  std::ranges::replace(text, '|', '\x01');
  return text;
}

std::string fix_frame(const std::string& body, const std::string& version = "FIX.4.4", size_t width = 1) {
  const std::string start = fix_soh(fmt::format("8={}|9={:0{}}|{}", version, body.size(), width, body));
  unsigned sum = 0;
  for (const char byte : start) sum += static_cast<uint8_t>(byte);
  return fmt::format("{}10={:03}\x01", start, sum % 256);
}

const std::string kFixLogon =
    fix_soh("8=FIX.4.2|9=65|35=A|49=SERVER|56=CLIENT|34=177|52=20090107-18:15:16|98=0|108=30|10=062|");

TEST(Fix, FramesAreCutByTheirLength) {
  const Framer framer("fix", Direction::request, 100);
  const std::string tricky = fix_frame("35=B|95=8|96=|10=000||", "FIXT.1.1", 6);
  EXPECT_EQ(framer.cut(kFixLogon + "\r\n" + tricky + "8=FI"), (Strings{kFixLogon, tricky, "incomplete"}));
  EXPECT_EQ(framer.cut(fix_frame("58=" + std::string(90, 'x') + "|") + kFixLogon), (Strings{"skipped", kFixLogon}));
}

TEST(Fix, ABadFrameHasItsCause) {
  const auto cut = [](const char* text) { return Framer("fix", Direction::reply).cut(fix_soh(text)); };
  EXPECT_EQ(cut("8=FIX.4.4|9=5|35=0|10=164|"), Strings{"CheckSum is 164, but the frame's bytes make 163"});
  for (const char* text : {"8=FIX.4.4|9=5|35=00|10=163|", "8=FIX.4.4|9=5|35=0|10=63|8", "8=FIX.4.4|9=5|35=0010=163|"}) {
    EXPECT_EQ(cut(text), Strings{"BodyLength is 5, but no CheckSum of three digits follows so many bytes"});
  }
  for (const char* text : {"GET /", "8=FOX", "8=FIX.4.4.4.4.4.4.4|"}) {
    EXPECT_EQ(cut(text), Strings{"a FIX frame must begin with 8=FIX and its version"});
  }
  for (const char* text : {"8=FIX.4.4|35=0|", "8=FIX.4.4|9=|", "8=FIX.4.4|9=-1|", "8=FIX.4.4|9=1234567890123456789"}) {
    EXPECT_EQ(cut(text), Strings{"the second field of a FIX frame must be 9, BodyLength, with a number"});
  }
}

TEST(Fix, WritingMakesTheLengthAndSumRight) {
  const Framer framer("fix", Direction::request);
  for (const char* text : {"8=FIX.4.4|35=0|", "8=FIX.4.4|9=99|35=0|10=000|", "8=FIX.4.4|9=|35=0|10="}) {
    EXPECT_EQ(framer.write(fix_soh(text)), fix_soh("8=FIX.4.4|9=5|35=0|10=163|"));
  }
  EXPECT_EQ(framer.write(fix_soh("8=FIX.4.4|9=0000|35=0|")), fix_frame("35=0|", "FIX.4.4", 4));
  const std::string with_private_data = fix_frame("35=B|5001=3|5002=a|b|");
  EXPECT_EQ(framer.write(with_private_data), with_private_data);
  for (const std::string& text :
       Strings{"", "35=0|", "8=FIX.4.4|35=0", "8=FIX.4.4|35|", "8=FIX.4.4|95=2|96=a|", kFixLogon + kFixLogon}) {
    EXPECT_EQ(framer.write(fix_soh(text)), describe(Refusal::not_fix)) << text;
  }
}

TEST(Fix, AFieldIsTheFirstWithItsTag) {
  EXPECT_EQ(get("fix.8", kFixLogon), "FIX.4.2");
  EXPECT_EQ(get("fix.9", kFixLogon), "65");
  EXPECT_EQ(get("fix.10", kFixLogon), "062");
  EXPECT_EQ(get("fix.49", kFixLogon), "SERVER");
  EXPECT_EQ(get("fix.108", kFixLogon), "30");
  EXPECT_EQ(get("fix.4", kFixLogon), "(missing)");
  EXPECT_EQ(get("fix.55", fix_frame("155=x|055=a=b|55=c|")), "a=b");
  EXPECT_EQ(get("fix.49", fix_soh("49=A|")), "(missing)");
  for (const char* name : {"fix.", "fix.0", "fix.049", "fix.4x", "fix.99999999999"})
    EXPECT_EQ(find_field(name), nullptr);
}

TEST(Fix, DataCannotFakeATag) {
  const std::string message = fix_frame("35=B|95=9|96=a|55=FAKE|55=REAL|93=2|89=|||");
  EXPECT_EQ(get("fix.55", message), "REAL");
  EXPECT_EQ(get("fix.96", message), fix_soh("a|55=FAKE"));
  EXPECT_EQ(get("fix.89", message), fix_soh("||"));
  for (const char* body :
       {"96=a|55=X|", "95=6|1=b|96=a|55=X|", "95=2|96=a|55=X|", "95=99|96=a|55=X|", "95=|96=|55=X|"}) {
    EXPECT_EQ(get("fix.55", fix_frame(body)), "(missing)") << body;
    EXPECT_EQ(set("fix.55", fix_frame(body), "Y"), "(no place)") << body;
  }
}

TEST(Fix, SettingReplacesOrAddsToTheRightSection) {
  const std::string message = fix_frame("35=D|49=A|55=X|93=1|89=s|");
  EXPECT_EQ(set("fix.49", message, "LONGER"), fix_frame("35=D|49=LONGER|55=X|93=1|89=s|"));
  EXPECT_EQ(set("fix.115", message, "B"), fix_frame("35=D|49=A|115=B|55=X|93=1|89=s|"));
  EXPECT_EQ(set("fix.58", message, "hi"), fix_frame("35=D|49=A|55=X|58=hi|93=1|89=s|"));
  EXPECT_EQ(set("fix.89", message, fix_soh("a|b")), fix_frame("35=D|49=A|55=X|93=3|89=a|b|"));
  EXPECT_EQ(set("fix.213", message, "<a/>"), fix_frame("35=D|49=A|212=4|213=<a/>|55=X|93=1|89=s|"));
  EXPECT_EQ(set("fix.35", fix_frame("49=A|"), "0"), fix_frame("35=0|49=A|"));
  EXPECT_EQ(set("fix.8", fix_frame("35=0|"), "FIXT.1.1"), fix_frame("35=0|", "FIXT.1.1"));

  EXPECT_EQ(set("fix.58", message, fix_soh("a|54=2")), "(cannot carry)");
  EXPECT_EQ(set("fix.58", message, ""), "(cannot carry)");
  EXPECT_EQ(set("fix.8", message, "4.4"), "(cannot carry)");
  for (const char* name : {"fix.9", "fix.10", "fix.95"}) EXPECT_FALSE(find_field(name)->traits().can_be_set);
}

TEST(Fix, AValueInATemplateAddsNoField) {
  std::string out = "58=";
  find_protocol("fix")->escape(kFixLogon, FieldValue::text(fix_soh("a|54=2")), out);
  EXPECT_EQ(out, "58=a 54=2");
}

}  // namespace
}  // namespace culvert::probe
