#include "tests/support/harness.h"

namespace culvert::test {
namespace {

TEST(Time, EitherDirectionKeepsAConnectionFromBeingIdle) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .listener = "idle_timeout: 1s"}));
  Socket client = culvert.connect();
  Socket server = acceptor.accept();
  TimePoint last_sent;
  for (const auto& [from, to] : {std::pair{&server, &client}, std::pair{&client, &server}}) {
    for (int beat = 0; beat < 7; ++beat) {
      let_pass(200ms);
      last_sent = Clock::now();
      from->send(".");
      ASSERT_EQ(to->read(1), ".");
    }
  }
  EXPECT_NE(client.wait_end(), End::open);
  EXPECT_GE(Clock::now() - last_sent, 950ms);
  EXPECT_NE(server.wait_end(), End::open);
  EXPECT_EQ(culvert.close_reason(), "idle_timeout");
}

TEST(Time, KeepAliveFreesBothDescriptorsWhenAPeerVanishes) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .listener = "keepalive: 1s"}));
  std::vector<Socket> clients, servers;
  for (int count = 0; count < 3; ++count) {
    clients.push_back(culvert.connect());
    servers.push_back(acceptor.accept());
  }
  const size_t before = culvert.open_descriptors();
  servers[0].close();
  ASSERT_EQ(clients[0].wait_end(), End::fin);
  let_pass(kMoment);  // for the delayed ACK: an unanswered FIN is retransmitted for far longer
  clients[0].vanish();
  servers[1].vanish();

  EXPECT_TRUE(eventually([&] { return culvert.open_descriptors() <= before - 4; }, 32s + kPatience));
  EXPECT_EQ(culvert.close_reason(0), "dead_peer");
  EXPECT_EQ(culvert.close_reason(1), "dead_peer");
  EXPECT_EQ(clients[1].wait_end(), End::reset);
  clients[2].send("alive");
  EXPECT_EQ(servers[2].read(5), "alive");
}

class Timeouts : public ModeTest {
 protected:
  Server server_{answer_as("a")};
};
IN_EVERY_MODE(Timeouts);

TEST_P(Timeouts, AnIdleClientIsClosed) {
  const Culvert culvert(
      config_with({.servers = {server_.address()}, .listener = "idle_timeout: 300ms", .pipeline = pipeline()}));
  EXPECT_NE(culvert.connect().wait_end(), End::open);
  EXPECT_EQ(culvert.close_reason(), "idle_timeout");
}

TEST_P(Timeouts, TrickledBytesDoNotExtendAFramesTime) {
  const Culvert culvert(
      config_with({.servers = {server_.address()}, .listener = "frame_timeout: 300ms", .pipeline = pipeline()}));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  ASSERT_TRUE(client.quiet(500ms)) << "time between frames does not count";
  EXPECT_TRUE(eventually([&] { return !client.send("x") || !client.quiet(20ms); }));
  EXPECT_EQ(client.read_all(), "");
  client.close();
  EXPECT_EQ(culvert.close_reason(), "frame_timeout");
}

TEST_P(Timeouts, AConnectThatHangsGivesWayToTheNextServer) {
  const BusyAcceptor busy;
  const Culvert culvert(config_with(
      {.servers = {busy.address(), server_.address()}, .upstream = "connect_timeout: 300ms", .pipeline = pipeline()}));
  EXPECT_EQ(tally(culvert, 4), (Tally{{"a", 4}}));
}

TEST_P(Timeouts, ConnectDelayHoldsBackTheFirstWrite) {
  const TimePoint began = Clock::now();
  const Culvert culvert(
      config_with({.servers = {server_.address()}, .upstream = "connect_delay: 500ms", .pipeline = pipeline()}));
  EXPECT_EQ(who_answers(culvert), "a");
  EXPECT_GE(Clock::now() - began, 500ms);
}

TEST(Time, AFramesTimeStandsStillWhileReadingIsPaused) {
  Acceptor acceptor;
  const Culvert culvert(config_with(
      {.servers = {acceptor.address()}, .listener = "frame_timeout: 1s", .pipeline = lines_in_mode("connection")}));
  const std::string lines = numbered_lines(2000, 10007);
  Socket client = culvert.connect();
  Socket server = acceptor.accept();
  const Background sender([&] {
    client.send(lines);
    client.finish();
  });
  let_pass(1500ms);
  EXPECT_TRUE(server.read_all() == lines);
}

}  // namespace
}  // namespace culvert::test
