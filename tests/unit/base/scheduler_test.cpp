#include "core/base/scheduler.h"

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <memory>

namespace culvert {
namespace {

class SchedulerTest : public testing::Test {
 protected:
  struct Marker : Task {
    Marker(std::string& shared_trace, char letter) : trace(shared_trace), mark(letter) {}
    void run() override {
      trace += mark;
      if (then) then();
    }
    void recover(const std::exception& error) override { trace += error.what(); }

    std::string& trace;
    char mark;
    std::function<void()> then;
  };

  std::string turn_at(Duration time) {
    scheduler.set_now(TimePoint(time));
    scheduler.run_turn();
    return std::exchange(trace, {});
  }

  Scheduler scheduler;
  std::string trace;
  Marker a{trace, 'a'}, b{trace, 'b'}, c{trace, 'c'};
};

TEST_F(SchedulerTest, RunsEachWokenTaskOnceInOrder) {
  for (Task* task : {&b, &a, &b}) scheduler.wake(*task);
  EXPECT_EQ(scheduler.next_turn(), scheduler.now());
  EXPECT_EQ(turn_at(0s), "ba");
  EXPECT_EQ(scheduler.next_turn(), kNever);
}

TEST_F(SchedulerTest, ATaskThatWakesItselfWaitsForTheNextTurn) {
  a.then = [&] { scheduler.wake(a); };
  scheduler.wake(a);
  scheduler.wake(b);
  EXPECT_EQ(turn_at(0s), "ab");
  EXPECT_EQ(turn_at(0s), "a");
}

TEST_F(SchedulerTest, WakeLastRunsAtTheEndOfTheSameTurn) {
  a.then = [&] { scheduler.wake_last(c); };
  scheduler.wake(a);
  scheduler.wake(b);
  EXPECT_EQ(turn_at(0s), "abc");
}

TEST_F(SchedulerTest, TimersOnlyMoveEarlier) {
  scheduler.wake_at(a, TimePoint(3s));
  scheduler.wake_at(a, TimePoint(9s));
  scheduler.wake_at(b, TimePoint(9s));
  scheduler.wake_at(b, TimePoint(2s));
  scheduler.wake_at(c, kNever);
  EXPECT_EQ(scheduler.next_turn(), TimePoint(2s));
  EXPECT_EQ(turn_at(1s), "");
  EXPECT_EQ(turn_at(3s), "ba");
  EXPECT_EQ(scheduler.next_turn(), kNever);
}

TEST_F(SchedulerTest, ADeadTaskLeavesQueueAndTimers) {
  auto doomed = std::make_unique<Marker>(trace, 'x');
  a.then = [&] { doomed.reset(); };
  scheduler.wake(a);
  scheduler.wake(*doomed);
  scheduler.wake_at(*doomed, TimePoint(1s));
  EXPECT_EQ(turn_at(0s), "a");
  EXPECT_EQ(scheduler.next_turn(), kNever);
}

TEST_F(SchedulerTest, AThrowHarmsNoOtherTask) {
  a.then = [] { throw std::runtime_error("!"); };
  scheduler.wake(a);
  scheduler.wake(b);
  EXPECT_EQ(turn_at(0s), "a!b");
}

TEST_F(SchedulerTest, AFloodOfTimersIsSpreadOverTurns) {
  std::deque<Marker> many;
  for (int i = 0; i < 5000; ++i) scheduler.wake_at(many.emplace_back(trace, 't'), TimePoint(1s));
  size_t fired = turn_at(1s).size();
  EXPECT_LT(fired, many.size());
  while (scheduler.next_turn() != kNever) fired += turn_at(1s).size();
  EXPECT_EQ(fired, many.size());
}

}  // namespace
}  // namespace culvert
