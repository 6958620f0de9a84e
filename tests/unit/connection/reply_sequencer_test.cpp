#include "core/connection/reply_sequencer.h"

#include <gtest/gtest.h>

#include <random>

namespace culvert {
namespace {

// Each letter is a reply.
void add(ReplySequencer& sequencer, uint32_t source, const std::string& replies) {
  sequencer.add(source, {replies, std::vector<uint32_t>(replies.size(), 1)});
}

std::string released(ReplySequencer& sequencer) {
  std::string all;
  sequencer.release([&all](uint32_t /*source*/, const Batch& replies) {
    all += replies.wire;
    return true;
  });
  return all;
}

TEST(ReplySequencer, AnEarlyReplyWaitsForThoseBeforeIt) {
  ReplySequencer sequencer;
  sequencer.expect(std::vector<ReplyRun>{{0, 2}, {ReplyRun::kStages, 1}, {1, 1}, {0, 1}});
  add(sequencer, ReplyRun::kStages, "c");
  add(sequencer, 1, "d");
  EXPECT_EQ(released(sequencer), "");
  add(sequencer, 0, "a");
  EXPECT_EQ(released(sequencer), "a");
  add(sequencer, 0, "be");
  EXPECT_EQ(released(sequencer), "bcde");
  EXPECT_EQ(sequencer.held(), 0);
}

TEST(ReplySequencer, RepliesThatAreNotTakenStay) {
  ReplySequencer sequencer;
  sequencer.expect(std::vector<ReplyRun>{{0, 1}});
  add(sequencer, 0, "a");
  sequencer.release([](uint32_t /*source*/, const Batch& /*replies*/) { return false; });
  EXPECT_EQ(released(sequencer), "a");
}

TEST(ReplySequencer, AReplyThatNobodyAskedForTakesNoRequestsPlace) {
  ReplySequencer sequencer;
  sequencer.expect(std::vector<ReplyRun>{{0, 1}});
  add(sequencer, 1, "!");
  sequencer.expect(std::vector<ReplyRun>{{1, 1}});
  add(sequencer, 1, "b");
  add(sequencer, 0, "a");
  EXPECT_EQ(released(sequencer), "a!b");
}

TEST(ReplySequencer, StopsASourceThatIsFarAheadAndNoOther) {
  ReplySequencer sequencer;
  sequencer.expect(std::vector<ReplyRun>{{0, 1}, {1, kMiB}, {ReplyRun::kStages, kMiB}});
  add(sequencer, 1, std::string(kMiB, 'b'));
  EXPECT_TRUE(sequencer.is_ahead(1));
  EXPECT_FALSE(sequencer.is_ahead(0) || sequencer.is_full());
  add(sequencer, ReplyRun::kStages, std::string(kMiB, 'c'));
  EXPECT_TRUE(sequencer.is_full());
  add(sequencer, 0, "a");
  EXPECT_EQ(released(sequencer).size(), 2 * kMiB + 1);
  EXPECT_FALSE(sequencer.is_ahead(1) || sequencer.is_full());
}

TEST(ReplySequencer, KeepsTheOrderOfAnyRequestsThroughRecords) {
  std::mt19937 random(1);
  ReplySequencer sequencer;
  std::array<std::string, 3> unanswered;
  std::string asked;
  std::string answered;
  for (int step = 0; step < 5000; ++step) {
    const uint32_t source = random() % unanswered.size();
    if (random() % 3 > 0) {
      sequencer.expect(std::array{ReplyRun{source, 1}});
      asked += static_cast<char>(step);
      unanswered[source] += asked.back();
    } else {
      add(sequencer, source, std::exchange(unanswered[source], {}));
      answered += released(sequencer);
    }
    if (random() % 8 == 0) sequencer.restore(std::exchange(sequencer, {}).save());
  }
  for (uint32_t source = 0; source < unanswered.size(); ++source) add(sequencer, source, unanswered[source]);
  EXPECT_EQ(answered + released(sequencer), asked);
}

}  // namespace
}  // namespace culvert
