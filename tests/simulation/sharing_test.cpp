#include <gmock/gmock.h>

#include <algorithm>

#include "core/stream/frame_queue.h"
#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

TEST(Spreading, DealsABatchWithOneWriteForEachServer) {
  World world(lines_to(kFirst + ", " + kSecond, "mode: spread"));
  world.listen(kFirst);
  world.listen(kSecond);
  Peer& client = world.connect();
  client.send("a\nb\nc\nd\n");
  EXPECT_EQ(world.accept(kFirst).received, "a\nc\n");
  EXPECT_EQ(world.accept(kSecond).received, "b\nd\n");
  EXPECT_EQ(world.kernel.write_calls, 2U);
}

TEST(Spreading, WaitsWhileEveryServerIsDown) {
  World world(lines_to(kFirst, "mode: spread"));
  Peer& client = world.connect();
  client.send("kept\n");
  world.advance(1min);
  world.listen(kFirst);
  world.advance(1s);
  EXPECT_EQ(world.accept(kFirst).received, "kept\n");
  EXPECT_EQ(client.end, Peer::End::open);
}

TEST(Spreading, FramesWithAndWithoutAKeyShareAQueue) {
  FrameQueue queue;
  queue.push("a");
  queue.push("b", FrameTag::of_key(7));
  queue.push("c");
  queue.push({"d", std::array<uint32_t, 1>{1}, std::array{FrameTag::of_key(8)}});
  queue.push("e");
  std::vector<FrameTag> tags;
  for (; !queue.empty(); queue.pop(1)) tags.push_back(queue.view().tag_of(0));
  EXPECT_EQ(tags, (std::vector<FrameTag>{{}, FrameTag::of_key(7), {}, FrameTag::of_key(8), {}}));
}

TEST(Spreading, FollowsAReloadWithoutReconnecting) {
  World world(lines_to(kFirst, "mode: spread"));
  world.listen(kFirst);
  world.listen(kSecond);
  Peer& client = world.connect();
  client.send("before\naf");
  const Peer& first = world.accept(kFirst);
  world.reload(lines_to(kSecond, "mode: spread"));
  client.send("ter\n");
  EXPECT_EQ(world.accept(kSecond).received, "after\n");
  EXPECT_EQ(first.received, "before\n");
  EXPECT_EQ(first.end, Peer::End::fin);
}

TEST(Spreading, RestsAServerThatResetsWhileTheClientIsBehindWithItsReplies) {
  World world(lines_to(kFirst, "mode: spread"));
  world.kernel.queue_size = 64;
  world.listen(kFirst);
  Peer& client = world.connect();
  client.reads = false;
  client.send("first\n");
  Peer& server = world.accept(kFirst);
  server.send(std::string(1000, '\n'));
  world.settle();
  server.close(true);
  size_t dials = 0;
  for (int count = 0; count < 100; ++count) {
    client.send("\n");
    world.advance(10ms);
    for (; Peer* next = world.try_accept(kFirst); ++dials) next->close(true);
  }
  EXPECT_THAT(dials, testing::AllOf(testing::Ge(1U), testing::Le(3U)));
}

TEST(Spreading, NamesItsClientOnceAReloadAsksForAProxyHeader) {
  World world(lines_to(kFirst, "mode: spread"));
  world.listen(kFirst);
  Peer& client = world.connect();
  world.reload(lines_to(kFirst, "mode: spread", "proxy_protocol: v1"));
  client.send("a\n");
  EXPECT_THAT(world.accept(kFirst).received, testing::StartsWith("PROXY TCP4 127.0.0.1 "));
}

TEST(Failover, ALinkThatOnlyDialsDoesNotPassForAHealthCheck) {
  World world(lines_to(kFirstAndBackup, "mode: multiplex, match: order, connections: 1", "health: true"));
  world.listen(kFirst);
  world.listen(kSecond);
  world.advance(1s);
  world.kernel.set_port(kFirst, FakeKernel::Port::silent);
  world.connect().send("request\n");
  world.advance(15s);
  EXPECT_EQ(gather(world, kSecond), "request\n");
}

class FailedCheck : public testing::TestWithParam<const char*> {};

