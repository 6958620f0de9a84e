#include "core/net/poller.h"

#include <gtest/gtest.h>

#include <array>

namespace culvert {
namespace {

class Idler final : public Task {
 public:
  void run() override {}
  void recover(const std::exception& /*error*/) override {}
};

TEST(Poller, HearsNothingOfAClosedSocketThatAnotherProcessStillHolds) {
  Scheduler scheduler;
  Poller poller(scheduler);
  Idler owner;
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor peer(ends[1]);
  const Descriptor elsewhere(dup(ends[0]));
  Readiness readiness{.owner = &owner};
  ASSERT_EQ(poller.watch(ends[0], readiness, false), 0);

  poller.write(peer.get(), "1", false);
  poller.wait(scheduler.now());
  EXPECT_TRUE(std::exchange(readiness.readable, false));

  poller.close(ends[0], false);
  poller.write(peer.get(), "2", false);
  poller.wait(scheduler.now());
  EXPECT_FALSE(readiness.readable);
}

TEST(Poller, SleepsNoLongerThanItsLimitOrTheNextTurn) {
  Scheduler scheduler;
  Poller poller(scheduler);
  Idler idler;
  for (int round = 0; round < 3; ++round) {
    const TimePoint turn = scheduler.now() + 2ms;
    scheduler.wake_at(idler, turn);
    poller.wait(scheduler.now() + 1h);
    EXPECT_GE(scheduler.now(), turn);
    scheduler.run_turn();

    const TimePoint limit = scheduler.now() + 2ms;
    EXPECT_EQ(poller.wait(limit), 0);
    EXPECT_GE(scheduler.now(), limit);
  }
}

}  // namespace
}  // namespace culvert
