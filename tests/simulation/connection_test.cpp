#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace culvert::sim {
namespace {

using End = Peer::End;
const std::string kServer = "127.0.0.1:7001";

std::string listener(const std::string& keys) { return "listeners: {main: {listen: 127.0.0.1:9000, " + keys + "}}"; }

class Relay : public testing::Test {
 protected:
  void start(const std::string& keys = "", const std::string& stages = "") {
    world.emplace(listener(keys + "pipeline: [" + stages + "forward: {to: " + kServer + "}]"));
    world->listen(kServer);
    client = &world->connect();
    server = &world->accept(kServer);
  }
  CloseReason reason() { return world->last_closed().ending->reason; }

  std::optional<World> world;
  Peer* client = nullptr;
  Peer* server = nullptr;
};

TEST_F(Relay, EachDirectionEndsByItself) {
  start();
  client->send("request");
  client->finish();
  world->advance(1h);
  EXPECT_EQ(server->received, "request");
  EXPECT_EQ(server->end, End::fin);
  EXPECT_EQ(client->end, End::open);

  server->send("reply");
  server->finish();
  EXPECT_EQ(reason(), CloseReason::closed);
  EXPECT_EQ(client->received, "reply");
  EXPECT_EQ(client->end, End::fin);
  EXPECT_EQ(world->last_closed().ending->closed_by, Party::client);
}

TEST_F(Relay, WhatCameBeforeAResetIsDeliveredBeforeIt) {
  start();
  server->send("half a rep");
  server->pump();
  world->kernel.carry();
  server->close(true);
  world->advance(1s);
  EXPECT_EQ(client->received, "half a rep");
  EXPECT_EQ(client->end, End::reset);
  EXPECT_EQ(reason(), CloseReason::reset);
}

TEST_F(Relay, AnIdleConnectionHoldsNothingAndAsksForNoTurn) {
  start();
  client->send(std::string(4 * kMiB, 'x'));
  world->advance(1min);
  EXPECT_EQ(server->received.size(), 4 * kMiB);
  EXPECT_GT(world->kernel.spliced, 2 * kMiB);
  EXPECT_EQ(world->open_connections().at(0).buffered, 0U);
  EXPECT_EQ(world->next_turn(), kNever);
}

TEST_F(Relay, AReaderThatStopsStopsTheWriter) {
  start("", "decode: line, ");
  server->reads = false;
  for (int line = 0; line < 8192; ++line) client->send(std::string(1023, 'x') + "\n");
  world->advance(1min);
  EXPECT_GT(client->unsent(), 6 * kMiB);
  EXPECT_LE(world->open_connections().at(0).buffered, 512 * kKiB);

  server->reads = true;
  world->settle();
  EXPECT_EQ(server->received.size(), 8 * kMiB);
}

TEST_F(Relay, OneClockServesBothDirections) {
  start("idle_timeout: 1s, ");
  for (Peer* speaker : {server, client}) {
    for (int count = 0; count < 10; ++count) {
      speaker->send(".");
      world->advance(900ms);
    }
  }
  EXPECT_EQ(client->end, End::open);
  world->advance(101ms);
  EXPECT_EQ(client->end, End::fin);
  EXPECT_EQ(reason(), CloseReason::idle_timeout);
}

TEST_F(Relay, TrickledBytesDoNotExtendTheFrameTimeout) {
  start("frame_timeout: 1s, ", "decode: line, ");
  client->send("whole\n");
  world->advance(1min);
  for (int count = 0; count < 9; ++count) {
    client->send("x");
    world->advance(100ms);
  }
  EXPECT_EQ(server->end, End::open);
  world->advance(2s);
  EXPECT_EQ(server->received, "whole\n");
  EXPECT_EQ(reason(), CloseReason::frame_timeout);
}

TEST_F(Relay, RepliesToEarlierFramesReturnAfterABadOne) {
  start("", "decode: {line: {max_length: 8}}, ");
  client->send("good\nfar too long\ngood\n");
  world->advance(500ms);
  EXPECT_EQ(server->received, "good\n");
  server->send("answer\n");
  world->advance(1s);
  EXPECT_EQ(client->received, "answer\n");
  EXPECT_EQ(client->end, End::fin);
  EXPECT_EQ(reason(), CloseReason::bad_frame);
}

TEST_F(Relay, ALastLineIsAMessageOnlyAtACleanEnd) {
  start("", "decode: line, ");
  client->send("one\ntwo");
  world->settle();
  client->close(true);
  world->advance(1s);
  EXPECT_EQ(server->received, "one\n");
  EXPECT_EQ(server->end, End::reset);
}

TEST_F(Relay, ARateLimitDelaysAndDropsNothing) {
  start("", "decode: line, rate_limit: {messages: 10}, ");
  for (int count = 0; count < 100; ++count) client->send("\n");
  client->finish();
  world->advance(5s);
  EXPECT_NEAR(static_cast<double>(server->received.size()), 55, 10);
  world->advance(6s);
  EXPECT_EQ(server->received.size(), 100U);
  EXPECT_EQ(server->end, End::fin);
}

TEST_F(Relay, APauseOfOurOwnIsNotIdleness) {
  start("idle_timeout: 1s, ", "decode: line, rate_limit: {bytes: 1000}, ");
  for (int count = 0; count < 3; ++count) client->send(std::string(4999, 'x') + "\n");
  world->advance(20s);
  EXPECT_EQ(server->received.size(), 15000U);
}

TEST_F(Relay, AResetThatSpliceSwallowsIsStillAReset) {
  start();
  client->send(std::string(kMiB, 'x'));
  world->settle();
  client->send(std::string(64 * kKiB, 'x'));
  client->pump();
  world->kernel.carry();
  server->close(true);
  world->kernel.after_next_poll = [this] { world->kernel.carry(); };
  world->advance(1s);
  EXPECT_EQ(client->end, End::reset);
}

TEST_F(Relay, KeepAlivesWhoseEchoesAreNotReadDoNotPileUp) {
  start("", "decode: {length_field: {length_bytes: 2, zero: echo}}, ");
  client->reads = false;
  client->send(std::string(8 * kMiB, 0));
  world->advance(1s);
  EXPECT_GT(client->unsent(), 4 * kMiB);
  client->reads = true;
  world->settle();
  EXPECT_EQ(client->received.size(), 8 * kMiB);
  EXPECT_EQ(server->received, "");
}

TEST(MemoryLimit, ShedsTheLargestHolderOfAnyWorkerAndNoOther) {
  World world("memory_limit: 64KiB\n" + listener("pipeline: [decode: line, echo]"), 2);
  std::vector<Peer*> clients;
  for (const size_t size : {3, 3, 7, 7, 15, 30}) {
    clients.push_back(&world.connect());
    clients.back()->send(std::string(size * kKiB, 'x'));
    world.settle();
  }
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::memory_limit);
  EXPECT_EQ(clients.back()->end, End::reset);

