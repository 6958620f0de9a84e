#include <re2/re2.h>

#include <thread>

#include "core/base/hash.h"
#include "core/pipeline/field_set.h"
#include "core/pipeline/regex.h"
#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

auto dropping(const std::string& regex) { return FilterSpec{FilterSpec::Action::drop, regex}; }
auto keeping(const std::string& regex) { return FilterSpec{FilterSpec::Action::keep, regex}; }
auto replacing(const std::string& regex, const std::string& with) { return ReplaceSpec{regex, with}; }

TEST(Filter, DropsOrKeepsAndCounts) {
  const Outcome outcome =
      run_split({kLines, {dropping("debug"), keeping("^app")}}, "app a\napp debug\nother\napp b\r\n");
  EXPECT_EQ(outcome.wire, "app a\napp b\r\n");
  EXPECT_EQ(outcome.dropped, 2);
}

TEST(Filter, MatchesBytesThatAreNotText) {
  EXPECT_THAT(run_whole({prefix(1), {keeping(R"(^\x00.\xff$)")}}, "\3\0\xfe\xff\1a"s).messages,
              ElementsAre("\0\xfe\xff"s));
  EXPECT_EQ(run_whole({kLines, {keeping("café|thé")}}, "un café\ncafe\n").wire, "un café\n");
}

TEST(Filter, SeesTheMessageWithItsLengthCutOut) {
  EXPECT_EQ(run_split({protocol("mqtt"), {keeping("^0ab$")}}, "0\2ab0\2ac").wire, "0\2ab");
}

TEST(Filter, BadRegexNamesTheCause) {
  EXPECT_THAT([] { compile_stage(dropping("a("), {}); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("missing )")));
}

TEST(Replace, RewritesEveryMatchWithGroups) {
  const auto stage = replacing(R"((\w+)=(\d+)(!)?)", R"(\2\\\1\3[\0])");
  EXPECT_EQ(run_split({kLines, {stage}}, "a=1, b=2!\nnone\n").wire, "1\\a[a=1], 2\\b![b=2!]\nnone\n");
}

TEST(Replace, RefusesABadTemplate) {
  for (const char* with : {R"(\2)", R"(\n)", "\\"}) {
    EXPECT_THROW(compile_stage(replacing("(a)", with), {}), std::invalid_argument) << with;
  }
}

// Regex answers some questions without RE2, and Replace has its own loop.
TEST(Replace, AgreesWithRe2OnRandomPatterns) {
  const Strings atoms{
      "a",    "a",     "b",     "ab",           "^",     "$",     "*",     "?",     "+",      "|",      "|",       ".",
      "{",    "{0}",   "c",     "(?i)",         "(",     "(?:",   ")",     ")",     "(a)",    "(a|bb)", "(^b|c$)", "()",
      "[ab]", "[]|(]", "[^])]", "[[:alpha:]|]", R"(\b)", R"(\.)", R"(\|)", R"(\()", R"(\Q\E)"};
  std::mt19937 random(1);
  size_t compared = 0;
  for (int round = 0; round < 10000; ++round) {
    std::string pattern;
    for (size_t count = random() % 6; count > 0; --count) pattern += atoms[random() % atoms.size()];
    const RE2 reference(pattern, RE2::Quiet);
    if (!reference.ok()) continue;
    const std::string text = random_text(random, "aaabbbA.c{|(", random() % 40);
    std::string expected = text;
    RE2::GlobalReplace(&expected, reference, R"(<\0>)");
    ASSERT_EQ(Stream({kLines, {replacing(pattern, R"(<\0>)")}}).feed(text + '\n').wire, expected + '\n') << pattern;
    ASSERT_EQ(Regex(pattern).found_in(text), RE2::PartialMatch(text, reference)) << pattern << " in " << text;
    ++compared;
  }
  EXPECT_GT(compared, 5000);
}

TEST(LiteralStarts, AreFoundInCommonPatterns) {
  const auto texts = [](Bytes pattern) {
    Strings found;
    for (const LiteralStart& start : literal_starts(pattern)) found.push_back(start.text);
    return found;
  };
  EXPECT_THAT(texts("DEBUG|TRACE"), ElementsAre("DEBUG", "TRACE"));
  EXPECT_THAT(texts(R"((password=)\S+)"), ElementsAre("password="));
  EXPECT_THAT(texts("^(?:GET|HEAD) /"), ElementsAre("GET", "HEAD"));
  EXPECT_THAT(texts("colou?r"), ElementsAre("colo"));
  EXPECT_THAT(texts("a|.b"), ElementsAre());
}

TEST(Replace, WritesAnyByteBesideAGroup) {
  EXPECT_EQ(run_whole({prefix(1), {replacing(R"((.)\x80)", R"(\xff\1\x00\\x41)")}}, "\2a\x80").wire,
            "\7\xff"
            "a\0\\x41"s);
}

