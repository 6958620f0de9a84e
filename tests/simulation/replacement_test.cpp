// Links that culvert itself gives up or hands over, which must cost their traffic nothing.

#include <gmock/gmock.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

TEST(ReplacedLink, IsDialledAgainAtOnceThoughItCarriedNothing) {
  const auto signing_on_as = [](const std::string& name) {
    return lines_to(kFirst, "mode: multiplex, match: order", "link: {open: [{send: " + name + ", expect: OK}]}");
  };
  World world(signing_on_as("old"));
  world.listen(kFirst);
  world.connect().send("1\n");
  Peer& server = world.accept(kFirst);
  world.reload(signing_on_as("new"));
  server.send("OK\n");
  world.settle();
  ASSERT_EQ(server.end, Peer::End::fin);
  server.close();
  EXPECT_EQ(world.accept(kFirst).received, "new\n");
}

TEST(ReplacedLink, KeepsItsKeysWhileAnotherListenerHasItsPlace) {
  World world(fmt::format(R"(
upstreams: {{u: {{servers: [{}], balance: hash}}}}
listeners:
  main: {{listen: 127.0.0.1:9000, pipeline: [decode: line, forward: {{to: u, mode: multiplex, match: order}}]}}
  other:
    listen: 127.0.0.1:9001
    pipeline: [decode: line, forward: {{to: u, mode: multiplex, match: none, connections: 1}}])",
                          kBoth));
  world.listen(kFirst);
  world.listen(kSecond);
  Peer& client = world.connect();
  client.send("1\n");
  world.settle();
  Peer* const first = world.try_accept(kFirst);
  Peer& server = first ? *first : world.accept(kSecond);
  server.send("one\n");
  world.connect("other").send("x\n");
  world.advance(300ms);
  ASSERT_EQ(server.end, Peer::End::fin);
  server.close();
  world.settle();
  client.send("2\n");
  world.advance(400ms);
  EXPECT_EQ(world.kernel.most_open_to(first ? kSecond : kFirst), 0U);
  world.accept(first ? kFirst : kSecond).close();
  world.advance(1s);
  EXPECT_EQ(gather(world, first ? kFirst : kSecond), "2\n");
}

TEST(HandedOverLink, RepeatsNothingThatWasReadAheadOfItsOwnFrames) {
  World world(lines_to(kFirstAndBackup, "mode: multiplex, match: none",
                       "link: {unsolicited: [{when: {message: ASK}, reply: ANSWER}]}"));
  world.kernel.queue_size = 8;
  world.listen(kFirst);
  world.listen(kSecond);
  Peer& client = world.connect();
  client.send("0\n");
  Peer& server = accept_one_way(world, kFirst);
  world.kernel.set_port(kFirst, FakeKernel::Port::refusing);
  server.reads = false;
  client.send("1\n2\n3\n4\n5\n");
  world.settle();
  server.send("ASK\n");
  world.settle();
  world.upgrade();
  server.reads = true;
  server.pump();
  ASSERT_EQ(server.received, "0\n1\n2\n3\n4\n");
  server.close(true);
  client.send("6\n");
  world.advance(1s);
  Peer& backup = world.accept(kSecond);
  world.advance(1s);
  EXPECT_THAT(backup.received, testing::AnyOf("5\n6\n", "6\n"));
}

// The forward has links on both workers and the copy on one, so a client of the other moves after its first message.
struct MovingClients : World {
  MovingClients()
      : World(with_steps("decode: line, copy: {to: v, mode: multiplex, match: none, connections: 1}, "
                         "forward: {to: u, mode: spread, match: none}"),
              2) {
    listen(kSecond);
  }
};

TEST(MovingClient, DoesNotOvertakeItsMessagesThatWaitForADial) {
  for (const bool is_swapped : {false, true}) {
    MovingClients world;
    world.listen(kFirst);
    Peer* early = &world.connect();
    Peer* late = &world.connect();
    if (is_swapped) std::swap(early, late);
    early->send("0\n");
    Peer& open_link = accept_one_way(world, kFirst);
    world.kernel.set_port(kFirst, FakeKernel::Port::silent);
    for (const char* message : {"1\n", "2\n"}) {
      late->send(message);
      world.advance(kProbation);
    }
    EXPECT_EQ(open_link.received, "0\n");
    world.listen(kFirst);
    world.advance(1s);
    const std::string on_new_link = gather(world, kFirst);
    EXPECT_EQ(on_new_link + open_link.received.substr(2), "1\n2\n");
  }
}

TEST(MovingClient, DoesNotWaitLongForAServerThatIsDown) {
  MovingClients world;
  world.connect().send("a\n");
  world.connect().send("b\n");
  world.advance(300ms);
  EXPECT_THAT(gather(world, kSecond), testing::AnyOf("a\nb\n", "b\na\n"));
}

}  // namespace
}  // namespace culvert::sim
