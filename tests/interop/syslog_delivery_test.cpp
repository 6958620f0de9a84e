// What arrives when rsyslog or syslog-ng is on both sides of culvert, and one of the three stops.
#include <csignal>
#include <random>

#include "tests/interop/syslog_peers.h"

namespace culvert::test {
namespace {

constexpr size_t kBatch = 10'000;
// When it stops, syslog-ng discards what it has read but not yet parsed: up to 64 KiB for each connection.
constexpr size_t kSyslogNgReadAhead = 64 * kKiB / kSyslogMessageSize;

using Count = std::function<size_t()>;
size_t none() { return 0; }

size_t messages_in_an_outage() {
  const char* count = std::getenv("CULVERT_OUTAGE_MESSAGES");
  return count ? std::stoul(count) : 6 * kBatch;
}

class SyslogDelivery : public testing::TestWithParam<SyslogProgram> {
 protected:
  void start(const std::string& forward = "", const std::string& upstream = "") {
    culvert_.configure(config_with({.servers = {a_.address(), b_.address(), c_.address()},
                                    .upstream = upstream,
                                    .pipeline = "[decode: syslog, forward: {to: pool, mode: spread" + forward + "}]"}));
    culvert_.start();
  }

  void start_in_an_outage() {
    for (Syslogd* collector : collectors_) collector->stop();
    start("", "queue: {path: " + culvert_.dir() / "pool.queue" + "}");
  }

  std::string next_messages(size_t count) { return numbered_messages(std::exchange(sent_, sent_ + count), count); }

  // Sends through the real sender.
  void log(size_t count) {
    if (!sender_) {
      sender_.emplace(GetParam(), culvert_.address());
      application_ = connect_to(sender_->address());
    }
    for (; count > 0; count -= std::min(count, kBatch)) {
      ASSERT_TRUE(application_->send(next_messages(std::min(count, kBatch))));
    }
  }

  // The others catch up before the next is restarted.
  void restart_each_under_backlog(const std::function<void(Syslogd&)>& restart, const Count& excused) {
    log(kBatch);
    ASSERT_TRUE(all_arrive());
    for (Syslogd* collector : collectors_) {
      collector->freeze();
      log(kBatch);
      ASSERT_TRUE(eventually([&] { return collector->has_unread_input(); }));
      restart(*collector);
      log(kBatch);
      ASSERT_TRUE(all_arrive(excused));
    }
  }

  static void restart(Syslogd& collector) {
    collector.stop();
    collector.start();
  }

  void crash_and_restart() {
    const pid_t engine = culvert_.engine();
    culvert_.signal(SIGSTOP);  // so that it starts no other engine
    ::kill(engine, SIGKILL);
    ASSERT_TRUE(eventually([&] { return culvert_.engines().empty(); }));
    culvert_.signal(SIGKILL);
    culvert_.wait_exit();
    culvert_.start();
  }

