#include "core/runtime/coalescer.h"

#include <gtest/gtest.h>

namespace culvert {
namespace {

TEST(Coalescer, PausesOnlyForManyClientsAndNeverForLong) {
  Coalescer coalescer;
  EXPECT_EQ(coalescer.pause_for(0, {}), 0us);
  EXPECT_EQ(coalescer.pause_for(8, {}), 0us);
  EXPECT_GT(Coalescer().pause_for(100, {}), Coalescer().pause_for(50, {}));
  EXPECT_LE(coalescer.pause_for(100'000, {}), 300us);
}

TEST(Coalescer, RestsWhilePausesGatherNothing) {
  Coalescer coalescer;
  const auto pauses_in_100_turns = [&](size_t events, TimePoint now) {
    int pauses = 0;
    for (int turn = 0; turn < 100; ++turn) {
      pauses += coalescer.pause_for(100, now) > 0us ? 1 : 0;
      coalescer.note_events(events, now);
    }
    return pauses;
  };
  EXPECT_LT(pauses_in_100_turns(1, TimePoint(1s)), 10);
  EXPECT_EQ(pauses_in_100_turns(1, TimePoint(2s)), 1);
  EXPECT_EQ(pauses_in_100_turns(50, TimePoint(3s)), 100);
}

}  // namespace
}  // namespace culvert
