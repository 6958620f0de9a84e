#include "core/stats/server_stats.h"

#include <gtest/gtest.h>

#include "core/stats/gauges.h"
#include "core/stats/reply_timer.h"

namespace culvert {
namespace {

using enum ReplyTimer::Replies;

constexpr TimePoint kStatsStart{1000h};

TEST(RecentTimes, RoundUpByAtMostASixteenth) {
  for (Duration time = 1us; time < 260s; time += time / 7) {
    RecentTimes times;
    times.add(time, 1, kStatsStart);
    const Duration shown = times.percentiles(kStatsStart)->p50;
    EXPECT_GE(shown, time);
    EXPECT_LE(shown, time + std::max<Duration>(time / 16, 4us));
  }
}

TEST(RecentTimes, ShowAServerThatTurnsSlowAfterAWeek) {
  RecentTimes times;
  TimePoint now = kStatsStart;
  for (; now < kStatsStart + 7 * 24h; now += 10s) times.add(5ms, 1000, now);
  EXPECT_LT(times.percentiles(now)->p99, 6ms);
  for (const TimePoint end = now + 1min; now < end; now += 10s) times.add(8ms, 1, now);
  EXPECT_GE(times.percentiles(now)->p50, 8ms);
  EXPECT_FALSE(times.percentiles(now + 1min));
}

TEST(ServerStats, SumWorkersAndEarlierEngines) {
  ServerStats earlier;
  earlier.of(0, 1).add_reply(20ms, kStatsStart);
  ServerStats stats;
  EXPECT_FALSE(stats.report(kStatsStart).reply_time);
  stats.of(0, 64).messages.add(2);
  stats.of(63, 64).messages.add(3);
  stats.add_earlier(10, 100, earlier.reply_times(kStatsStart), kStatsStart);
  const ServerTraffic traffic = stats.report(kStatsStart);
  EXPECT_EQ(traffic.messages, 15);
  EXPECT_EQ(traffic.bytes, 100);
  EXPECT_EQ(traffic.reply_time->p50, earlier.report(kStatsStart).reply_time->p50);
}

TEST(ServerStats, ASampleOfABusySecondWeighsAsMuchAsTheWhole) {
  ServerStats stats;
  ServerStats::Part& part = stats.of(0, 1);
  for (int reply = 0; reply < 1'000'000; ++reply) part.add_reply(reply < 5000 ? 50ms : 1ms, kStatsStart);
  EXPECT_LT(stats.report(kStatsStart).reply_time->p99, 2ms);
  for (int reply = 0; reply < 20'000; ++reply) part.add_reply(50ms, kStatsStart);
  EXPECT_GE(stats.report(kStatsStart).reply_time->p99, 50ms);
  part.add_reply(7ms, kStatsStart + 2min);
  EXPECT_GE(stats.report(kStatsStart + 2min).reply_time->p50, 7ms) << "a lone reply after the rush counts";
}

TEST(ReplyTimer, FollowsARequestThroughRepliesInTurn) {
  ReplyTimer timer;
  timer.note_requests(3, in_turn, kStatsStart);
  EXPECT_EQ(timer.note_replies(1, in_turn, kStatsStart + 5ms), 5ms);
  timer.note_requests(1, in_turn, kStatsStart + 6ms);
  EXPECT_FALSE(timer.note_replies(2, in_turn, kStatsStart + 7ms));
  EXPECT_EQ(timer.note_replies(1, in_turn, kStatsStart + 14ms), 8ms);
}

TEST(ReplyTimer, TimesNoRequestWhoseReplyItCannotTell) {
  ReplyTimer timer;
  EXPECT_FALSE(timer.note_replies(1, frames, kStatsStart)) << "a greeting";
  timer.note_requests(2, frames, kStatsStart);
  EXPECT_EQ(timer.note_replies(1, frames, kStatsStart + 5ms), 5ms);
  timer.note_requests(1, frames, kStatsStart + 6ms);
  EXPECT_FALSE(timer.note_replies(2, frames, kStatsStart + 7ms));
  timer.note_requests(1, frames, kStatsStart + 8ms);
  EXPECT_EQ(timer.note_replies(1, frames, kStatsStart + 9ms), 1ms);

  ReplyTimer flooded;
  flooded.note_requests(100'000, in_turn, kStatsStart);
  flooded.note_replies(70'000, in_turn, kStatsStart);
  flooded.note_requests(1, in_turn, kStatsStart);
  EXPECT_FALSE(flooded.note_replies(1, in_turn, kStatsStart));
}

TEST(ReplyTimer, TimesBytesFromTheFirstThatAreUnanswered) {
  ReplyTimer timer;
  timer.note_requests(0, bytes, kStatsStart);
  timer.note_requests(0, bytes, kStatsStart + 1ms);
  EXPECT_EQ(timer.note_replies(0, bytes, kStatsStart + 5ms), 5ms);
  EXPECT_FALSE(timer.note_replies(0, bytes, kStatsStart + 6ms));
}

TEST(Gauges, SumWhatHoldersHaveNow) {
  Gauges gauges;
  Counter sum;
  Counter other;
  const int one = 0;
  const int two = 0;
  gauges.set(&one, sum, 10);
  gauges.set(&two, sum, 5);
  gauges.set(&one, sum, 3);
  EXPECT_EQ(sum.get(), 8);
  gauges.set(&two, other, 4);
  EXPECT_EQ(sum.get(), 3);
  gauges.set(&one, sum, 0);
  gauges.forget(&two);
  EXPECT_EQ(sum.get() + other.get(), 0);
}

}  // namespace
}  // namespace culvert
