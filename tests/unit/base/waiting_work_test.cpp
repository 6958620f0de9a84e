#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <string>
#include <thread>

#include "core/base/scheduler.h"

namespace culvert {
namespace {

class WaitingWork : public testing::Test {
 protected:
  // Does pieces of work that each take `cost`, as far as it is admitted.
  struct Labourer final : Task {
    Labourer(WaitingWork& its_test, char letter, Workload its_workload, Duration its_cost, int its_pieces)
        : test(its_test), mark(letter), workload(its_workload), cost(its_cost), pieces(its_pieces) {}

    void run() override {
      ++runs;
      for (; pieces > 0 && test.scheduler.admits(*this, workload, ticket); --pieces) {
        test.trace += mark;
        CpuClock::advance(cost);
      }
    }
    void recover(const std::exception& /*error*/) override {}

    WaitingWork& test;
    char mark;
    Workload workload;
    Duration cost;
    int pieces;
    int runs = 0;
    Ticket ticket;
  };

  Labourer& add(char letter, Workload workload, Duration cost, int pieces = 1) {
    Labourer& added = *tasks.emplace_back(std::make_unique<Labourer>(*this, letter, workload, cost, pieces));
    scheduler.wake(added);
    return added;
  }
  void add_hellos(const std::string& letters, Duration cost = 6ms) {
    for (const char letter : letters) add(letter, Workload::client_hello, cost);
  }

  std::string turn() {
    scheduler.set_now(scheduler.next_turn());
    scheduler.run_turn();
    return std::exchange(trace, {});
  }
  std::string drain() {
    std::string all;
    while (scheduler.next_turn() != kNever) all += turn();
    return all;
  }

  Scheduler scheduler;
  std::string trace;
  std::deque<std::unique_ptr<Labourer>> tasks;
};

TEST_F(WaitingWork, NothingWaitsWhileTheTurnIsShort) {
  add_hellos("abcdefgh", 1ms);
  EXPECT_EQ(turn(), "abcdefgh");
  for (const auto& task : tasks) EXPECT_EQ(task->runs, 1);
  EXPECT_EQ(scheduler.next_turn(), kNever);
}

TEST_F(WaitingWork, ABurstIsServedInOrderOfArrivalWithNoIdleTime) {
  add_hellos("abcdefgh");
  EXPECT_EQ(turn(), "abcd");
  add_hellos("i");
  EXPECT_EQ(turn(), "ef");
  EXPECT_EQ(drain(), "ghi");
  EXPECT_EQ(scheduler.now(), TimePoint());
}

TEST_F(WaitingWork, OtherKindsOfWorkDoNotWaitBehindABurst) {
  add_hellos("abcdefghijkl");
  add('S', Workload::server_handshake, {});
  EXPECT_EQ(turn(), "abcSd");
  add('Q', Workload::small_input, {});
  EXPECT_EQ(turn(), "Qef");
}

TEST_F(WaitingWork, ATaskThatWaitsStillRunsForItsOtherWorkAndKeepsItsPlace) {
  add_hellos("abcdefgh");
  turn();
  Labourer& waiting = *tasks[6];
  scheduler.wake(waiting);
  EXPECT_EQ(turn(), "ef");
  EXPECT_EQ(waiting.runs, 2);
  EXPECT_EQ(drain(), "gh");
}

TEST_F(WaitingWork, ATaskThatEndsLeavesItsQueue) {
  add_hellos("abcdefg");
  turn();
  tasks[4].reset();
  EXPECT_EQ(drain(), "fg");
}

TEST_F(WaitingWork, OneTaskWithMuchWorkTakesTurnsWithOthers) {
  add('a', Workload::server_handshake, 6ms, 6);
  add('b', Workload::server_handshake, 6ms, 1);
  EXPECT_EQ(turn(), "aaaa");
  EXPECT_EQ(drain(), "baa");
}

TEST_F(WaitingWork, RestsAfterALongTurnSoThatAReplyCanPass) {
  add('a', Workload::slow_input, 50ms, 2);
  EXPECT_EQ(turn(), "a");
  EXPECT_EQ(turn(), "");
  EXPECT_GT(scheduler.next_turn(), scheduler.now());
  EXPECT_EQ(turn(), "a");
}

TEST_F(WaitingWork, IsNotStarvedByTurnsThatAreAlwaysLong) {
  struct Busy final : Task {
    void run() override { CpuClock::advance(30ms); }
    void recover(const std::exception& /*error*/) override {}
  } busy;
  add('a', Workload::slow_input, 10ms, 100);
  std::string done;
  for (int count = 0; count < 4; ++count) {
    scheduler.wake(busy);
    scheduler.set_now(scheduler.now() + 30ms);
    done += turn();
  }
  EXPECT_EQ(done, "aaaaaa");
}

TEST(CpuClock, FollowsTheWorkOfItsOwnThreadAlone) {
  const Stopwatch own;
  std::thread([] {
    const CpuClock::Ticker ticker;
    const Duration began = CpuClock::exact();
    const Stopwatch used;
    while (!used.is_slice_over() && CpuClock::exact() - began < 10s) {
    }
    EXPECT_TRUE(used.is_slice_over());
    EXPECT_LE(used.elapsed(), CpuClock::exact());
  }).join();
  EXPECT_EQ(own.elapsed(), Duration::zero());
}

}  // namespace
}  // namespace culvert
