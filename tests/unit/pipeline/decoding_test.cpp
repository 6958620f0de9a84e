#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Decoding, VarintsOfEveryWidthSurviveASplitPrefix) {
  const std::vector<std::pair<size_t, std::string>> prefixes{
      {0, "\0"s}, {127, "\x7f"}, {128, "\x80\x01"}, {16384, "\x80\x80\x01"}, {2097152, "\x80\x80\x80\x01"}};
  for (const auto& [length, header] : prefixes) {
    const std::string frame = header + std::string(length, 'v');
    EXPECT_TRUE(encode_all(protocol("protobuf"), {std::string(length, 'v')}).wire == frame);
    for (size_t at = 0; at < header.size(); ++at) {
      Stream stream({.decode = protocol("protobuf")});
      stream.feed(frame.substr(0, at));
      EXPECT_EQ(stream.state.offset, 0) << "an unfinished prefix consumes nothing";
      EXPECT_TRUE(stream.feed(frame.substr(at)).frames == Strings{frame}) << length << " split at " << at;
    }
  }
}

TEST(Decoding, PaddedVarintIsKeptUnlessEncodedAnew) {
  const FramingSpec varint = protocol("protobuf");
  EXPECT_EQ(run_split({.decode = varint}, "\x81\0x"s).wire, "\x81\0x"s);
  EXPECT_EQ(run_split({.decode = varint, .encode = varint}, "\x81\0x"s).wire, "\x01x");
}

TEST(Decoding, MqttLengthHasAtMostFourBytes) {
  EXPECT_THAT(run_split({.decode = protocol("mqtt")}, "\x30\x81\x80\x80\0x"s).messages, ElementsAre("0x"));
  EXPECT_THAT(run_split({.decode = protocol("mqtt")}, "\x30\x81\x80\x80\x80\0x"s).cause, HasSubstr("within 4 bytes"));
}

TEST(Decoding, PresetsCutRealPackets) {
  const std::vector<std::pair<std::string, std::string>> packets{
      {"dns", "\0\x0c\x12\x34\x01\0\0\0\0\0\0\0\0\0"s},
      {"kafka", "\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff"s},
      {"thrift", "\0\0\0\x0e\x80\x01\0\x01\0\0\0\x01p\0\0\0\0\0"s},
      {"diameter", "\x01\0\0\x14\x80\0\x01\x18"s + std::string(12, '\0')},
      {"tpkt", "\x03\0\0\x07\x02\xf0\x80"s},
  };
  for (const auto& [name, packet] : packets) {
    EXPECT_THAT(run_split({.decode = protocol(name)}, packet + packet).frames, ElementsAre(packet, packet)) << name;
  }
}

TEST(Decoding, GoodOversizedGoodDeliversOnlyTheFirst) {
  const Outcome outcome = run_split({.decode = prefix(1, 4)}, "\1a\4long\1b");
  EXPECT_THAT(outcome.messages, ElementsAre("a"));
  EXPECT_EQ(outcome.bad_at, 2);
  EXPECT_EQ(outcome.cause, "length 4 makes a frame of 5 bytes, over max_length (4)");
}

TEST(Decoding, OversizedFrameIsRefusedAtItsHeader) {
  EXPECT_EQ(Stream({.decode = prefix(4)}).feed("\x7f\0\0\0"s).bad_at, 0);
  EXPECT_EQ(Stream({.decode = FramingSpec{ProtocolSpec{"syslog"}}}).feed("99999999 <").bad_at, 0);
}

TEST(Decoding, MaxLengthCountsTheWholeFrame) {
  const std::vector<std::pair<FramingSpec, std::string>> frames{
      {prefix(2), "\0\3abc"s},
      {kLines, "abc\n"},
      {kLines, "abc\r\n"},
      {kLines, "last"},
      {protocol("mllp"), "\vabc\x1c\r"},
      {protocol("protobuf"), "\3abc"},
      {{ProtocolSpec{"json"}}, "[1,2]"},
      {{ProtocolSpec{"syslog"}}, "3 <bc"},
      {{ProtocolSpec{"syslog"}}, "<1>a\n"},
      {{ProtocolSpec{"syslog"}}, "12345\n"},
  };
  for (auto [framing, frame] : frames) {
    SCOPED_TRACE(frame);
    framing.max_length = frame.size();
    EXPECT_EQ(run_split({.decode = framing}, frame).frames.size(), 1);
    --framing.max_length;
    EXPECT_THAT(run_split({.decode = framing}, frame).cause, HasSubstr("max_length"));
  }
}

