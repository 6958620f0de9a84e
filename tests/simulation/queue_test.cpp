#include <gtest/gtest.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

// No server listens at first.
class DiskQueue : public testing::Test {
 protected:
  void send(const std::string& lines) {
    world.connect().send(lines);
    world.advance(100ms);
  }

  std::string recover() {
    world.listen(kFirst);
    world.advance(10s);
    std::string received = gather(world, kFirst);
    EXPECT_TRUE(world.queue->empty());
    EXPECT_EQ(world.lost("u"), 0U);
    return received;
  }

  World world{lines_to(kFirst, "mode: spread, match: none", "queue: {path: /u.queue}"), 2};
};

TEST_F(DiskQueue, IsNotWrittenWhileAServerKeepsUp) {
  world.listen(kFirst);
  send("1\n");
  send("2\n");
  EXPECT_EQ(recover(), "1\n2\n");
  EXPECT_TRUE(world.queue->ever_committed().empty());
}

TEST_F(DiskQueue, KeepsItsOrderThroughACrashAStopAndUpgrades) {
  send("1\n");
  world.crash();
  send("2\n");
  world.begin_stop(1s);
  world.advance(1s);
  send("3\n");
  world.upgrade();
  send("4\n");
  world.fail_upgrade();
  send("5\n");
  EXPECT_EQ(world.queue->messages(), 5U);
  EXPECT_EQ(recover(), "1\n2\n3\n4\n5\n");
}

TEST_F(DiskQueue, EmptiesWithNoClient) {
  send("1\n");
  world.crash();
  EXPECT_EQ(recover(), "1\n");
}

TEST_F(DiskQueue, PausesSendersWhileItIsFull) {
  send("1\n");
  world.queue->is_full = true;
  Peer& client = world.connect();
  client.send(std::string(2 * kMiB, '\n'));
  world.advance(1min);
  EXPECT_GT(client.unsent(), kMiB);
  EXPECT_EQ(world.queue->messages(), 1U);
  world.queue->is_full = false;
  world.advance(1s);
  EXPECT_EQ(world.queue->messages(), 1 + 2 * kMiB);
}

TEST(HashedQueue, NoKeyOvertakesOneThatWasQueuedWhileNoServerWasUp) {
  World world(lines_to(kFirst, "mode: spread, match: none",
                       "queue: {path: /u.queue}, balance: hash, key: {offset: 0, bytes: 1}, health: {timeout: 1h}"));
  world.kernel.set_port(kFirst, FakeKernel::Port::silent);
  Peer& client = world.connect();
  world.advance(100ms);
  client.send("a\n");
  world.advance(100ms);
  world.listen(kFirst);
  world.settle();
  client.send("b\n");
  world.advance(1s);
  EXPECT_EQ(gather(world, kFirst), "a\nb\n");
}

}  // namespace
}  // namespace culvert::sim
