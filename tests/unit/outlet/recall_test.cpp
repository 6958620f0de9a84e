#include "core/outlet/recall.h"

#include <gtest/gtest.h>

namespace culvert {
namespace {

class Recalling : public testing::Test {
 protected:
  Recalling() { returns_[&client_].client = 7; }

  void request(uint64_t number) { matcher_.insert({.from = &client_, .id = number, .number = number}); }
  void end(uint64_t first_doubtful, uint64_t first_unread, std::initializer_list<Bytes> unread) {
    settlement_ = {.first_doubtful = first_doubtful, .first_unread = first_unread, .again = {}};
    for (const Bytes frame : unread) settlement_.again.push(frame);
    recall_.sort_out(matcher_, settlement_, returns_);
  }
  Batch returned() { return returns_.at(&client_).frames.view(); }

  Requester client_;
  Matcher matcher_ = Matcher::with_ids_up_to(99);
  Recall recall_{true};
  Recall::Returns returns_;
  Settlement settlement_;
};

TEST_F(Recalling, UnreadFramesGoBackInOrderAsTheirClientSentThem) {
  matcher_.insert({.from = &client_, .id = 1, .key = 9, .number = 1});
  recall_.keep(1, "original ", false, FieldValue::text("id"));
  recall_.note_sender(2, 7);
  request(4);
  end(1, 1, {"rewritten ", "own-notice ", "other-notice ", "plain"});
  EXPECT_EQ(returned().wire, "original own-notice plain");
  EXPECT_EQ(returned().tag_of(0), FrameTag::of_key(9));
  EXPECT_EQ(settlement_.again.view().wire, "other-notice ");
  EXPECT_EQ(settlement_.lost, 0U);
}

TEST_F(Recalling, ALaterReplyVouchesForFramesThatGetNone) {
  recall_.note_reply(3);
  request(5);
  end(1, 7, {"unread"});
  EXPECT_EQ(settlement_.lost, 3U) << "the request, and frames 4 and 6";
  EXPECT_TRUE(returns_.empty());
  EXPECT_EQ(settlement_.again.view().wire, "unread");
}

TEST_F(Recalling, ARequestIsRetriedOnce) {
  request(1);
  recall_.keep(1, "request", true);
  end(1, 2, {});
  EXPECT_EQ(returned().wire, "request");
  EXPECT_FALSE(returned().tag_of(0).may_retry);
  EXPECT_EQ(settlement_.retried, 1U);
}

TEST_F(Recalling, ARequestWithAnInterimReplyIsNotRetried) {
  request(1);
  recall_.keep(1, "request", true);
  recall_.note_reply(1);
  end(1, 2, {});
  EXPECT_TRUE(returns_.empty());
}

TEST_F(Recalling, OurOwnQuestionIsNeverLost) {
  matcher_.insert({.is_own = true});
  end(1, 1, {});
  EXPECT_EQ(settlement_.lost, 0U);
  EXPECT_TRUE(settlement_.again.empty());
}

}  // namespace
}  // namespace culvert
