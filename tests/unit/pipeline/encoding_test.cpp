#include "core/pipeline/default_replies.h"
#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string refusal_of(const FramingSpec& framing, const std::string& message) {
  const Outcome outcome = encode_all(framing, {message});
  EXPECT_EQ(outcome.wire.empty(), outcome.bad_at.has_value());
  return outcome.cause;
}

TEST(Encoding, LengthFieldCarriesUpToItsLargestNumber) {
  using Format = LengthFieldSpec::Format;
  const std::vector<std::pair<Format, size_t>> largest{
      {Format::binary, 65535}, {Format::ascii, 99}, {Format::hex, 255}, {Format::bcd, 9999}};
  for (const auto& [format, size] : largest) {
    const FramingSpec framing{LengthFieldSpec{.length_bytes = 2, .format = format}};
    EXPECT_EQ(refusal_of(framing, std::string(size, 'x')), "");
    EXPECT_THAT(refusal_of(framing, std::string(size + 1, 'x')), HasSubstr("too long for the length field"));
  }
}

TEST(Encoding, MessageMustFillTheHeader) {
  EXPECT_EQ(encode_all(protocol("modbus"), {"abcd"}).wire, "abcd\0\0"s);
  EXPECT_THAT(refusal_of(protocol("modbus"), "abc"), HasSubstr("shorter than"));
  EXPECT_THAT(refusal_of(protocol("mqtt"), ""), HasSubstr("shorter than"));
  EXPECT_THAT(refusal_of({LengthFieldSpec{.length_bytes = 8, .adjustment = 2}}, "a"), HasSubstr("shorter than"));
}

TEST(Encoding, MessageNeverBecomesAKeepAlive) {
  const FramingSpec framing{LengthFieldSpec{.length_bytes = 2, .zero = LengthFieldSpec::Zero::drop}};
  EXPECT_THAT(refusal_of(framing, ""), HasSubstr("keep-alive"));
}

TEST(Encoding, MessageNeverBecomesTwo) {
  EXPECT_THAT(refusal_of(kLines, "a\nb"), HasSubstr("holds the delimiter"));
  EXPECT_THAT(refusal_of(protocol("mllp"), "a\x1c\rb"), HasSubstr("holds the delimiter"));
  EXPECT_THAT(refusal_of({DelimiterSpec{.end = "aba"}}, "xab"), HasSubstr("holds the delimiter"));
  EXPECT_EQ(refusal_of({DelimiterSpec{.end = "aba"}}, "xa"), "");
  EXPECT_THAT(refusal_of({FixedLengthSpec{2}}, "abcd"), HasSubstr("fixed length"));
  for (const char* message : {"{}{}", "{", "17", "", "[\"]"}) {
    EXPECT_THAT(refusal_of({ProtocolSpec{"json"}}, message), HasSubstr("not one JSON")) << message;
  }
}

TEST(Encoding, EachFramingAddsItsOwn) {
  EXPECT_EQ(encode_all({LineSpec{LineSpec::Ending::crlf}}, {"a", ""}).wire, "a\r\n\r\n");
  EXPECT_EQ(encode_all({ProtocolSpec{"json"}}, {"{}", " [] "}).wire, "{}\n [] \n");
  EXPECT_EQ(encode_all({ProtocolSpec{"syslog"}}, {"123456789", "0123456789"}).wire, "9 12345678910 0123456789");
  EXPECT_EQ(encode_all({ProtocolSpec{"syslog_lf"}}, {"a\nb\n\n", "c"}).wire, "a#012b#012\nc\n");
  EXPECT_EQ(encode_all({RawSpec{}}, {"a", "", "b"}).wire, "ab");
}

TEST(Encoding, SameFramingBringsFramesToItsUsualForm) {
  const FramingSpec syslog{ProtocolSpec{"syslog"}};
  EXPECT_EQ(run_split({.decode = kLines, .encode = kLines}, "a\nb\r\nc").wire, "a\nb\nc\n");
  EXPECT_EQ(run_split({.decode = syslog, .encode = syslog}, "1 <<1>b\n01 <").wire, "1 <4 <1>b1 <");
}

TEST(Encoding, ItsOwnMaxLengthApplies) {
  const Outcome outcome = run_split({.decode = prefix(1), .encode = prefix(1, 3)}, "\2ab\3abc");
  EXPECT_EQ(outcome.wire, "\2ab");
  EXPECT_EQ(outcome.bad_at, 3);
  EXPECT_EQ(outcome.cause, "a 3-byte message cannot be encoded: its frame would be over max_length");
}

TEST(Encoding, RefusedMessagesCanBeSkipped) {
  const Outcome outcome = run_split({.decode = prefix(1), .encode = kLines}, "\1a\1\n\1b", {.skip_bad_frames = true});
  EXPECT_THAT(outcome.frames, ElementsAre("a\n", "b\n"));
  EXPECT_EQ(outcome.skipped, 1);
}

TEST(Encoding, FrameMustHaveRoomForItsId) {
  for (const auto& encode : {std::optional<FramingSpec>(), std::optional(kLines)}) {
    const Outcome outcome =
        run_split({.decode = prefix(1), .encode = encode}, "\2ab\1a", {.outlets = {{.shortest_frame = 3}}});
    EXPECT_THAT(outcome.messages, ElementsAre("ab"));
    EXPECT_THAT(outcome.cause, HasSubstr("too short to hold the id"));
  }
}

TEST(MirroredReplies, RunTheFramingsBackwards) {
  const PipelineSpec replies = default_replies({.decode = prefix(2), .encode = kLines}, false);
  EXPECT_EQ(run_split(replies, "ok\n").wire, "\0\2ok"s);
}

TEST(MirroredReplies, AreBytesUnlessTheyMustBeWhole) {
  const FramingSpec echoing{LengthFieldSpec{.length_bytes = 2, .zero = LengthFieldSpec::Zero::echo}};
  EXPECT_TRUE(Pipeline(default_replies({}, false)).relays_bytes());
  EXPECT_TRUE(Pipeline(default_replies({.decode = kLines}, false)).relays_bytes());
  EXPECT_TRUE(Pipeline(default_replies({.decode = kLines}, true)).only_cuts());
  EXPECT_TRUE(Pipeline(default_replies({.decode = echoing}, false)).only_cuts());
}

TEST(MirroredReplies, NeedFramingsThatCanBeUndone) {
  const FramingSpec stripped{LengthFieldSpec{.length_bytes = 2, .strip = 0}};
  const FramingSpec netty{LengthFieldSpec{.length_bytes = 2, .strip = 2}};
  EXPECT_THROW(default_replies({.decode = kLines, .encode = FramingSpec{RawSpec{}}}, false), std::invalid_argument);
  EXPECT_THROW(default_replies({.decode = stripped, .encode = kLines}, false), std::invalid_argument);
  EXPECT_NO_THROW(default_replies({.decode = stripped}, true));
  EXPECT_NO_THROW(default_replies({.decode = netty, .encode = kLines}, false));
}

}  // namespace
}  // namespace culvert::test
