// What becomes of messages when servers fail, and when time runs out.

#include <gmock/gmock.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

// The first server has got one message, and a backup stands by.
class OneWayLink : public testing::TestWithParam<const char*> {
 protected:
  void start(const std::string& options = "") {
    world.emplace(lines_to(kFirstAndBackup, fmt::format("mode: {}, match: none, {}", GetParam(), options)));
    world->kernel.queue_size = 8;
    world->listen(kFirst);
    world->listen(kSecond);
    client = &world->connect();
    client->send("1\n");
    server = &accept_one_way(*world, kFirst);
    world->kernel.set_port(kFirst, FakeKernel::Port::refusing);
  }

  std::string gather_from_backup(Duration wait = 1s) {
    world->advance(wait);
    Peer& backup = world->accept(kSecond);
    world->advance(1s);
    return backup.received;
  }

  std::optional<World> world;
  Peer* client = nullptr;
  Peer* server = nullptr;
};

TEST_P(OneWayLink, WhatCrossesAServersCloseGoesToAnother) {
  start();
  client->send("2\n3\n");
  client->pump();
  world->kernel.carry();
  server->close();
  EXPECT_EQ(gather_from_backup(), "2\n3\n");
  EXPECT_EQ(world->lost("u"), 0U);
}

TEST_P(OneWayLink, AKilledServerLosesOnlyWhatWasTransmitted) {
  start();
  server->reads = false;
  client->send("2\n3\n4\n5\n6\n7\n");
  world->advance(1s);
  server->close();
  EXPECT_EQ(gather_from_backup(), "6\n7\n");
  EXPECT_THAT(lost_to(*world, LossReason::server_reset), testing::AllOf(testing::Ge(4U), testing::Le(5U)));
}

TEST_P(OneWayLink, RetrySendsWhatWouldBeLost) {
  start("retry: true");
  server->reads = false;
  client->send("2\n3\n4\n5\n6\n7\n");
  world->advance(1s);
  server->close();
  EXPECT_EQ(gather_from_backup(), "1\n2\n3\n4\n5\n6\n7\n") << "the first was read, but only just";
  EXPECT_EQ(world->lost("u"), 0U);
  EXPECT_EQ(world->counters("u").retried, 5U);
}

TEST_P(OneWayLink, AVanishedServerIsLeftWithDataInFlight) {
  start();
  server->vanish();
  client->send("2\n3\n4\n5\n");
  world->advance(89s);
  EXPECT_EQ(world->lost("u"), 0U);
  EXPECT_EQ(gather_from_backup(3s), "4\n5\n");
  EXPECT_EQ(lost_to(*world, LossReason::dead_peer), 3U);
}

TEST_P(OneWayLink, AServerThatLivesButDoesNotReadIsNeverLeft) {
  start();
  server->reads = false;
  client->send(std::string(100, '\n'));
  world->advance(10min);
  server->reads = true;
  world->settle();
  EXPECT_EQ(server->received.size(), 102U);
  EXPECT_EQ(server->end, Peer::End::open);
}

INSTANTIATE_TEST_SUITE_P(Modes, OneWayLink, testing::Values("spread", "multiplex"));

TEST(Requests, OneThatCrossesAServersCloseGoesToAnother) {
  World world(lines_to(kFirst, "mode: multiplex, match: order"));
  world.listen(kFirst);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& first = world.accept(kFirst);
  first.send("one\n");
  world.settle();
  client.send("2\n");
  client.pump();
  world.kernel.carry();
  first.close();
  world.advance(1s);
  Peer& second = world.accept(kFirst);
  EXPECT_EQ(second.received, "2\n");
  second.send("two\n");
  world.settle();
  EXPECT_EQ(client.received, "one\ntwo\n");
}

// With our own FIN sent, the kernel reports the server's FIN and the reset after it as it would a reset alone.
TEST(Requests, ALastOneThatCrossesAServersCloseGoesToAnother) {
  World world(lines_to(kFirstAndBackup, "mode: spread"));
  world.listen(kFirst);
  world.listen(kSecond);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& first = world.accept(kFirst);
  world.kernel.set_port(kFirst, FakeKernel::Port::refusing);
  client.send("2\n");
  client.finish();
  client.pump();
  world.kernel.carry();
  world.run_turns();
  first.close();
  while (world.kernel.carry()) continue;
  world.advance(1s);
  EXPECT_EQ(world.accept(kSecond).received, "2\n");
  EXPECT_EQ(world.lost("u"), 0U);
}

TEST(Requests, NoneIsLostWhenOurCloseNotifyCrossesAServersLastReplyAndClose) {
  World world(lines_to(kFirst, "mode: spread", "tls: {ca: " + certificate_file() + "}"));
  world.listen(kFirst, TlsVersion::v1_3);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& server = world.accept(kFirst);
  world.advance(1s);
  client.finish();
  client.pump();
  world.kernel.carry();
  world.run_turns();
  server.send("one\n");
  server.pump();
  server.close();
  while (world.kernel.carry()) continue;
  world.advance(1s);
  EXPECT_EQ(client.received, "one\n");
  EXPECT_EQ(world.lost("u"), 0U);
}

