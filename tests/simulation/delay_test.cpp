// The seeds of conversation.h check that a delay is never short. These check that it is not long either.

#include <gtest/gtest.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

struct SlowLine {
  std::string name;
  std::string steps;
  std::string reply_steps;
  Duration least = 100ms;  // from a request to its reply
  Duration most = least;
};

void PrintTo(const SlowLine& shown, std::ostream* out) { *out << shown.name; }

class Delays : public testing::TestWithParam<SlowLine> {};

// One line leaves in each millisecond, for longer than the delay. Servers echo them.
TEST_P(Delays, OverlapAndKeepOrder) {
  constexpr size_t kLines = 300;
  constexpr size_t kLineSize = 6;
  Stepped world(GetParam().steps, GetParam().reply_steps);
  std::string sent;
  std::vector<Peer*> servers;
  const auto sent_by = [](Duration time) { return kLineSize * std::clamp<int64_t>(time / 1ms + 1, 0, kLines); };
  for (Duration time{}; time < 600ms; time += 1ms) {
    if (const size_t number = time / 1ms; number < kLines) sent += fmt::format("{} {:03}\n", number % 2, number);
    if (time < kLines * 1ms) world.client.send(Bytes(sent).substr(sent.size() - kLineSize));
    world.settle();
    while (Peer* server = world.try_accept(kFirst)) servers.push_back(server);
    world.settle();
    for (Peer* server : servers) server->send(server->take());
    world.settle();
    ASSERT_LE(world.client.received.size(), sent_by(time - GetParam().least)) << time / 1ms;
    ASSERT_GE(world.client.received.size(), sent_by(time - GetParam().most - 3ms)) << time / 1ms;
    world.advance(1ms);
  }
  EXPECT_EQ(world.client.received, sent);
}

const std::string kEveryOtherAnswered = "decode: line, {when: {message: {prefix: '0'}}, reply: '%{message}'}, ";
const std::string kSlowLines = "decode: line, delay: 100ms";

INSTANTIATE_TEST_SUITE_P(
    Lines, Delays,
    testing::Values(
        SlowLine{"Bytes", "delay: 100ms, forward: {to: u}", ""},
        SlowLine{"ReplyBytes", "forward: {to: u}", "delay: 100ms"}, SlowLine{"Echo", "delay: 100ms, echo", ""},
        SlowLine{"Twice", kSlowLines + ", delay: 50ms, forward: {to: u}", "", 150ms},
        SlowLine{"Jitter", "decode: line, delay: {min: 50ms, max: 100ms}, forward: {to: u}", "", 50ms, 100ms},
        SlowLine{"NoForward", kSlowLines + ", reply: '%{message}'", ""},
        SlowLine{"BothWays", kSlowLines + ", forward: {to: u}", kSlowLines, 200ms},
        SlowLine{"Spread", kSlowLines + ", forward: {to: u, mode: spread}", kSlowLines, 200ms},
        SlowLine{"Multiplex", kSlowLines + ", forward: {to: u, mode: multiplex, match: order}", kSlowLines, 200ms},
        SlowLine{"AmongOwnReplies", kEveryOtherAnswered + "forward: {to: u, match: order}", kSlowLines, 0ms, 100ms}),
    testing::PrintToStringParamName());

TEST(DelayStep, HoldsABoundedAmountAndStopsItsSender) {
  const std::string forward = "forward: {to: u}";
  const std::string spread = "decode: line, forward: {to: u, mode: spread}";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"delay: 1s, " + forward, ""}, {forward, "delay: 1s"}, {spread, "decode: line, delay: 1s"}};
  std::string flood(12 * kMiB, 'x');
  for (size_t end = 4095; end < flood.size(); end += 4096) flood[end] = '\n';
  for (const auto& [steps, reply_steps] : cases) {
    SCOPED_TRACE(steps);
    Stepped world(steps, reply_steps);
    if (!reply_steps.empty()) world.client.send("go\n");
    Peer& server = world.accept(kFirst);
    Peer& sender = reply_steps.empty() ? world.client : server;
    const Peer& receiver = reply_steps.empty() ? server : world.client;
    sender.send(flood);
    world.advance(999ms);
    EXPECT_EQ(receiver.received.size(), 0U);
    EXPECT_GT(sender.unsent(), 6 * kMiB);
    EXPECT_LE(world.held(), static_cast<int64_t>(9 * kMiB));
    world.advance(3s);
    EXPECT_TRUE(receiver.received == flood);
    EXPECT_EQ(world.held(), 0);
  }
}

TEST(DelayStep, AnUpgradeBetweenTwoChangesNeither) {
  Stepped world(kSlowLines + ", delay: 100ms, reply: late");
  world.client.send("x\n");
  const TimePoint due = world.now + 200ms;
  world.advance(30ms);
  world.upgrade();
  world.advance(due - world.now - 1ms);
  EXPECT_EQ(world.client.received, "");
  world.advance(2ms);
  EXPECT_EQ(world.client.received, "late\n");
}

TEST(DelayStep, ALastReplyOutlastsItsServer) {
  Stepped world(kEveryOtherAnswered + "forward: {to: u}", "decode: line, delay: 3s");
  world.client.send("1\n");
  Peer& server = world.accept(kFirst);
  server.send("last\n");
  server.finish();
  world.advance(5s);
  EXPECT_EQ(world.client.received, "last\n");
  EXPECT_EQ(world.client.end, Peer::End::fin);
}

}  // namespace
}  // namespace culvert::sim