TEST(Decoding, DefaultLimitIsSixteenMiB) {
  std::string line(16 * kMiB, 'x');
  line.back() = '\n';
  EXPECT_EQ(Stream({.decode = kLines}).feed(line).wire.size(), line.size());
  EXPECT_EQ(Stream({.decode = kLines}).feed('x' + line).bad_at, 0);
}

TEST(Decoding, SearchedBytesAreNotSearchedAgain) {
  // An end planted in what was searched before would be found by a second search.
  const std::vector<std::tuple<FramingSpec, std::string, std::string>> cases{
      {kLines, "x", "\n"},
      {{ProtocolSpec{"syslog"}}, "<", "\n"},
      {protocol("mllp"), "\v", "\x1c\r"},
      {{ProtocolSpec{"json"}}, "[", "]"},
      {{ProtocolSpec{"syslog"}}, std::string(200, '1'), " "},
  };
  for (const auto& [framing, start, end] : cases) {
    Stream stream({.decode = framing});
    stream.feed(start + std::string(200, '1'));
    stream.unread.replace(100, end.size(), end);
    EXPECT_EQ(stream.feed("1"), Outcome()) << start;
  }
}

TEST(Decoding, LastLineIsAMessageOnlyAtACleanEnd) {
  Stream cut({.decode = kLines});
  cut.feed("a\nlast");
  EXPECT_EQ(cut.end(InputEnd::cut).wire, "a\n");
  EXPECT_EQ(cut.outcome.bad_at, 2);
  EXPECT_EQ(run_split({.decode = kLines}, "a\r\nlast").wire, "a\r\nlast");
}

TEST(Decoding, LastLineGainsItsEndWhereOutputIsShared) {
  const FramingSpec crlf{LineSpec{LineSpec::Ending::crlf}};
  EXPECT_EQ(run_split({.decode = kLines}, "a\nb", {.shared_output = true}).wire, "a\nb\n");
  EXPECT_EQ(run_split({.decode = crlf}, "b", {.shared_output = true}).wire, "b\r\n");
  EXPECT_EQ(run_split({.decode = FramingSpec{ProtocolSpec{"syslog"}}}, "<1>b", {.shared_output = true}).wire, "<1>b\n");
}

TEST(Decoding, LastLineIsBadWhereLineEndsAreNeeded) {
  for (const FramingSpec& framing : {kLines, protocol("syslog"), protocol("syslog_lf")}) {
    const Outcome outcome = run_split({.decode = framing}, "a\nhalf", {.shared_output = true, .needs_line_ends = true});
    EXPECT_EQ(outcome.wire, "a\n");
    EXPECT_EQ(outcome.bad_at, 2);
  }
}

TEST(Decoding, AReplyThatWasCutShortNeverLooksWhole) {
  const PipelineOptions reply{.direction = Direction::reply},
      merged{.direction = Direction::reply, .shared_output = true};
  for (const FramingSpec& framing : {kLines, protocol("syslog"), protocol("syslog_lf")}) {
    EXPECT_EQ(run_split({.decode = framing}, "a\nhalf", reply).wire, "a\nhalf");
    EXPECT_EQ(run_split({.decode = framing}, "a\nhalf", merged).bad_at, 2);
    for (const FramingSpec& encode : {framing, prefix(2)}) {
      EXPECT_EQ(run_split({.decode = framing, .encode = encode}, "a\nhalf", reply).bad_at, 2);
    }
  }
  EXPECT_EQ(run_split({.decode = protocol("json")}, "{}", merged).wire, "{}\n") << "its bracket shows that it is whole";
}