  size_t counter(const std::string& name) const { return std::stoul(culvert_.status("/upstreams/pool/" + name)); }
  Arrivals arrivals() const { return {a_.messages() + b_.messages() + c_.messages(), sent_}; }
  Duration patience() const { return kPatience * (2 + sent_ / 100'000); }
  bool all_are_queued() const {
    return eventually([&] { return counter("queued") == sent_; }, patience());
  }

  testing::AssertionResult all_arrive(const Count& excused = none) const {
    if (eventually([&] { return arrivals().missing() <= excused(); }, patience())) return testing::AssertionSuccess();
    return testing::AssertionFailure() << arrivals().missing() << " of " << sent_ << " are missing";
  }

  size_t lost_by_restarted_collectors() const {
    return GetParam() == SyslogProgram::syslog_ng ? collectors_.size() * kSyslogNgReadAhead : 0;
  }

  Syslogd a_{GetParam()}, b_{GetParam()}, c_{GetParam()};
  const std::vector<Syslogd*> collectors_{&a_, &b_, &c_};
  Culvert culvert_;
  std::optional<Syslogd> sender_;
  std::optional<Socket> application_;
  size_t sent_ = 0;
};

INSTANTIATE_TEST_SUITE_P(, SyslogDelivery, testing::Values(SyslogProgram::rsyslog, SyslogProgram::syslog_ng),
                         testing::PrintToStringParamName());

TEST_P(SyslogDelivery, WhatARollingRestartLosesIsCounted) {
  start();
  restart_each_under_backlog(restart, [&] { return counter("lost") + lost_by_restarted_collectors(); });
  EXPECT_EQ(arrivals().repeated(), 0);
}

TEST_P(SyslogDelivery, ARollingRestartLosesNothingUnreadWithRetry) {
  start(", retry: true");
  restart_each_under_backlog(restart, [&] { return lost_by_restarted_collectors(); });
  const size_t repeated = arrivals().repeated();
  EXPECT_LE(repeated, counter("retried"));
}

TEST_P(SyslogDelivery, ARollingRestartWithDrainLosesAndRepeatsNothing) {
  start();
  const auto drain_and_restart = [&](Syslogd& collector) {
    culvert_.must({"drain", "pool", collector.address()});
    collector.thaw();
    culvert_.must({"drain", "pool", collector.address(), "--wait"});
    restart(collector);
    culvert_.must({"enable", "pool", collector.address()});
  };
  restart_each_under_backlog(drain_and_restart, none);
  EXPECT_EQ(arrivals().repeated(), 0);
  EXPECT_EQ(counter("lost"), 0);
}

// It sends a FIN that covers every message, and only then a reset.
TEST(SyslogNg, WhatItLeavesUnreadInAnOpenWindowIsCounted) {
  Syslogd blocked(SyslogProgram::syslog_ng, free_address());
  const Culvert culvert(
      config_with({.servers = {blocked.address()}, .pipeline = "[decode: syslog, forward: {to: pool, mode: spread}]"}));
  culvert.connect().send(numbered_messages(0, 800));
  ASSERT_TRUE(culvert.closes_one_for("closed"));
  ASSERT_TRUE(eventually([&] { return blocked.has_unread_input(); }));
  blocked.stop();
  EXPECT_TRUE(eventually([&] { return culvert.status("/upstreams/pool/lost") != "0"; }));
}

TEST_P(SyslogDelivery, SendersFarBeyondACollectorsConnectionLimitLoseNothing) {
  start();
  std::vector<Socket> senders;
  while (senders.size() < 50) senders.push_back(culvert_.connect());  // syslog-ng takes 10
  for (Socket& sender : senders) sender.send(next_messages(200));
  EXPECT_TRUE(all_arrive());
  EXPECT_EQ(arrivals().repeated(), 0);
}

TEST_P(SyslogDelivery, ARestartUnderALiveSenderLosesNothing) {
  start();
  log(3 * kBatch);
  ASSERT_TRUE(eventually([&] { return !a_.messages().empty(); }));
  EXPECT_EQ(culvert_.stop(), 0);
  EXPECT_CONTAINS(culvert_.log(), "messages lost: 0; bytes left unread or undelivered: 0");
  culvert_.start();
  log(kBatch);
  EXPECT_TRUE(all_arrive());
}

TEST_P(SyslogDelivery, AQueueKeepsAnOutageThroughARestartAndAnUpgrade) {
  const size_t total = messages_in_an_outage();
  start_in_an_outage();
  log(total / 3);
  ASSERT_TRUE(all_are_queued());
  EXPECT_EQ(culvert_.stop(), 0);
  culvert_.start();
  log(total / 3);
  upgrade_fully(culvert_);
  log(total - sent_);
  ASSERT_TRUE(all_are_queued()) << counter("queued");

  for (Syslogd* collector : collectors_) collector->start();
  ASSERT_TRUE(eventually([&] { return counter("queued") == 0; }, patience()));
  EXPECT_TRUE(all_arrive());
  EXPECT_EQ(arrivals().repeated(), 0);
  EXPECT_EQ(counter("lost"), 0);
}

TEST_P(SyslogDelivery, CrashesLoseOnlyTheLastMomentOfAnOutage) {
  constexpr size_t kCrashes = 3;
  std::random_device random;
  const auto crash_soon = [&] {
    let_pass(random() % 50 * 1ms);
    crash_and_restart();
  };

  // Each round has a batch that must survive, and one that the crash may cut.
  start_in_an_outage();
  for (size_t round = 0; round < kCrashes; ++round) {
    const size_t queued = counter("queued");
    Socket client = culvert_.connect();
    client.send(next_messages(kBatch));
    ASSERT_TRUE(eventually([&] { return counter("queued") == queued + kBatch; }));
    let_pass(kMoment);
    const Background sending([&client, messages = next_messages(kBatch)] { client.send(messages); });
    crash_soon();
  }
  for (Syslogd* collector : collectors_) collector->start();
  for (size_t round = 0; round < kCrashes; ++round) crash_soon();

  for (size_t round = 0; round < kCrashes; ++round) {
    EXPECT_TRUE(eventually([&] { return arrivals().missing(2 * round * kBatch, kBatch) == 0; })) << round;
  }
}

}  // namespace
}  // namespace culvert::test