TEST_P(FailedCheck, AServerKeepsWhatItBeganToGetAndTheRestGoesToAnother) {
  World world(lines_to(kFirstAndBackup, GetParam(), "health: true"));
  world.kernel.queue_size = 64;
  world.listen(kFirst);
  world.listen(kSecond);
  const std::string begun = std::string(200, 'x') + "\n";
  world.connect().send(begun + "later\n");
  world.advance(1s);
  std::vector<Peer*> slow;
  while (Peer* peer = world.try_accept(kFirst)) slow.push_back(peer);
  for (Peer* peer : slow) peer->reads = false;
  world.kernel.set_port(kFirst, FakeKernel::Port::refusing);
  world.advance(10s);
  EXPECT_EQ(gather(world, kSecond), "later\n");

  for (Peer* peer : slow) peer->reads = true;
  world.settle();
  EXPECT_TRUE(std::ranges::any_of(
      slow, [&](const Peer* peer) { return peer->received == begun && peer->end == Peer::End::fin; }));
}

INSTANTIATE_TEST_SUITE_P(Modes, FailedCheck, testing::Values("mode: spread", "mode: multiplex, match: none"));

class FailedServer : public testing::TestWithParam<const char*> {};

TEST_P(FailedServer, AJsonValueThatItGotWholeIsNotSentAgain) {
  World world("listeners: {main: {listen: 127.0.0.1:9000, pipeline: [decode: json, forward: {to: " + kFirst + ", " +
              GetParam() + "}]}}");
  world.kernel.queue_size = 4;
  world.listen(kFirst);
  world.connect().send("[123456]");
  world.advance(kProbation);
  Peer& server = *world.try_accept(kFirst);
  server.pump();
  world.kernel.carry();
  server.pump();
  ASSERT_EQ(server.received, "[123456]");
  server.close(true);
  world.kernel.carry();
  world.advance(1min);
  EXPECT_EQ(world.try_accept(kFirst), nullptr);
}

INSTANTIATE_TEST_SUITE_P(Modes, FailedServer,
                         testing::Values("mode: spread", "mode: multiplex, match: none",
                                         "mode: multiplex, match: order"));

TEST(Failover, ADrainedServerThatIsSlowToReadOneWayMessagesIsNotReset) {
  World world(lines_to(kFirst, "mode: multiplex, match: none"));
  world.listen(kFirst);
  Peer& client = world.connect();
  client.send("1\n");
  Peer& server = accept_one_way(world, kFirst);
  server.reads = false;
  client.send("2\n");
  world.settle();
  world.set_drain("u", kFirst, Drain::gently);
  for (int count = 0; count < 4; ++count) {
    world.advance(20s);
    server.send("busy\n");
  }
  server.reads = true;
  world.settle();
  EXPECT_EQ(server.received, "1\n2\n");
  EXPECT_EQ(server.end, Peer::End::fin);
}

TEST(Failover, ClientsWaitForTheWholeFirstRoundOfChecks) {
  World world(lines_to(kFirst + ", " + kSecond, "mode: spread", "health: {timeout: 1s}"));
  world.listen(kFirst);
  world.kernel.set_port(kSecond, FakeKernel::Port::silent);
  world.connect().send("1\n2\n");
  world.advance(500ms);
  world.listen(kSecond);
  world.advance(10ms);
  EXPECT_EQ(gather(world, kSecond), "2\n");
}

TEST(Failover, ALimitThatAReloadSetsHoldsForHealthChecksToo) {
  World world(lines_to(kFirst, "mode: multiplex, match: none", "health: true"));
  world.listen(kFirst);
  Peer& client = world.connect();
  client.send("1\n");
  world.advance(500ms);
  world.reload(lines_to(kFirst, "mode: multiplex, match: none, connections: 1", "health: true"));
  world.settle();
  while (Peer* earlier = world.try_accept(kFirst)) earlier->finish();
  client.send("2\n");
  world.advance(1min);
  EXPECT_EQ(world.kernel.most_open_to(kFirst), 1U);
}

class Multiplexing : public testing::Test {
 protected:
  void start(const std::string& options, size_t workers = 1, const std::string& framing = "line") {
    world.emplace(fmt::format("listeners: {{main: {{listen: 127.0.0.1:9000, pipeline: [decode: {}, forward: "
                              "{{to: {}, mode: multiplex, connections: 1, reply_timeout: 1s, {}}}]}}}}",
                              framing, kFirst, options),
                  workers);
    world->listen(kFirst);
    one = &world->connect();
    two = &world->connect();
  }