TEST(Decoding, OnlyARequestsLastLineIsCopiedToASharedOutlet) {
  const PipelineSpec copying{kLines, {CopySpec{1}, CopySpec{2}}};
  PipelineOptions options{.outlets = {{}, {}, {.is_shared = true}}};
  const Outcome request = run_split(copying, "half", options);
  EXPECT_EQ(request.wire, "half");
  EXPECT_EQ(request.others, (std::map<uint32_t, Strings>{{1, {"half"}}, {2, {"half\n"}}}));

  options.direction = Direction::reply;
  const Outcome reply = run_split(copying, "half", options);
  EXPECT_EQ(reply.wire, "half");
  EXPECT_EQ(reply.others, (std::map<uint32_t, Strings>{{1, {"half"}}}));
  EXPECT_EQ(reply.not_copied, 1);
}

TEST(Decoding, SyslogKeepsEachMessagesForm) {
  const Outcome outcome =
      run_split({.decode = FramingSpec{ProtocolSpec{"syslog"}}}, "3 <\nb\r\n\n<1>c\r\n12x\n02 <e123");
  EXPECT_THAT(outcome.messages, ElementsAre("<\nb", "<1>c", "12x", "<e", "123"));
  EXPECT_EQ(outcome.wire, "3 <\nb<1>c\r\n12x\n02 <e123");
}

TEST(Decoding, NulEndsASyslogLineAndLeavesAsLf) {
  const std::string wide(70, 'w');
  for (FramingSpec framing : {protocol("syslog"), protocol("syslog_lf")}) {
    const Outcome outcome = run_split({.decode = framing}, "<1>a\0<1>b\r\0"s + wide + "\0c\n"s);
    EXPECT_THAT(outcome.messages, ElementsAre("<1>a", "<1>b", wide, "c"));
    EXPECT_EQ(outcome.wire, "<1>a\n<1>b\r\n" + wide + "\nc\n");
    framing.max_length = 8;
    EXPECT_EQ(run_split({.decode = framing}, wide + "\0c\0"s, {.skip_bad_frames = true}).wire, "c\n");
  }
  EXPECT_EQ(run_split({.decode = protocol("syslog"), .encode = protocol("syslog_lf")}, "4 <\0b\0"s).wire, "<#000b\n");
}

TEST(Decoding, ASyslogNumberIsACountBeforeAPriorityOrAmongCountedFrames) {
  const std::vector<std::pair<std::string, Strings>> streams{
      {"2 ab\n2 <b", {"2 ab", "<b"}},
      {"2 <a\n2 bc1 d", {"<a", "bc", "d"}},
      {"2 <a1 b<c\n1 d\n2 <e1 f", {"<a", "b", "<c", "1 d", "<e", "1 f"}},
      {"0 rows\n7 ", {"0 rows", "7 "}},
  };
  for (const auto& [input, messages] : streams) {
    EXPECT_EQ(run_split({.decode = protocol("syslog")}, input).messages, messages) << input;
    // The framer runs ahead of a message that is held, and must go back to what it knew then.
    Stream slow({protocol("syslog"), {RateLimitSpec{1}}});
    slow.observes = true;
    slow.feed(input);
    for (slow.end(); slow.resume_at; slow.resume()) slow.state = PipelineState(slow.state.save());
    EXPECT_EQ(slow.outcome.messages, messages) << input;
  }
}

TEST(Decoding, ASharedSyslogLineNeverStartsWithADigit) {
  const PipelineOptions shared{.shared_output = true, .outlets = {{.is_shared = true}}};
  const FramingSpec syslog = protocol("syslog"), lf = protocol("syslog_lf");
  for (const PipelineSpec& spec : std::vector<PipelineSpec>{
           {.decode = syslog}, {.decode = lf}, {.decode = lf, .encode = lf}, {.decode = kLines, .encode = lf}}) {
    EXPECT_EQ(run_split(spec, "a\n4 x\nb\n5", shared).wire, "a\n<13>4 x\nb\n<13>5\n");
    EXPECT_EQ(run_split(spec, "a\n4 x\n").wire, "a\n4 x\n");
  }
  EXPECT_EQ(run_split({syslog, {ReplaceSpec{"<", "1 "}}}, "2 <a<b\n", shared).wire, "3 1 a<13>1 b\n");
  EXPECT_EQ(run_split({syslog, {ReplaceSpec{"x", "y"}}}, "4 x\n").wire, "4 y\n");
  EXPECT_EQ(run_split({.decode = lf, .encode = syslog}, "4 x\n", shared).wire, "3 4 x");
}