TEST(Requests, AServerMayGoOnReplyingToAClientThatHasReset) {
  World world(lines_to(kFirst, "mode: spread"));
  world.listen(kFirst);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& server = world.accept(kFirst);
  server.reads = false;
  client.send("2\n");
  world.settle();
  client.close(true);
  for (const char* reply : {"one", "\n"}) {
    world.advance(500ms);
    server.send(reply);
  }
  world.settle();
  server.reads = true;
  server.finish();
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::reset);
  EXPECT_EQ(server.received, "1\n2\n");
}

TEST(Requests, ThoseThatAServerMayNotReadAreLostWhenAStopLeavesItsRepliesUnread) {
  World world(lines_to(kFirst, "mode: spread"));
  world.kernel.queue_size = 64;
  world.listen(kFirst);
  Peer& client = world.connect();
  client.reads = false;
  client.send("1\n");
  world.accept(kFirst).send(std::string(1000, '\n'));
  world.begin_stop(1s);
  world.advance(1s);
  EXPECT_EQ(lost_to(world, LossReason::shutdown), 1U);
}

class TlsLink : public testing::TestWithParam<int> {
 protected:
  TlsLink() {
    world.kernel.queue_size = 512;
    world.listen(kFirst, TlsVersion::v1_3);
    client.send("1\n");
    server = &world.accept(kFirst);
    world.advance(1s);
  }

  World world{lines_to(kFirst, "mode: spread, match: none", "tls: {ca: " + certificate_file() + "}")};
  Peer& client = world.connect();
  Peer* server;
};

// The messages gather while the server does not read, and so leave in records of many windows.
TEST_P(TlsLink, AResetLosesAllOfARecordThatTheServerHasReadInPart) {
  constexpr size_t kMessages = 20'000;
  server->reads = false;
  client.send(std::string(kMessages, '\n'));
  world.settle();
  for (int reads = 0; reads < GetParam(); ++reads) {
    server->reads = true;
    server->pump();
    server->reads = false;
    world.advance(1s);
  }
  server->close(true);
  world.advance(1s);
  client.send("\n");  // so that there is a next connection
  const Peer& next = world.accept(kFirst);
  world.advance(5s);
  EXPECT_GE(server->received.size() + next.received.size() + world.lost("u"), kMessages + 3);
}

INSTANTIATE_TEST_SUITE_P(Reads, TlsLink, testing::Range(32, 37));

using TlsStop = TlsLink;

TEST_F(TlsStop, WaitsForTheServerToAnswerItsCloseNotify) {
  client.finish();
  world.begin_stop(8s);
  world.advance(1s);
  EXPECT_TRUE(world.is_stopping());
  server->finish();
  world.settle();
  EXPECT_FALSE(world.is_stopping());
}

class CutReply : public testing::TestWithParam<const char*> {};

TEST_P(CutReply, GainsNoEnding) {
  World world(lines_to(kFirst, GetParam(), "", "reply_pipeline: [decode: line, encode: {line: {ending: crlf}}]"));
  world.listen(kFirst);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& server = world.accept(kFirst);
  server.send("half a rep");
  server.finish();
  world.advance(10s);
  EXPECT_THAT(client.received, testing::Not(testing::EndsWith("\n")));
}

INSTANTIATE_TEST_SUITE_P(Modes, CutReply,
                         testing::Values("mode: connection", "mode: spread", "mode: multiplex, match: order"));

// Whether the server vanishes or the client, and whether the other one goes on sending.
class VanishedPeer : public testing::TestWithParam<std::tuple<bool, bool>> {};

TEST_P(VanishedPeer, EndsADedicatedConnectionAfterKeepaliveAndHalfAMinute) {
  const auto [is_server, has_data_in_flight] = GetParam();
  World world(lines_to(kFirst, "", "", "keepalive: 10s"));
  world.listen(kFirst);
  Peer& client = world.connect();
  Peer& server = world.accept(kFirst);
  world.advance(1s);
  Peer& survivor = is_server ? client : server;
  (is_server ? server : client).vanish();
  if (has_data_in_flight) survivor.send("anyone?\n");
  world.advance(39s);
  EXPECT_EQ(survivor.end, Peer::End::open);
  world.advance(6s);
  EXPECT_EQ(survivor.end, Peer::End::reset);
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::dead_peer);
}

INSTANTIATE_TEST_SUITE_P(Sides, VanishedPeer, testing::Combine(testing::Bool(), testing::Bool()));

TEST(QueueTimeout, ClosesAClientWhoseRequestNoServerTakes) {
  World world(lines_to(kFirst, "mode: multiplex, match: order, reply_timeout: 1s"));
  Peer& client = world.connect();
  client.send("1\n");
  world.advance(29s);
  EXPECT_EQ(client.end, Peer::End::open);
  world.advance(3s);
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::queue_timeout);
  EXPECT_EQ(lost_to(world, LossReason::queue_timeout), 1U);
}

