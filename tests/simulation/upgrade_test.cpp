#include <fmt/core.h>
#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace culvert::sim {
namespace {

class Upgrading : public testing::Test {
 protected:
  static inline const std::string kServer = "127.0.0.1:7001";
  static inline const std::string kMirror = "127.0.0.1:7101";

  static std::string yaml(const std::string& steps, const std::string& upstream_keys) {
    return fmt::format(
        "upstreams: {{u: {{servers: [{0}], {1}}}}}\n"
        "listeners:\n"
        "  main: {{listen: 127.0.0.1:9000, pipeline: [{2}]}}\n"
        "  secure: {{listen: 127.0.0.1:9443, tls: {{cert: {3}, key: {3}}}, pipeline: [{2}]}}",
        kServer, upstream_keys, steps, certificate_file());
  }

  void start(const std::string& steps, const std::string& upstream_keys = "") {
    world.emplace(yaml(steps, upstream_keys));
  }

  Peer& connect_with_tls() {
    Peer& client = world->connect("secure");
    client.secure(TlsLayer::Role::client, TlsVersion::v1_3);
    world->settle();
    return client;
  }

  std::string received_by_server() {
    std::string all;
    while (Peer* peer = world->try_accept(kServer)) {
      peer->pump();
      all += peer->received;
    }
    return all;
  }

  std::optional<World> world;
};

TEST_F(Upgrading, ATlsClientReachesAServerThatComesUpAfterwards) {
  start("decode: line, forward: {to: u, mode: spread}", "health: true");
  Peer& client = connect_with_tls();
  world->upgrade();
  world->listen(kServer);
  client.send("message\n");
  world->advance(1min);
  EXPECT_EQ(received_by_server(), "message\n");
}

TEST_F(Upgrading, ATlsClientIsServedThoughTheFirstHealthCheckWasUnderWay) {
  start("decode: line, forward: {to: u, mode: spread}", "health: true");
  world->kernel.set_port(kServer, FakeKernel::Port::silent);
  Peer& client = connect_with_tls();
  world->upgrade();
  world->run_turns();
  world->listen(kServer);
  client.send("message\n");
  world->advance(1min);
  EXPECT_EQ(received_by_server(), "message\n");
}

TEST_F(Upgrading, SendersGoOnWhileTheyWaitToMove) {
  start("decode: line, forward: {to: u, mode: multiplex, match: none}");
  world->listen(kServer);
  std::vector<Peer*> clients(200);
  for (Peer*& client : clients) client = &world->connect();
  clients[0]->send("first\n");
  Peer& server = world->accept(kServer);
  world->advance(100ms);
  ASSERT_EQ(server.take(), "first\n");
  world->begin_upgrade(1);
  world->move_batch();
  for (Peer* client : clients) client->send("x\n");
  world->settle();
  world->move_batch();
  world->settle();
  EXPECT_TRUE(world->is_upgrading());
  EXPECT_EQ(server.received.size(), 2 * clients.size());
}

TEST_F(Upgrading, AClientThatWaitsForALinkThatHasMovedGoesNext) {
  start("decode: line, forward: {to: u, mode: multiplex, match: order}");
  world->listen(kServer);
  std::vector<Peer*> clients(200);
  for (Peer*& client : clients) client = &world->connect();
  clients[0]->send("first\n");
  Peer& server = world->accept(kServer);
  server.send(server.take());
  world->settle();
  world->begin_upgrade(1);
  world->move_batch();
  world->settle();
  clients.back()->send("last\n");
  world->settle();
  world->move_batch();
  world->settle();
  EXPECT_EQ(server.received, "last\n");
}

TEST_F(Upgrading, TakesASenderThatHasResetWhileItsMessagesWaitForAServer) {
  start("decode: line, forward: {to: u, mode: multiplex, match: none}");
  Peer& client = world->connect();
  client.send("1\n");
  world->settle();
  client.close(true);
  world->settle();
  world->begin_upgrade(1);
  for (int count = 0; count < 10 && world->is_upgrading(); ++count) world->move_batch();
  ASSERT_FALSE(world->is_upgrading());
  world->listen(kServer);
  world->advance(10s);
  EXPECT_EQ(received_by_server(), "1\n");
}

TEST_F(Upgrading, AMirrorGetsTheLastCopiesOfAClientThatHasLeft) {
  start("decode: line, mirror: {to: " + kMirror + "}, echo");
  world->kernel.queue_size = 4;
  world->listen(kMirror);
  Peer& client = world->connect();
  client.send("1\n");
  Peer& mirror = world->accept(kMirror);
  mirror.reads = false;
  client.send("2\n3\n4\n");
  client.finish();
  world->settle();
  world->upgrade();
  world->advance(100ms);
  mirror.reads = true;
  world->settle();
  EXPECT_EQ(mirror.received, "1\n2\n3\n4\n");
  EXPECT_EQ(mirror.end, Peer::End::fin);
}

}  // namespace
}  // namespace culvert::sim
