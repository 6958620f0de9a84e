
#include <algorithm>
#include <array>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using Unit = RateLimitSpec::Unit;
using Scope = RateLimitSpec::Scope;

auto limit(uint64_t rate, Unit unit = Unit::messages, Scope scope = Scope::connection) {
  return RateLimitSpec{rate, unit, scope};
}

std::string numbered_lines(size_t count) {
  std::string lines;
  for (size_t line = 0; line < count; ++line) lines += std::to_string(1000000 + line) + '\n';
  return lines;
}

struct Drained {
  double seconds;
  size_t waits;
};

Drained drain(Stream& stream, Bytes input) {
  const TimePoint start = stream.now;
  size_t waits = 0;
  for (stream.feed(input); stream.resume_at; stream.resume()) ++waits;
  return {to_seconds(stream.now - start), waits};
}

TEST(RateLimit, KeepsToTheRateAndDropsNothing) {
  Stream stream({kLines, {limit(100)}});
  const std::string input = numbered_lines(300);
  EXPECT_NEAR(drain(stream, input).seconds, 2.9, 0.02);
  EXPECT_EQ(stream.outcome.wire, input);
}

TEST(RateLimit, IdlenessEarnsOnlyATenthOfASecond) {
  Stream stream({kLines, {limit(100)}});
  stream.feed("a\n");
  stream.now += 1h;
  EXPECT_EQ(stream.feed(numbered_lines(100)).frames.size(), 1 + 11);
}

TEST(RateLimit, HighRateDoesNotWakeForEachMessage) {
  Stream stream({kLines, {limit(100000)}});
  const Drained drained = drain(stream, numbered_lines(30000));
  EXPECT_NEAR(drained.seconds, 0.2, 0.01);
  EXPECT_LT(drained.waits, 50);
}

TEST(RateLimit, BytesWorkWithoutDecode) {
  Stream stream({.stages = {limit(1000, Unit::bytes)}});
  const std::string input = numbered_lines(250);
  EXPECT_NEAR(drain(stream, input).seconds, 1.9, 0.02);
  EXPECT_EQ(stream.outcome.wire, input);
}

TEST(RateLimit, MessageLargerThanASecondsWorthPassesAndIsPaidFor) {
  Stream stream({kLines, {limit(10, Unit::bytes)}});
  EXPECT_NEAR(drain(stream, std::string(50, 'x') + "\nnext\n").seconds, 4.9, 0.01);
}

TEST(RateLimit, HeldMessagePassesEarlierStagesOnce) {
  Stream stream({kLines, {limit(101), CopySpec{1}, limit(100)}});
  EXPECT_NEAR(drain(stream, numbered_lines(300)).seconds, 2.9, 0.02);
  EXPECT_EQ(stream.outcome.others.at(1), stream.outcome.frames);
}

TEST(RateLimit, LastLineWaitsItsTurn) {
  Stream stream({kLines, {limit(1)}});
  stream.feed("a\nlast");
  EXPECT_EQ(stream.end().wire, "a\n");
  stream.resume();
  EXPECT_EQ(stream.outcome.wire, "a\nlast");
}

TEST(RateLimit, ListenersRateIsSharedFairly) {
  const Pipeline pipeline({kLines, {limit(10000, Unit::messages, Scope::listener)}});
  std::array streams{Stream(pipeline), Stream(pipeline), Stream(pipeline)};
  const TimePoint end = streams[0].now + 1s;
  streams[0].feed(numbered_lines(1000));  // takes the burst
  for (Stream& stream : streams) stream.feed(numbered_lines(5000));
  for (;;) {
    Stream& next =
        *std::ranges::min_element(streams, {}, [](const Stream& stream) { return stream.resume_at.value(); });
    if (next.resume_at > end) break;
    next.resume();
  }
  EXPECT_NEAR(streams[0].outcome.frames.size(), 1000 + 3333, 60);
  EXPECT_NEAR(streams[1].outcome.frames.size(), 3333, 60);
  EXPECT_NEAR(streams[2].outcome.frames.size(), 3333, 60);
}

TEST(RateLimit, ShortConnectionsWasteNoneOfAListenersRate) {
  const Pipeline pipeline({kLines, {limit(1000, Unit::messages, Scope::listener)}});
  double longest_wait = 0;
  for (int client = 0; client < 601; ++client) {
    Stream stream(pipeline);
    longest_wait = drain(stream, "a\n").seconds;
  }
  EXPECT_NEAR(longest_wait, 0.5, 0.001);
}

TEST(RateLimit, GoesOnFromARecordAtTheSameRate) {
  Stream stream({kLines, {ReplaceSpec{"^", ">"}, limit(100)}});
  const TimePoint start = stream.now;
  for (stream.feed(numbered_lines(300)); stream.resume_at; stream.resume()) {
    stream.state = PipelineState(stream.state.save());
  }
  EXPECT_NEAR(to_seconds(stream.now - start), 2.9, 0.02);
  EXPECT_THAT(stream.outcome.frames,
              testing::AllOf(testing::SizeIs(300), testing::Each(testing::MatchesRegex(">[0-9]+\n"))));
}

}  // namespace
}  // namespace culvert::test