TEST(Decoding, SyslogNeverPassesOnACountOfZero) {
  const FramingSpec syslog{ProtocolSpec{"syslog"}};
  EXPECT_EQ(run_split({.decode = syslog}, "1 <0 00 1 b").wire, "1 <1 b");
  const Outcome counted = run_split({.decode = kLines, .encode = syslog}, "a\n\nb\n");
  EXPECT_EQ(counted.wire, "1 a1 b");
  EXPECT_EQ(counted.dropped, 1);
  EXPECT_EQ(counted.cause, "");
}

TEST(Decoding, SyslogCountMustBeMetAndBeANumber) {
  const PipelineSpec syslog{.decode = FramingSpec{ProtocolSpec{"syslog"}}};
  EXPECT_EQ(run_split(syslog, "5 <bc").cause, "length 5 makes a frame of 7 bytes, but the stream ended after 5");
  EXPECT_THAT(run_split(syslog, std::string(17, '0') + "1 <").messages, ElementsAre("<"));
  EXPECT_THAT(run_split(syslog, std::string(18, '0') + "1 <").cause, HasSubstr("more than 18 digits"));
}

TEST(Decoding, StrayBytesAreSkippedAndCountedUpToMaxLengthInARow) {
  const Outcome outcome = run_split({.decode = protocol("mllp")}, "\r\n\va\x1c\x1c\r\0 ok\vb\x1c\rx"s);
  EXPECT_EQ(outcome.wire + outcome.cause, "\va\x1c\x1c\r\vb\x1c\r");
  EXPECT_EQ(outcome.stray_bytes, 7);

  const FramingSpec tags{DelimiterSpec{.start = "<m", .end = ">"}, 4};
  const Outcome limited = run_split({.decode = tags}, "<<x<<ma>1234<mb>12345<mc>", {.skip_bad_frames = true});
  EXPECT_THAT(limited.messages, ElementsAre("a", "b"));
  EXPECT_EQ(limited.bad_at, 20);
  EXPECT_THAT(limited.cause, HasSubstr("no start delimiter"));
}

TEST(Decoding, StartAndEndDelimitersMayBeAlike) {
  const FramingSpec flags{DelimiterSpec{.start = "~~", .end = "~~"}};
  EXPECT_THAT(run_split({.decode = flags}, "~~a~~~~~~~~~b~~").messages, ElementsAre("a", "", "~b"));
}

TEST(Decoding, JsonValuesLeaveAsLines) {
  const Outcome outcome =
      run_split({.decode = FramingSpec{ProtocolSpec{"json"}}}, "\xef\xbb\xbf{}\r\n[1]\n\n {\"a\":\n[]}{}");
  EXPECT_EQ(outcome.wire, "{}\n[1]\n{\"a\":\n[]}\n{}\n");
  EXPECT_FALSE(outcome.bad_at);
}

TEST(Decoding, ALineEndInAJsonStringCostsOnlyThatValue) {
  FramingSpec json = protocol("json");
  EXPECT_THAT(run_split({.decode = json}, "[1]\n[\"a\n[2]\n").cause, HasSubstr("line end"));
  json.max_length = 16;
  for (const std::string& bad :
       {"[\"a\n"s, "[\"a\\\r\n"s, "[\"a\n\tat b[0]\nc\"]\n"s, "[\"" + std::string(70, 'a') + "\n"}) {
    const Outcome outcome = run_split({.decode = json}, "[1]\n" + bad + "[\n2]\n" + bad, {.skip_bad_frames = true});
    EXPECT_EQ(outcome.wire + outcome.cause, "[1]\n[\n2]\n") << bad;
    EXPECT_EQ(outcome.skipped, 2);
  }
}

