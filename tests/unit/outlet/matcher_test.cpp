#include "core/outlet/matcher.h"

#include <gtest/gtest.h>

#include <set>

namespace culvert {
namespace {

const TimePoint kNow(1h);

TEST(Matcher, InOrderTheOldestRequestGetsEachReply) {
  Matcher matcher({});
  std::array<Requester, 2> clients;
  for (size_t count = 0; count < 100; ++count) matcher.add(&clients[count % 2], {}, kNow, kNever);
  matcher.forget(&clients[1]);
  for (size_t count = 0; count < 100; ++count) EXPECT_EQ(matcher.match({})->from, count % 2 ? nullptr : clients.data());
  EXPECT_FALSE(matcher.match({}));
}

TEST(Matcher, TwoClientsMayUseTheSameId) {
  Matcher matcher({.bytes = 2, .request_offset = 1, .reply_offset = 0});
  std::array<Requester, 2> clients;
  std::array<std::string, 2> frames{"-ID", "-ID"};
  for (const size_t index : {0, 1}) matcher.add(&clients[index], frames[index], kNow, kNever);
  EXPECT_NE(frames[0], frames[1]);
  for (const size_t index : {1, 0}) {
    std::string reply = frames[index].substr(1) + "!";
    EXPECT_EQ(matcher.match(reply)->from, &clients[index]);
    EXPECT_EQ(reply, "ID!");
  }
}

TEST(Matcher, AnOverdueIdIsNotReusedUntilItsReplyHasCome) {
  Matcher matcher({.bytes = 1});
  Requester client;
  std::string late = "x";
  matcher.add(&client, late, kNow, kNow + 1s);
  EXPECT_TRUE(matcher.expire(kNow + 999ms).empty());
  EXPECT_EQ(matcher.expire(kNow + 1s).size(), 1U);
  EXPECT_EQ(matcher.in_flight(), 0U);

  std::set<std::string> used;
  for (int count = 0; count < 1000; ++count) {
    std::string frame = "x";
    matcher.add(&client, frame, kNow, kNever);
    used.insert(frame);
    matcher.match(frame);
  }
  EXPECT_FALSE(used.contains(late));
  EXPECT_EQ(matcher.match(late)->from, nullptr);
  EXPECT_EQ(matcher.free_ids(), 256U);
}

TEST(Matcher, InOrderAnInterimReplyRestartsTheWaitOfThoseBehindItToo) {
  Matcher matcher({});
  std::array<Requester, 2> clients;
  for (Requester& client : clients) matcher.add(&client, {}, kNow, kNow + 1s);
  EXPECT_EQ(matcher.match({}, kNow + 900ms)->from, clients.data());
  EXPECT_EQ(matcher.in_flight(), 2U);
  EXPECT_TRUE(matcher.expire(kNow + 1899ms).empty());
  EXPECT_EQ(matcher.expire(kNow + 1900ms).size(), 2U);
}

TEST(Matcher, ByIdAnInterimReplyRestartsOnlyItsOwnRequest) {
  Matcher matcher = Matcher::with_ids_up_to(2);
  for (int count = 0; count < 2; ++count)
    matcher.insert({.sent = kNow, .deadline = kNow + 1s, .id = matcher.take_id()});
  ASSERT_TRUE(matcher.match_id(0, kNow + 900ms));
  EXPECT_EQ(matcher.expire(kNow + 1s).at(0).id, 1U);
  EXPECT_EQ(matcher.in_flight(), 1U);
  EXPECT_EQ(matcher.take_id(), 2U);
  EXPECT_EQ(matcher.take_id(), 2U) << "the others are in use";
}

TEST(Matcher, AReplyTooShortForAnIdMatchesNothing) {
  Matcher matcher({.bytes = 2});
  std::string frame = "ab";
  matcher.add(nullptr, frame, kNow, kNever);
  frame.pop_back();
  EXPECT_FALSE(matcher.match(frame));
}

}  // namespace
}  // namespace culvert