  std::optional<World> world;
  Peer* one = nullptr;
  Peer* two = nullptr;
};

TEST_F(Multiplexing, OneWriteCarriesManyClientsRequests) {
  start("match: order");
  one->send("warm\n");
  Peer& server = world->accept(kFirst);
  const size_t before = world->kernel.write_calls;
  one->send("1\n");
  two->send("2\n");
  world->settle();
  EXPECT_EQ(server.received, "warm\n1\n2\n");
  EXPECT_EQ(world->kernel.write_calls - before, 1U);
}

TEST_F(Multiplexing, OneConnectionMeansOneForAllWorkers) {
  start("match: order", 4);
  for (int count = 0; count < 8; ++count) world->connect().send("x\n");
  EXPECT_EQ(world->accept(kFirst).received.size(), 16U);
  EXPECT_EQ(world->kernel.most_open_to(kFirst), 1U);
}

TEST_F(Multiplexing, TheReplyToAClientThatLeftGoesToNobody) {
  start("match: order");
  one->send("1\n");
  Peer& server = world->accept(kFirst);
  one->close(true);
  two->send("2\n");
  world->settle();
  server.send("for one\nfor two\n");
  world->settle();
  EXPECT_EQ(two->received, "for two\n");
}

TEST_F(Multiplexing, ALateReplyInOrderEndsTheLinkAndIsNotAskedForAgain) {
  start("match: order");
  one->send("1\n");
  const Peer& server = world->accept(kFirst);
  world->advance(2s);
  EXPECT_EQ(world->last_closed().ending->reason, CloseReason::reply_timeout);
  EXPECT_NE(server.end, Peer::End::open);
  two->send("2\n");
  EXPECT_EQ(world->accept(kFirst).received, "2\n");
}

TEST_F(Multiplexing, ALateReplyByIdIsDiscarded) {
  start("match: {id: {offset: 1, bytes: 1}}", 1, "{length_field: {length_bytes: 1}}");
  one->send("\5Islow");
  Peer& server = world->accept(kFirst);
  const std::string late = server.take();
  world->advance(500ms);
  two->send("\6Iquick");
  world->settle();
  server.send(server.take());
  world->advance(1s);
  EXPECT_EQ(one->end, Peer::End::fin);

  two->send("\6Iagain");
  world->settle();
  server.send(late + server.take());
  world->settle();
  EXPECT_EQ(one->received, "");
  EXPECT_EQ(two->received, "\6Iquick\6Iagain");
}

TEST_F(Multiplexing, AClientThatIsBehindWithItsRepliesAsksForNoMore) {
  start("match: order, max_in_flight: 2");
  one->reads = false;
  one->send(std::string(100, '\n'));
  Peer& server = world->accept(kFirst);
  const auto answer_all = [&] {
    for (; !server.received.empty(); world->settle()) {
      for (size_t count = server.take().size(); count > 0; --count) server.send(std::string(kMiB - 1, 'x') + "\n");
    }
  };
  answer_all();
  world->advance(1min);
  one->reads = true;
  world->settle();
  answer_all();
  EXPECT_EQ(one->received.size(), 100 * kMiB);
}

TEST_F(Multiplexing, OneWayTrafficWaitsForNoTimerOnceItsLinkIsOpen) {
  start("match: none");
  for (Peer* client : {one, two}) client->send(std::string(kMiB, '\n'));
  EXPECT_EQ(accept_one_way(*world, kFirst).received.size(), 2 * kMiB);
}

TEST_F(Multiplexing, AServerMayCloseAfterEachReply) {
  start("match: order, max_in_flight: 1");
  for (int count = 0; count < 3; ++count) {
    one->send("?\n");
    Peer& server = world->accept(kFirst);
    server.send("!\n");
    server.finish();
    world->settle();
  }
  EXPECT_EQ(one->received, "!\n!\n!\n");
}

TEST_F(Multiplexing, RequestsKeepTheirGap) {
  start("match: order, max_in_flight: 1, request_gap: 100ms");
  one->send("1\n2\n");
  Peer& server = world->accept(kFirst);
  world->advance(500ms);
  EXPECT_EQ(server.take(), "1\n");
  server.send("one\n");
  world->advance(99ms);
  EXPECT_EQ(server.received, "");
  world->advance(1ms);
  EXPECT_EQ(server.received, "2\n");
}

}  // namespace
}  // namespace culvert::sim
