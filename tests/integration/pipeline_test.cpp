#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// Replies to each frame that has a length of `length_bytes` with "re " and the message.
Server::Handler answer_frames(size_t length_bytes) {
  return [length_bytes](Socket& socket) {
    for (std::string field; (field = socket.read(length_bytes)).size() == length_bytes;) {
      size_t size = 0;
      for (const char byte : field) size = size << 8 | static_cast<unsigned char>(byte);
      socket.send(prefixed("re " + socket.read(size), length_bytes));
    }
  };
}

class Frames : public ModeTest {
 protected:
  static std::string forward() {
    return "forward: {to: pool, mode: " + GetParam() + (GetParam() == "multiplex" ? ", match: order}" : "}");
  }

  void start(const Server& server, const std::string& steps, const std::string& listener = "") {
    culvert_.configure(config_with(
        {.servers = {server.address()}, .listener = listener, .pipeline = "[" + steps + ", " + forward() + "]"}));
    culvert_.start();
  }

  // All that comes back for a whole stream.
  std::string exchange(const std::string& requests) {
    Socket client = culvert_.connect();
    const Background sender([&] {
      client.send(requests);
      client.finish();
    });
    return client.read_all();
  }

  Server lines_{answer_as("a")};
  Server echoes_{echo};
  Culvert culvert_;
};
IN_EVERY_MODE(Frames);

TEST_P(Frames, AreTranslatedUpAndBack) {
  const Server server(answer_frames(4));
  start(server, "decode: {length_field: {length_bytes: 2}}, encode: {length_field: {length_bytes: 4}}");
  std::string requests, replies;
  for (size_t size = 0; size < 60000; size = size * 11 / 10 + 1) {
    requests += prefixed(pattern(size, size));
    replies += prefixed("re " + pattern(size, size));
  }
  EXPECT_TRUE(exchange(requests) == replies);
}

TEST_P(Frames, PassByteForByteWithNoEncode) {
  start(echoes_, "decode: line");
  EXPECT_EQ(exchange("crlf\r\n\nlf\n"), "crlf\r\n\nlf\n");
}

TEST_P(Frames, WithAVarintPrefixSplitAtEveryByteAreTheSame) {
  start(echoes_, "decode: varint");
  Socket client = culvert_.connect();
  for (const auto& [prefix, size] : {std::pair<std::string, size_t>{std::string(1, '\0'), 0},
                                     {"\x7f", 127},
                                     {"\x80\x01", 128},
                                     {"\x80\x80\x01", 16384},
                                     {"\x80\x80\x80\x01", 2097152}}) {
    client.trickle(prefix);
    client.send(pattern(size));
    EXPECT_TRUE(client.read(prefix.size() + size) == prefix + pattern(size)) << size;
  }
}

TEST_P(Frames, BeforeAnOversizedOneAreAnsweredAndThenTheClientIsClosed) {
  start(lines_, "decode: {line: {max_length: 16}}");
  const std::string stream = "first\n" + std::string(20, 'x') + "\nthird\n";
  size_t index = 0;
  for (const auto send : {&Socket::send, &Socket::trickle}) {
    Socket client = culvert_.connect();
    (client.*send)(stream);
    EXPECT_EQ(client.read_all(), "a first\n");
    EXPECT_EQ(client.end(), End::fin);
    client.close();
    Fields entry = culvert_.access_entry(index++);
    EXPECT_EQ(entry["reason"], "bad_frame");
    EXPECT_CONTAINS(entry["detail"], " 6");
  }
}

TEST_P(Frames, CutShortByTheEndOfTheStreamAreNotDelivered) {
  start(echoes_, "decode: {length_field: {length_bytes: 2}}");
  EXPECT_EQ(exchange(prefixed("whole") + prefixed("partial").substr(0, 5)), prefixed("whole"));
  EXPECT_EQ(culvert_.close_reason(), "bad_frame");
}

TEST_P(Frames, ThatTheEncoderCannotCarryNeverBecomeTwo) {
  start(lines_, "decode: {length_field: {length_bytes: 2}}, encode: line");
  EXPECT_EQ(exchange(prefixed("one") + prefixed("two\nthree") + prefixed("four")), prefixed("a one"));
  EXPECT_EQ(culvert_.close_reason(), "bad_frame");
}

TEST_P(Frames, ThatAreBadAreSkippedOnRequest) {
  start(lines_, "decode: {length_field: {length_bytes: 4, max_length: 100}}, encode: line", "on_bad_frame: skip");
  EXPECT_EQ(exchange(prefixed("one", 4) + prefixed(pattern(kMiB), 4) + prefixed("t\nwo", 4) + prefixed("three", 4)),
            prefixed("a one", 4) + prefixed("a three", 4));
  EXPECT_EQ(culvert_.close_reason(), "closed");
}