TEST(Replace, ChangedMessageKeepsItsFramesForm) {
  const auto longer = replacing("a", "AA");
  EXPECT_EQ(run_split({kLines, {longer}}, "a\r\na\na").wire, "AA\r\nAA\nAA");
  EXPECT_EQ(run_split({kLines, {longer}}, "a", {.shared_output = true}).wire, "AA\n");
  EXPECT_EQ(run_split({FramingSpec{ProtocolSpec{"syslog"}}, {longer}}, "2 <a<1>a\n").wire, "3 <AA<1>AA\n");
  EXPECT_EQ(run_split({FramingSpec{ProtocolSpec{"json"}}, {longer}}, "[\"a\"] [\"a\"]\n").wire, "[\"AA\"]\n[\"AA\"]\n");
  EXPECT_EQ(run_split({protocol("modbus"), {longer}}, "1234\0\1a"s).wire, "1234\0\2AA"s);
  for (const size_t strip : {0, 1, 2, 3, 4}) {
    const FramingSpec framing{LengthFieldSpec{.offset = 1, .length_bytes = 2, .strip = strip}};
    EXPECT_EQ(run_split({framing, {longer}}, "h\0\2ia"s).wire, "h\0\3iAA"s) << strip;
  }
}

TEST(Replace, CannotForgeAFrame) {
  const FramingSpec syslog{ProtocolSpec{"syslog"}};
  EXPECT_EQ(run_split({kLines, {replacing(" ", "\n")}}, "ok\na b\n").bad_at, 3);
  EXPECT_EQ(run_split({syslog, {replacing(" ", "\n")}}, "a b\n").wire, "a#012b\n");
  EXPECT_THAT(run_split({syslog, {replacing("<1>", "")}}, "<1>9 a\n").cause, HasSubstr("read as a count"));
}

TEST(Replace, GrowthStopsAtMaxLength) {
  const PipelineSpec spec{FramingSpec{LineSpec{}, 9}, {replacing("a", "1234")}};
  const Outcome outcome = run_split(spec, "aa\naab\naaaaaa\nb\n", {.skip_bad_frames = true});
  EXPECT_EQ(outcome.wire, "12341234\nb\n");
  EXPECT_EQ(outcome.skipped, 2);
}

TEST(MirrorStage, CopiesTheMessageAsItIsThereInTheOutgoingFraming) {
  const PipelineSpec spec{
      kLines, {CopySpec{1}, replacing("a", "b"), CopySpec{2}, replacing("b", "c"), dropping("x")}, prefix(1)};
  const Outcome outcome = run_split(spec, "a\nx\n");
  EXPECT_EQ(outcome.wire, "\1c");
  EXPECT_THAT(outcome.others, ElementsAre(Pair(1, Strings{"\1a", "\1x"}), Pair(2, Strings{"\1b", "\1x"})));
}

TEST(MirrorStage, CopyThatCannotBeEncodedIsCountedAndHarmsNothing) {
  const Outcome outcome = run_split({prefix(1), {CopySpec{1}, replacing("\n", " ")}, kLines}, "\1\n");
  EXPECT_EQ(outcome.wire, " \n");
  EXPECT_EQ(outcome.not_copied, 1);
}

TEST(MirrorStage, CopiesBytesWithoutDecode) {
  const Outcome outcome = run_whole({.stages = {CopySpec{1}}}, "any bytes");
  EXPECT_EQ(outcome.wire, "any bytes");
  EXPECT_THAT(outcome.others, ElementsAre(Pair(1, Strings{"any bytes"})));
}

TEST(MessageKey, IsHashedForEachFrameThatLeaves) {
  const auto key = make_field(SliceSpec{.bytes = 1});
  Stream stream({kLines, {dropping("x"), replacing("b", "c")}});
  stream.key_field = key.get();
  EXPECT_THAT(stream.feed("a1\nx\nb2\n").tags,
              ElementsAre(FrameTag::of_key(stable_hash("a")), FrameTag::of_key(stable_hash("c"))));
}

TEST(Regex, FindsAlternativesThatStartWithTheSameHighByte) {
  EXPECT_EQ(run_whole({kLines, {replacing("été|étage", "X")}}, "un été, un étage\n").wire, "un X, un X\n");
  for (const char* pattern : {R"(\xffa|\xffb)", R"(^(?:\377a|\377b))", R"((\x{ff}a|\x{ff}b)\Q)"}) {
    EXPECT_TRUE(Regex(pattern).found_in("\377b")) << pattern;
    EXPECT_FALSE(Regex(pattern).found_in("\303\277c")) << pattern;
  }
}

TEST(Regex, GivesEveryThreadTheSameAnswers) {
  const Regex regex(R"(\d+x)");
  std::vector<std::jthread> threads(2 * std::thread::hardware_concurrency() + 1);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_TRUE(regex.found_in("\xff 12x"));
      EXPECT_FALSE(regex.found_in("12 x"));
    });
  }
}

}  // namespace
}  // namespace culvert::test