  clients.pop_back();
  for (Peer* client : clients) client->send("\n");
  world.settle();
  for (const Peer* client : clients) EXPECT_TRUE(client->received.ends_with("x\n"));
  EXPECT_EQ(world.buffered(), 0);
}

TEST(Dialling, TriesTheNextServerAfterARefusalAndAfterSilence) {
  World world("upstreams: {u: {servers: [127.0.0.1:1, 127.0.0.1:2, 127.0.0.1:3], connect_timeout: 1s}}\n" +
              listener("pipeline: [forward: {to: u}]"));
  world.kernel.set_port("127.0.0.1:2", FakeKernel::Port::silent);
  world.listen("127.0.0.1:3");
  Peer& client = world.connect();
  client.send("early");
  client.finish();
  world.advance(999ms);
  EXPECT_EQ(world.try_accept("127.0.0.1:3"), nullptr);
  world.advance(1ms);
  EXPECT_EQ(world.accept("127.0.0.1:3").received, "early");
}

TEST(Dialling, GoesOnThroughADrain) {
  World world("upstreams: {u: {servers: [127.0.0.1:1], connect_delay: 1s}}\n" +
              listener("pipeline: [forward: {to: u}]"));
  world.listen("127.0.0.1:1");
  world.connect().send("request");
  const Peer& server = world.accept("127.0.0.1:1");
  world.set_drain("u", "127.0.0.1:1", Drain::gently);
  world.advance(2s);
  EXPECT_EQ(server.received, "request");
}