TEST_P(Frames, ABadReplyEndsTheServersConnectionAfterTheEarlierReplies) {
  const Server server([](Socket& socket) {
    socket.read_until("two\n");
    socket.send("fine\n" + std::string(100, 'x') + "\n");
    socket.wait_end();
  });
  start(server, "decode: line, encode: {line: {max_length: 16}}");
  Socket client = culvert_.connect();
  client.send("one\ntwo\n");
  EXPECT_EQ(client.read_line(), "fine\n");
  EXPECT_TRUE(culvert_.logs("bad reply at byte offset 5"));
  EXPECT_TRUE(eventually([&] { return server.open() == 0; }));
  if (GetParam() == "spread") {
    EXPECT_EQ(client.ask("two\n"), "fine\n") << "to a spread client it is a server that failed";
  } else {
    EXPECT_EQ(client.read_all(), "");
    EXPECT_NE(client.end(), End::open);
  }
}

TEST_P(Frames, ALastLineNeedsItsEndOnlyIfItIsAMultiplexedRequest) {
  start(lines_, "decode: line");
  const std::string last = GetParam() == "connection" ? "a last" : GetParam() == "spread" ? "a last\n" : "";
  EXPECT_EQ(exchange("one\nlast"), "a one\n" + last);
  EXPECT_EQ(culvert_.close_reason(), GetParam() == "multiplex" ? "bad_frame" : "closed");
}

TEST_P(Frames, ALastLineIsNoMessageAfterAReset) {
  Sink sink;
  start(sink.server(), "decode: line");
  Socket client = culvert_.connect();
  client.send("one\nhalf");
  ASSERT_TRUE(eventually([&] { return sink.line_count() == 1; }));
  client.reset();
  EXPECT_EQ(culvert_.close_reason(), "reset");
  let_pass(kMoment);
  EXPECT_EQ(sink.received(), "one\n");
}

TEST_P(Frames, AReplyPipelineReplacesTheMirrorImage) {
  start(lines_, "decode: line", "reply_pipeline: [decode: line, replace: {regex: '^a', with: b}, encode: mllp]");
  EXPECT_EQ(exchange("one\n"), "\vb one\x1c\r");
}

TEST_P(Frames, ADroppedReplyLeavesTheOthersInPlace) {
  if (GetParam() == "multiplex") GTEST_SKIP() << "check refuses this under match: order";
  start(lines_, "decode: line", "reply_pipeline: [decode: line, drop: two]");
  EXPECT_EQ(exchange("one\ntwo\nthree\n"), "a one\na three\n");
}

TEST_P(Frames, AKeepAliveIsEchoedWithoutReachingTheServer) {
  const Server server(answer_frames(2));
  start(server, "decode: {length_field: {length_bytes: 2, zero: echo}}");
  Socket client = culvert_.connect();
  client.send(prefixed(""));
  EXPECT_EQ(client.read(2), prefixed(""));
  EXPECT_EQ(client.ask(prefixed("x\n")), prefixed("re x\n"));
}

TEST_P(Frames, StagesRunInOrderEachOnWhatTheLastLeft) {
  start(lines_, R"(decode: line, keep: '^user', replace: {regex: '(\d\d)\d+', with: '\1**'}, drop: '99\*')");
  EXPECT_EQ(exchange("user 1234 5678\nadmin 1234\nuser 9912\nuser x\n"), "a user 12** 56**\na user x\n");
}

TEST_P(Frames, AMessageRateLimitSlowsTheClientAndDropsNothing) {
  start(echoes_, "decode: line, rate_limit: {messages: 200}");
  const TimePoint began = Clock::now();
  EXPECT_EQ(exchange(numbered_lines(320)), numbered_lines(320));
  EXPECT_GE(Clock::now() - began, 500ms);  // even after a burst of a second's worth
}

TEST_P(Frames, ARateLimitPerListenerIsSharedOverWorkers) {
  start(echoes_, "decode: line, rate_limit: {messages: 200, per: listener}");
  const TimePoint began = Clock::now();
  in_parallel(4, [&](int) { EXPECT_EQ(exchange(numbered_lines(80)), numbered_lines(80)); });
  EXPECT_GE(Clock::now() - began, 500ms);
}

TEST_P(Frames, AMirrorGetsMessagesAsTheyAreAtItsPlaceAndIsNotHeard) {
  Acceptor mirror;
  start(lines_, "decode: line, drop: two, mirror: {to: " + mirror.address() + "}, replace: {regex: e, with: E}");
  Socket client = culvert_.connect();
  EXPECT_EQ(client.ask("one\ntwo\n"), "a onE\n");
  Socket copy = mirror.accept();
  EXPECT_EQ(copy.read_line(), "one\n");
  copy.send("from the mirror\n");
  EXPECT_TRUE(client.quiet());
}

