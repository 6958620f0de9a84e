#include "core/runtime/coalescer.h"

#include <gtest/gtest.h>

namespace culvert {
namespace {

struct Worker {
  // Returns the longest pause of 100 turns that each take so long.
  Duration run(size_t waiting_clients, Duration turn, size_t events = 50) {
    Duration longest{};
    for (int count = 0; count < 100; ++count) {
      const TimePoint earliest = coalescer.next_poll(waiting_clients, now);
      const Duration pause = std::max<Duration>(earliest - (now + turn), 0us);
      now += turn + pause;
      pauses += pause > 0us ? 1 : 0;
      longest = std::max(longest, pause);
      coalescer.note_events(events, now);
    }
    return longest;
  }

  Coalescer coalescer;
  TimePoint now{1s};
  int pauses = 0;
};

TEST(Coalescer, PausesOnlyForManyClientsAndNeverForLong) {
  EXPECT_EQ(Worker().run(8, 10us), 0us);
  EXPECT_GT(Worker().run(100, 10us), Worker().run(50, 10us));
  EXPECT_LE(Worker().run(100'000, 10us), 500us);
}

TEST(Coalescer, AWorkerWithLongTurnsNeverPauses) { EXPECT_EQ(Worker().run(1000, 600us), 0us); }

TEST(Coalescer, RestsWhilePausesGatherNothing) {
  Worker worker;
  worker.run(100, 10us, 1);
  EXPECT_LT(worker.pauses, 10);
  worker.now += 1s;
  worker.run(100, 10us, 50);
  EXPECT_GT(worker.pauses, 90);
}

}  // namespace
}  // namespace culvert