TEST(Decoding, JsonEscapesHoldAcrossVectorBlocks) {
  for (size_t padding = 55; padding < 66; ++padding) {
    const std::string value = "[\"" + std::string(padding, ' ') + R"(\\\"]\\"])";
    EXPECT_THAT(run_whole({.decode = FramingSpec{ProtocolSpec{"json"}}}, value + value).messages,
                ElementsAre(value, value));
  }
}

TEST(Decoding, HexLengthMayBeInSmallLetters) {
  const FramingSpec hex{LengthFieldSpec{.length_bytes = 2, .format = LengthFieldSpec::Format::hex}};
  EXPECT_EQ(run_split({.decode = hex}, "0a0123456789").wire, "0a0123456789");
  EXPECT_EQ(run_split({.decode = hex, .encode = hex}, "0a0123456789").wire, "0A0123456789");
}

TEST(Decoding, BcdRefusesOtherNibbles) {
  const FramingSpec bcd{LengthFieldSpec{.length_bytes = 1, .format = LengthFieldSpec::Format::bcd}};
  EXPECT_EQ(run_split({.decode = bcd}, "\x0a").cause, "the length field is not all BCD digits");
}

TEST(Decoding, FrameMustHoldAllThatIsStripped) {
  const Outcome outcome = run_split({.decode = FramingSpec{LengthFieldSpec{.length_bytes = 1, .strip = 3}}}, "\2ab\1a");
  EXPECT_THAT(outcome.messages, ElementsAre(""));
  EXPECT_EQ(outcome.bad_at, 3);
}

TEST(Decoding, ZeroIsAKeepAliveWhateverTheAdjustment) {
  LengthFieldSpec field{.length_bytes = 2, .adjustment = -2, .zero = LengthFieldSpec::Zero::drop};
  const std::string input = "\0\0\0\3a\0\0\0\3b"s;
  const Outcome dropped = run_split({.decode = FramingSpec{field}}, input);
  EXPECT_EQ(dropped.wire, "\0\3a\0\3b"s);
  EXPECT_EQ(dropped.keep_alives, "");
  field.zero = LengthFieldSpec::Zero::echo;
  const Outcome echoed = run_split({.decode = FramingSpec{field}}, input);
  EXPECT_EQ(echoed.wire, dropped.wire);
  EXPECT_EQ(echoed.keep_alives, "\0\0\0\0"s);
}

TEST(Decoding, AKeepAliveMayBeLongerThanItsField) {
  const FramingSpec visa{
      LengthFieldSpec{.length_bytes = 2, .adjustment = 2, .zero = LengthFieldSpec::Zero::echo, .zero_bytes = 4}};
  const Outcome outcome = run_split({.decode = visa}, "\0\0\0 \0\1..a\0\0\0"s);
  EXPECT_EQ(outcome.keep_alives, "\0\0\0 "s);
  EXPECT_EQ(outcome.wire, "\0\1..a"s);
  EXPECT_EQ(outcome.bad_at, 9);
}

TEST(Skipping, KeepsNoneOfTheOversizedFrame) {
  const std::vector<std::pair<FramingSpec, std::string>> starts{
      {prefix(2), "\xff\xff"}, {kLines, "x"}, {protocol("mllp"), "\v"}, {{ProtocolSpec{"json"}}, "[\""}};
  for (auto [framing, start] : starts) {
    framing.max_length = 100;
    Stream stream({.decode = framing}, {.skip_bad_frames = true});
    stream.feed(start);
    for (int read = 0; read < 10; ++read) stream.feed(std::string(1000, 'x'));
    EXPECT_LE(stream.unread.size(), 1);
    EXPECT_EQ(stream.outcome.skipped, 1);
    EXPECT_EQ(stream.end().bad_at.has_value(), framing.format != kLines.format);
  }
}

TEST(Skipping, DoesNotCoverFramesThatHaveNoEnd) {
  const PipelineOptions skip{.skip_bad_frames = true};
  EXPECT_EQ(run_split({.decode = FramingSpec{ProtocolSpec{"json"}}}, "{}7{}", skip).bad_at, 2);
  EXPECT_EQ(run_split({.decode = prefix(8)}, std::string(8, '\xff'), skip).bad_at, 0);
}

}  // namespace
}  // namespace culvert::test
