#include <csignal>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class Stopping : public ModeTest {};
IN_EVERY_MODE(Stopping);

bool stops_listening(const Culvert& culvert) {
  return eventually([&] { return !try_connect(culvert.address()); });
}

TEST_P(Stopping, RefusesNewClientsAndServesOpenOnesToTheirEnd) {
  const Server server(answer_as("a"));
  Culvert culvert(config_with({.servers = {server.address()}, .pipeline = pipeline(), .top = "shutdown_timeout: 1h"}));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  culvert.signal(SIGTERM);
  ASSERT_TRUE(stops_listening(culvert));
  EXPECT_EQ(who_answers(client), "a");
  client.finish();
  EXPECT_EQ(client.wait_end(), End::fin);
  EXPECT_EQ(culvert.wait_exit(), 0);
}

TEST_P(Stopping, ResetsWhatRemainsAtTheTimeout) {
  const Server server(answer_as("a"));
  Culvert culvert(config_with({.servers = {server.address()}, .pipeline = pipeline(), .top = "shutdown_timeout: 1s"}));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  const TimePoint asked = Clock::now();
  EXPECT_EQ(culvert.stop(), 0);
  // A client of `spread` is read for half of the time, and then closed in order.
  const bool is_spread = GetParam() == "spread";
  EXPECT_GE(Clock::now() - asked, is_spread ? 500ms : 1000ms);
  EXPECT_EQ(client.wait_end(), is_spread ? End::fin : End::reset);
  EXPECT_EQ(culvert.close_reason(), "shutdown");
}

TEST(Stop, ASecondSignalDoesNotWait) {
  Culvert culvert(config_with({.pipeline = "[echo]", .top = "shutdown_timeout: 1h"}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("x\n"), "x\n");
  culvert.signal(SIGINT);
  ASSERT_TRUE(stops_listening(culvert));
  culvert.signal(SIGINT);
  EXPECT_EQ(culvert.wait_exit(), 0);
  EXPECT_EQ(client.wait_end(), End::reset);
}

TEST(Stop, FailsReadinessButGoesOnAcceptingDuringTheDelay) {
  Culvert culvert(
      config_with({.pipeline = "[echo]", .top = "shutdown_delay: 1h\nadmin: {socket: admin.sock, metrics: @http}"}));
  const auto readiness = [&] { return culvert.connect("http").ask("GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n"); };
  EXPECT_CONTAINS(readiness(), " 200 ");
  culvert.signal(SIGTERM);
  EXPECT_TRUE(eventually([&] { return contains(readiness(), " 503 "); }));
  EXPECT_EQ(culvert.connect().ask("x\n"), "x\n");
}

TEST(Stop, EndsOnceTheDelayHasPassed) {
  Culvert culvert(config_with({.pipeline = "[echo]", .top = "shutdown_delay: 300ms"}));
  const TimePoint asked = Clock::now();
  EXPECT_EQ(culvert.stop(), 0);
  EXPECT_GE(Clock::now() - asked, 300ms);
}

TEST(Stop, DeliversOneWayMessagesWhoseClientHasLeft) {
  const Sink sink;
  Culvert culvert(config_with({.servers = {sink.address()},
                               .upstream = "connect_delay: 500ms",
                               .pipeline = "[decode: line, forward: {to: pool, mode: multiplex, match: none}]"}));
  Socket client = culvert.connect();
  ASSERT_TRUE(culvert.settles_at(1));
  client.send(numbered_lines(100));
  client.close();
  EXPECT_EQ(culvert.stop(), 0);
  EXPECT_TRUE(eventually([&] { return sink.received() == numbered_lines(100); }));
}

TEST(Stop, ThePortCanBeUsedAgainAtOnce) {
  const Server server([](Socket& socket) { socket.send("bye"); });
  Culvert culvert(config_with({.servers = {server.address()}}));
  EXPECT_EQ(culvert.connect().read_all(), "bye");  // which leaves culvert's side in TIME_WAIT
  ASSERT_EQ(culvert.stop(), 0);
  culvert.start();
  EXPECT_EQ(culvert.connect().read_all(), "bye");
}

TEST(Stop, NoEngineOutlivesAKilledService) {
  Culvert culvert(config_with({.pipeline = "[echo]"}));
  culvert.signal(SIGKILL);
  culvert.wait_exit();
  EXPECT_TRUE(stops_listening(culvert));
}

}  // namespace
}  // namespace culvert::test
