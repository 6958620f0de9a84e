// `idle_timeout` for each side.
#include <gtest/gtest.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

class ReadTimeouts : public testing::TestWithParam<std::string> {
 protected:
  void start(const std::string& sides) {
    world.emplace(lines_to(kFirst, GetParam(), "", "idle_timeout: {" + sides + "}"), 2);
    world->listen(kFirst);
    client = &world->connect();
    client->send("first\n");
    server = &world->accept(kFirst);
    server->send("first\n");
    world->settle();
  }

  bool is_open() { return world->closed_connections().empty(); }
  void expect_timeout_of(const std::string& side) {
    ASSERT_FALSE(is_open());
    EXPECT_EQ(world->last_closed().ending->reason, CloseReason::idle_timeout);
    EXPECT_EQ(world->last_closed().ending->detail, "nothing was read from the " + side + " for 10s");
  }

  std::optional<World> world;
  Peer* client = nullptr;
  Peer* server = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, ReadTimeouts,
                         testing::Values("mode: connection", "mode: spread",
                                         "mode: multiplex, match: order, reply_timeout: off, queue_timeout: off"));

TEST_P(ReadTimeouts, AServersRepliesDoNotKeepASilentClient) {
  start("client: 10s, server: off");
  for (int count = 0; count < 3; ++count) {
    world->advance(9s);
    client->send("ask\n");
    world->settle();
  }
  for (int count = 0; count < 3; ++count) {
    world->advance(3s);
    server->send("answer\n");
  }
  world->advance(999ms);
  EXPECT_TRUE(is_open());
  world->advance(2ms);
  expect_timeout_of("client");
  EXPECT_EQ(client->end, Peer::End::fin);
}

TEST_P(ReadTimeouts, AClientsRequestsDoNotKeepASilentServer) {
  start("server: 10s");
  for (int count = 0; count < 3; ++count) {
    client->send("ask\n");
    world->advance(9s);
    server->send("answer\n");
    world->settle();
  }
  for (int count = 0; count < 3; ++count) {
    world->advance(3s);
    client->send("ask\n");
  }
  world->advance(999ms);
  EXPECT_TRUE(is_open());
  world->advance(2ms);
  expect_timeout_of("server");
}

TEST_P(ReadTimeouts, BothClocksGoOnThroughAnUpgrade) {
  for (const std::string side : {"client", "server"}) {
    start(side + ": 10s");
    world->advance(6s);
    world->upgrade();
    world->advance(3s);
    EXPECT_TRUE(is_open());
    world->advance(1100ms);
    expect_timeout_of(side);
  }
}

TEST_P(ReadTimeouts, AServerIsNotBlamedForAClientThatDoesNotRead) {
  start("server: 10s");
  client->reads = false;
  for (int count = 0; count < 200; ++count) client->send("ask\n");
  world->settle();
  for (int count = 0; count < 200; ++count) server->send(std::string(32 * kKiB, 'x') + "\n");
  world->advance(25s);
  client->reads = true;
  world->advance(9s);
  EXPECT_TRUE(is_open());
  EXPECT_GT(client->received.size(), 6 * kMiB);
  world->advance(2s);
  expect_timeout_of("server");
}

TEST_P(ReadTimeouts, AClientIsNotBlamedForAServerThatDoesNotRead) {
  start("client: 10s");
  server->reads = false;
  for (int count = 0; count < 200; ++count) client->send(std::string(32 * kKiB, 'x') + "\n");
  world->advance(25s);
  ASSERT_GT(client->unsent(), 0U);
  EXPECT_TRUE(is_open());
}

TEST_P(ReadTimeouts, AClientThatHasFinishedStaysWhileItsRepliesCome) {
  start("client: 10s");
  client->send("1\n2\n3\n4\n");
  client->finish();
  for (int count = 0; count < 3; ++count) {
    world->advance(9s);
    server->send("answer\n");
    world->settle();
  }
  EXPECT_TRUE(is_open());
  world->advance(11s);
  expect_timeout_of("client");
}

TEST(ReadTimeout, APartOfAReplyCountsOnAConnectionOfTheClientsOwn) {
  for (const std::string mode : {"mode: connection", "mode: spread"}) {
    World world(lines_to(kFirst, mode, "", "idle_timeout: {server: 10s}"));
    world.listen(kFirst);
    Peer& client = world.connect();
    client.send("ask\n");
    Peer& server = world.accept(kFirst);
    for (const char* part : {"a", "b", "c\n"}) {
      world.advance(9s);
      server.send(part);
      world.settle();
    }
    EXPECT_EQ(client.received, "abc\n") << mode;
  }
}

TEST(ReadTimeout, AServerThatIsStillDialledOrIsNeverHeardIsNotIdle) {
  for (const std::string mode : {"mode: connection", "mode: spread, match: none"}) {
    World world(lines_to(kFirst, mode, "connect_timeout: 1m", "idle_timeout: {server: 10s}"));
    world.kernel.set_port(kFirst, FakeKernel::Port::silent);
    world.connect().send("line\n");
    world.advance(25s);
    EXPECT_EQ(world.open_connections().size(), 1U) << mode;
  }
}

}  // namespace
}  // namespace culvert::sim
