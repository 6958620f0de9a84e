#include <fmt/core.h>
#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace culvert::sim {
namespace {

class RelayingTls : public testing::Test {
 protected:
  static inline const std::string kServer = "127.0.0.1:7001";

  void start(const std::string& steps, TlsVersion server_tls = TlsVersion::none) {
    const std::string tls = server_tls == TlsVersion::none ? "" : fmt::format(", tls: {{ca: {}}}", certificate_file());
    world.emplace(fmt::format(
        "upstreams: {{u: {{servers: [{0}]{1}}}}}\n"
        "listeners:\n"
        "  main: {{listen: 127.0.0.1:9000, pipeline: [{2}]}}\n"
        "  secure: {{listen: 127.0.0.1:9443, tls: {{cert: {3}, key: {3}}}, keepalive: 10s, pipeline: [{2}]}}",
        kServer, tls, steps, certificate_file()));
    world->listen(kServer, server_tls);
  }

  Peer& connect_securely() {
    Peer& client = world->connect("secure");
    client.secure(TlsLayer::Role::client, TlsVersion::v1_3);
    world->settle();
    return client;
  }

  // A TLS client and its own server, after an upgrade.
  std::pair<Peer&, Peer&> upgraded_pair() {
    start("forward: {to: u}");
    world->kernel.queue_size = 4 * kKiB;
    Peer& client = connect_securely();
    Peer& server = world->accept(kServer);
    world->upgrade();
    return {client, server};
  }

  std::optional<World> world;
};

TEST_F(RelayingTls, OnlyTheProcessThatHasTheSessionStays) {
  auto [client, server] = upgraded_pair();
  for (int count = 0; count < 25; ++count) world->upgrade();
  client.send("ping");
  server.send("pong");
  world->settle();
  EXPECT_EQ(server.received, "ping");
  EXPECT_EQ(client.received, "pong");
  EXPECT_EQ(world->engine_count(), 2U);

  client.finish();
  server.finish();
  world->advance(1s);
  EXPECT_EQ(client.end, Peer::End::fin);
  EXPECT_EQ(server.end, Peer::End::fin);
  EXPECT_EQ(world->engine_count(), 1U);
}

TEST_F(RelayingTls, AFinWithNoCloseNotifyIsLoggedAsTruncated) {
  auto [client, server] = upgraded_pair();
  client.omits_close_notify = true;
  client.finish();
  server.finish();
  EXPECT_EQ(world->last_closed().ending->reason, CloseReason::truncated);
}

TEST_F(RelayingTls, AServersResetReachesTheClientAfterItsBytes) {
  auto [client, server] = upgraded_pair();
  server.send("last");
  world->settle();
  server.close(true);
  world->advance(1s);
  EXPECT_EQ(client.received, "last");
  EXPECT_EQ(client.end, Peer::End::reset);
}

TEST_F(RelayingTls, AClientsResetIsSeenBehindBytesThatTheServerDoesNotTake) {
  auto [client, server] = upgraded_pair();
  server.reads = false;
  client.send(std::string(256 * kKiB, 'x'));
  world->advance(1min);
  client.close(true);
  world->advance(5s);
  EXPECT_EQ(world->last_closed().ending->reason, CloseReason::reset);
  EXPECT_EQ(world->engine_count(), 1U);
}

TEST_F(RelayingTls, AClientThatVanishesUnderAReplyIsLeft) {
  auto [client, server] = upgraded_pair();
  world->advance(1min);
  client.vanish();
  server.send("reply");
  world->advance(45s);
  EXPECT_EQ(world->last_closed().ending->reason, CloseReason::dead_peer);
}

TEST_F(RelayingTls, ASlowClientGetsAllThatCameBeforeTheClose) {
  auto [client, server] = upgraded_pair();
  const std::string reply(64 * kKiB, 'r');
  client.finish();
  client.reads = false;
  server.send(reply);
  server.finish();
  world->advance(10s);
  client.reads = true;
  world->advance(1s);
  EXPECT_EQ(client.received, reply);
  EXPECT_EQ(client.end, Peer::End::fin);
}

TEST_F(RelayingTls, AHandshakeThatIsUnderWayMovesToo) {
  start("echo");
  Peer& client = world->connect("secure");
  client.secure(TlsLayer::Role::client, TlsVersion::v1_3);
  client.reads = false;
  world->settle();
  ASSERT_TRUE(client.is_handshaking());
  const TimePoint before = world->now;
  world->upgrade();
  EXPECT_LT(world->now - before, 100ms);
  client.reads = true;
  client.send("ping");
  world->settle();
  EXPECT_EQ(client.received, "ping");
}

TEST_F(RelayingTls, ASharedLinkMovesWithItsRequestAndIsThenDialledAgain) {
  start("decode: line, forward: {to: u, mode: multiplex, match: order, connections: 1}", TlsVersion::v1_3);
  Peer& client = world->connect();
  client.send("1\n");
  Peer& first = world->accept(kServer);
  ASSERT_EQ(first.take(), "1\n");
  world->upgrade();
  first.send("one\n");
  world->settle();
  EXPECT_EQ(client.take(), "one\n");
  EXPECT_EQ(first.end, Peer::End::fin);

  first.finish();
  client.send("2\n");
  world->advance(100ms);
  EXPECT_EQ(world->accept(kServer).take(), "2\n");
  EXPECT_EQ(world->engine_count(), 1U);
  EXPECT_EQ(world->kernel.most_open_to(kServer), 1U);
}

TEST_F(RelayingTls, ConnectionsThatFindNoDescriptorsStayAndHoldUpNobody) {
  start("echo");
  Peer& moved = connect_securely();
  Peer& staying = connect_securely();
  Peer& shaking = world->connect("secure");
  shaking.secure(TlsLayer::Role::client, TlsVersion::v1_3);
  shaking.reads = false;
  Peer& plain = world->connect();
  world->settle();
  world->kernel.spare_pairs = 1;
  const TimePoint before = world->now;
  world->upgrade();
  EXPECT_LT(world->now - before, 100ms);
  shaking.reads = true;
  for (Peer* client : {&moved, &staying, &shaking, &plain}) {
    client->send("ping");
    world->settle();
    EXPECT_EQ(client->received, "ping");
  }
}

TEST_F(RelayingTls, AClientThatHasSaidNothingLeavesNoProcessBehind) {
  start("echo");
  Peer& client = world->connect("secure");
  world->settle();
  world->upgrade();
  world->settle();
  EXPECT_EQ(world->engine_count(), 1U);
  client.secure(TlsLayer::Role::client, TlsVersion::v1_3);
  client.send("ping");
  world->settle();
  EXPECT_EQ(client.received, "ping");
}

TEST_F(RelayingTls, AServerThatNeverAnswersTheCloseNotifyHasItsLastMessagesCountedAsLost) {
  start("decode: line, forward: {to: u, mode: spread, match: none}", TlsVersion::v1_3);
  Peer& client = world->connect();
  client.send("1\n");
  Peer& server = world->accept(kServer);
  world->advance(1s);
  server.vanish();
  world->upgrade();
  world->advance(3min);
  EXPECT_EQ(world->lost("u"), 1U);
}

TEST_F(RelayingTls, AYoungServerConnectionStillGetsKeepAlive) {
  start("forward: {to: u}", TlsVersion::v1_3);
  Peer& client = world->connect();
  Peer& server = world->accept(kServer);
  world->upgrade();
  client.send("ping");
  world->advance(100ms);
  server.vanish();
  world->advance(2min);
  EXPECT_EQ(world->last_closed().ending->reason, CloseReason::dead_peer);
}

}  // namespace
}  // namespace culvert::sim