TEST(QueueTimeout, DiscardsAndCountsOneWayMessagesAndKeepsTheirSender) {
  World world(lines_to(kFirst, "mode: spread, match: none, queue_timeout: 1s"));
  Peer& client = world.connect();
  client.send("1\n2\n");
  world.advance(10s);
  EXPECT_EQ(lost_to(world, LossReason::queue_timeout), 2U);
  world.listen(kFirst);
  world.advance(10s);
  client.send("3\n");
  EXPECT_EQ(accept_one_way(world, kFirst).received, "3\n");
}

TEST(QueueTimeout, TheWaitForAServerIsNoPartOfTheReplyTimeout) {
  World world(lines_to(kFirst, "mode: multiplex, match: order, reply_timeout: 1s"));
  world.kernel.set_port(kFirst, FakeKernel::Port::silent);
  Peer& client = world.connect();
  client.send("1\n");
  world.advance(3s);
  world.listen(kFirst);
  Peer& server = world.accept(kFirst);
  world.advance(900ms);
  server.send("one\n");
  world.settle();
  EXPECT_EQ(client.received, "one\n");
}

TEST(PausedReplies, DoNotHideThatAServerClosedBeforeItsReset) {
  World world(
      lines_to(kFirstAndBackup, "mode: spread", "", "reply_pipeline: [decode: line, rate_limit: {messages: 1}]"));
  world.listen(kFirst);
  world.listen(kSecond);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& server = world.accept(kFirst);
  server.send("a\nb\nc\nd\n");
  world.settle();
  world.kernel.set_port(kFirst, FakeKernel::Port::refusing);
  client.send("2\n");
  client.finish();
  client.pump();
  world.kernel.carry();
  world.run_turns();
  server.close();
  world.advance(10s);
  EXPECT_EQ(gather(world, kSecond), "2\n");
  EXPECT_EQ(world.lost("u"), 0U);
  EXPECT_EQ(client.received, "a\nb\nc\nd\n");
}

class PausedClient : public testing::TestWithParam<const char*> {};

TEST_P(PausedClient, IsNotIdle) {
  World world(lines_to(kFirst, GetParam(), "", "idle_timeout: 1s"));
  Peer& client = world.connect();
  client.send("1\n");
  world.advance(100ms);
  client.send("2\n");
  world.advance(20s);
  EXPECT_EQ(client.end, Peer::End::open);
  world.listen(kFirst);
  world.advance(10s);
  EXPECT_EQ(gather(world, kFirst), "1\n2\n");
}

INSTANTIATE_TEST_SUITE_P(Modes, PausedClient,
                         testing::Values("mode: spread", "mode: spread, match: none", "mode: multiplex, match: none",
                                         "mode: multiplex, match: order"));

class Stopping : public testing::Test {
 protected:
  Stopping() {
    world.kernel.queue_size = 64;
    world.listen(kFirst);
    client.send("1\n");
    server = &accept_one_way(world, kFirst);
  }

  World world{lines_to(kFirst, "mode: spread, match: none")};
  Peer& client = world.connect();
  Peer* server;
};

TEST_F(Stopping, SendsAOneWaySenderAFinAndDeliversWhatItStillSends) {
  world.begin_stop(8s);
  world.settle();
  EXPECT_EQ(client.end, Peer::End::fin);
  client.send("2\n");
  client.finish();
  world.advance(1s);
  EXPECT_FALSE(world.is_stopping());
  EXPECT_EQ(server->received, "1\n2\n");
  EXPECT_EQ(server->end, Peer::End::fin);
  EXPECT_EQ(world.lost("u"), 0U);
}

TEST_F(Stopping, ReadsForHalfOfItsTimeAndMakesNoMessageOfHalfALine) {
  world.begin_stop(8s);
  world.advance(3900ms);
  client.send("2\nhal");
  world.advance(200ms);
  client.send("f\n");
  world.advance(4s);
  EXPECT_EQ(server->received, "1\n2\n");
  EXPECT_EQ(world.overdue_stops(), 0U);
}

TEST_F(Stopping, SendsOnWhatAServerThatDiesMeanwhileNeverGot) {
  server->vanish();
  client.send(std::string(60, '\n'));
  client.finish();
  world.settle();
  world.begin_stop(2min);
  world.advance(100s);
  EXPECT_EQ(gather(world, kFirst).size(), 60U - 32);
}

TEST_F(Stopping, CountsWhatAServerHasNotTakenByTheDeadline) {
  server->reads = false;
  client.send(std::string(200, '\n'));
  world.settle();
  world.begin_stop(8s);
  world.advance(8s);
  EXPECT_EQ(lost_to(world, LossReason::shutdown), 200U - 64);
}

}  // namespace
}  // namespace culvert::sim