TEST(Dialling, TriesTheNextServerWhenItsOwnGoesDownUnderOnDownClose) {
  World world(
      "upstreams: {u: {servers: [127.0.0.1:1, {address: 127.0.0.1:2, backup: true}], on_down: close, "
      "connect_timeout: 1h, health: {fall: 1}}}\n" +
      listener("pipeline: [forward: {to: u}]"));
  world.listen("127.0.0.1:1");
  world.listen("127.0.0.1:2");
  world.advance(1s);
  world.kernel.set_port("127.0.0.1:1", FakeKernel::Port::silent);
  const Peer& client = world.connect();
  world.advance(5s);
  EXPECT_EQ(client.end, End::open);
  EXPECT_EQ(world.open_connections().at(0).server, "127.0.0.1:2");
}

TEST(Dialling, ResetsTheClientWhenNoServerConnects) {
  World world(listener("pipeline: [forward: {to: 127.0.0.1:1}]"));
  const Peer& client = world.connect();
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::connect_failed);
  EXPECT_EQ(client.end, End::reset);
}

TEST(ClientHandshake, HasOneDeadlineThatTrickledBytesDoNotExtend) {
  World world(listener("handshake_timeout: 1s, proxy_protocol: {trusted: [127.0.0.1]}, pipeline: [echo]"));
  Peer& client = world.connect();
  for (const char byte : std::string("PROXY TCP4")) {
    EXPECT_EQ(client.end, End::open);
    client.send({&byte, 1});
    world.advance(100ms);
  }
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::handshake_timeout);
}

// The same conversation in every mode, left alone or moved to a new engine after each of its turns.
class Moving : public testing::TestWithParam<const char*> {
 protected:
  static std::pair<std::string, std::string> converse(bool moves) {
    World world(listener(std::string("proxy_protocol: {trusted: [127.0.0.1]}, pipeline: [") + GetParam() + "]"), 2);
    world.kernel.queue_size = 5;
    world.listen(kServer);
    Peer& client = world.connect();
    client.send("PROXY UNKNOWN\r\n{\"id\": 1} {\"a\": \"}\\\"\"}\n[[1], [2]]\n{\"last\": true}\n");
    client.finish();
    Peer* server = nullptr;
    std::string requests;
    for (int turn = 0; turn < 400; ++turn) {
      if (!server) server = world.try_accept(kServer);
      if (server) {
        requests += server->received;
        server->send(server->take());
        if (server->end == End::fin) server->finish();
      }
      for (Peer& peer : world.peers) peer.pump();
      world.kernel.carry();
      world.run_turns();
      if (moves && !world.is_upgrading()) world.begin_upgrade(2);
      for (int batch = 0; batch < 4 && world.is_upgrading(); ++batch) world.move_batch();
    }
    EXPECT_EQ(client.end, End::fin);
    return {requests, client.received};
  }
};

TEST_P(Moving, ChangesNothingThatThePeersSee) {
  const auto undisturbed = converse(false);
  EXPECT_NE(undisturbed.second.find("last"), std::string::npos);
  EXPECT_EQ(converse(true), undisturbed);
}

INSTANTIATE_TEST_SUITE_P(Modes, Moving,
                         testing::Values("forward: {to: 127.0.0.1:7001}", "decode: json, echo",
                                         "decode: json, forward: {to: 127.0.0.1:7001}, encode: protobuf",
                                         "decode: json, forward: {to: 127.0.0.1:7001, mode: spread}",
                                         "decode: json, forward: {to: 127.0.0.1:7001, mode: multiplex, match: order, "
                                         "connections: 1}"));

}  // namespace
}  // namespace culvert::sim