TEST_P(Frames, ADeadMirrorHarmsNothing) {
  start(lines_, "decode: line, mirror: {to: @nobody}");
  EXPECT_EQ(tally(culvert_, 3), (Tally{{"a", 3}}));
}

TEST_P(Frames, AStalledMirrorLosesWholeMessagesAndSlowsNothing) {
  Acceptor mirror;
  start(echoes_, "decode: line, mirror: {to: " + mirror.address() + "}");
  const std::string lines = numbered_lines(3000, 10007);
  EXPECT_TRUE(exchange(lines) == lines);
  Socket copy = mirror.accept();
  size_t count = 0;
  for (; !copy.quiet(500ms) && copy.end() == End::open; ++count) ASSERT_EQ(copy.read_line().size(), 10007);
  EXPECT_GT(count, 0);
  EXPECT_LT(count, 3000);
}

TEST(Pipeline, EchoReturnsBytesAndTheEndOfTheStream) {
  const Culvert culvert(config_with({.pipeline = "[echo]"}));
  Socket client = culvert.connect();
  const Background sender([&] {
    client.send(pattern(16 * kMiB));
    client.finish();
  });
  EXPECT_TRUE(client.read_all() == pattern(16 * kMiB));
  EXPECT_EQ(client.end(), End::fin);
}

TEST(Pipeline, EchoReturnsOnlyWholeMessages) {
  const Culvert culvert(config_with({.pipeline = "[decode: json, echo]"}));
  Socket client = culvert.connect();
  client.send(R"({"a": "})");
  EXPECT_TRUE(client.quiet());
  EXPECT_EQ(client.ask("\"}\n"), "{\"a\": \"}\"}\n");
}

TEST(Pipeline, RepliesArePlainBytesWithNoEncodeOrAnEmptyReplyPipeline) {
  for (const auto& [listener, pipeline] :
       Fields{{"", "[decode: line, forward: {to: pool}]"},
              {"reply_pipeline: []", "[decode: line, encode: raw, forward: {to: pool}]"}}) {
    const Server server([](Socket& socket) {
      socket.send("prompt> ");
      echo(socket);
    });
    const Culvert culvert(config_with({.servers = {server.address()}, .listener = listener, .pipeline = pipeline}));
    Socket client = culvert.connect();
    client.send("hello\n");
    EXPECT_EQ(client.read(13), "prompt> hello");
  }
}

TEST(Pipeline, AfterABadFrameASilentServerIsNotWaitedForLong) {
  Acceptor acceptor;
  const Culvert culvert(
      config_with({.servers = {acceptor.address()}, .pipeline = "[decode: json, forward: {to: pool}]"}));
  Socket client = culvert.connect();
  Socket server = acceptor.accept();
  client.send("{}\nnot json");
  EXPECT_EQ(server.read_all(), "{}\n");
  EXPECT_EQ(server.end(), End::fin);
  EXPECT_EQ(client.wait_end(), End::fin);
}

TEST(Pipeline, AByteRateLimitAndAMirrorWorkWithoutDecode) {
  const Sink sink, mirror;
  const Culvert culvert(
      config_with({.servers = {sink.address()},
                   .pipeline = "[rate_limit: {bytes: 1MiB}, mirror: {to: @mirror}, forward: {to: pool}]"}),
      {{"mirror", mirror.address()}});
  const std::string bytes = pattern(1700 * kKiB);
  const TimePoint began = Clock::now();
  Socket client = culvert.connect();
  client.send(bytes);
  client.finish();
  EXPECT_EQ(client.wait_end(), End::fin);
  EXPECT_GE(Clock::now() - began, 400ms);
  EXPECT_TRUE(sink.received() == bytes);
  EXPECT_TRUE(eventually([&] { return mirror.received() == bytes; }));
}

TEST(Pipeline, AStalledMirrorOfBytesIsCutOffWithNoGap) {
  const Sink sink;
  Acceptor mirror;
  const Culvert culvert(
      config_with({.servers = {sink.address()}, .pipeline = "[mirror: {to: @mirror}, forward: {to: pool}]"}),
      {{"mirror", mirror.address()}});
  Socket client = culvert.connect();
  client.send(pattern(100));
  Socket copy = mirror.accept();
  ASSERT_EQ(copy.read(100), pattern(100));
  ASSERT_TRUE(client.send(pattern(32 * kMiB, 100)));
  const std::string copied = copy.read_all();
  EXPECT_NE(copy.end(), End::open);
  EXPECT_TRUE(copied == pattern(copied.size(), 100));
  EXPECT_TRUE(client.quiet());
}

}  // namespace
}  // namespace culvert::test
