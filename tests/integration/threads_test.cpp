// One thread that is held up does not hold up the others.
#include "tests/support/threads.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

constexpr const char* kWithMetrics = "admin: {socket: admin.sock, metrics: @http}\n";

std::string http_get(const Culvert& culvert, const std::string& path) {
  Socket socket = culvert.connect("http");
  socket.send("GET " + path + " HTTP/1.1\r\n\r\n");
  return socket.read_all();
}

class StuckWorker : public testing::Test {
 protected:
  // Each worker has one client, and has been asked for its figures, when worker 1 gets stuck.
  void SetUp() override {
    for (int count = 0; count < 2; ++count) ASSERT_EQ(who_answers(clients_.emplace_back(culvert_.connect())), "a");
    ASSERT_EQ(culvert_.status("/workers/1/connections"), "1");
    if (!stuck_.emplace(culvert_.engine(), "worker-1")) GTEST_SKIP() << "ptrace is not allowed here";
  }

  static std::string to(const Server& server) {
    return config_with({.servers = {server.address()},
                        .upstream = "health: {interval: 50ms, fall: 1}, on_down: close",
                        .top = kWithMetrics});
  }

  Server a_{answer_as("a")}, b_{answer_as("b")};
  Culvert culvert_{to(a_)};
  std::vector<Socket> clients_;
  std::optional<StuckThread> stuck_;
};

TEST_F(StuckWorker, IsReportedByItsLastFiguresAndTheOthersExactly) {
  ASSERT_EQ(who_answers(clients_[0]), "a");
  clients_[1].send("?\n");
  const std::string requests = R"(culvert_bytes_total{listener="main",direction="request"} )";
  EXPECT_CONTAINS(http_get(culvert_, "/metrics"), requests + "6\n");
  EXPECT_EQ(culvert_.status("/workers/1/connections"), "1");
  stuck_.reset();
  ASSERT_EQ(clients_[1].read_line(), "a ?\n");
  EXPECT_CONTAINS(http_get(culvert_, "/metrics"), requests + "8\n");
}

TEST_F(StuckWorker, FailsTheHealthCheckUntilItRunsAgain) {
  EXPECT_CONTAINS(http_get(culvert_, "/healthz"), " 503 ");
  EXPECT_CONTAINS(culvert_.command({"health"}).err, "does not answer");
  EXPECT_CONTAINS(culvert_.command({"connections"}).err, "does not answer");
  stuck_.reset();
  EXPECT_TRUE(eventually([&] { return contains(http_get(culvert_, "/healthz"), " 200 "); }));
}

TEST_F(StuckWorker, IsPassedOverOnceAClientHasWaitedForIt) {
  EXPECT_EQ(who_answers(culvert_), "a");
  Socket unlucky = culvert_.connect();
  unlucky.send("?\n");
  ASSERT_TRUE(culvert_.settles_at(3));
  for (int count = 0; count < 10; ++count) ASSERT_EQ(who_answers(culvert_), "a");
  stuck_.reset();
  EXPECT_EQ(unlucky.read_line(), "a ?\n");
}

TEST_F(StuckWorker, DoesNotHoldUpAReloadAndTakesItLater) {
  culvert_.reload(to(b_));
  EXPECT_EQ(who_answers(culvert_), "b");
  stuck_.reset();
  ASSERT_TRUE(eventually([&] { return culvert_.command({"health"}).status == 0; }));
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"b", 4}}));
}

TEST_F(StuckWorker, DelaysAnUpgradeButNotItsScrapes) {
  Process upgrade(culvert_.command_line({"upgrade"}));
  ASSERT_TRUE(eventually([&] { return culvert_.engines().size() == 2; }));
  EXPECT_CONTAINS(http_get(culvert_, "/metrics"), " 200 ");
  EXPECT_EQ(who_answers(culvert_), "a");
  EXPECT_TRUE(upgrade.running());
  stuck_.reset();
  EXPECT_EQ(upgrade.wait(), 0);
  for (Socket& client : clients_) EXPECT_EQ(who_answers(client), "a");
}

TEST(StuckControlThread, HoldsUpNeitherAcceptsNorHealthChangesNorShedding) {
  std::atomic<bool> is_healthy = true;
  const Server server([&](Socket& socket) {
    for (std::string line; !(line = socket.read_line()).empty();) socket.send(is_healthy ? line : "sick\n");
  });
  const Culvert culvert(
      config_with({.servers = {server.address()},
                   .upstream = R"(health: {interval: 50ms, send: "ok\n", expect: ok}, on_down: close)",
                   .listener = "max_connections: 3",
                   .pipeline = "[decode: line, forward: {to: pool}]",
                   .top = "memory_limit: 4MiB"}));
  const StuckThread stuck(culvert.engine(), "culvert");
  if (!stuck) GTEST_SKIP() << "ptrace is not allowed here";

  std::vector<Socket> clients;
  for (int count = 0; count < 3; ++count) ASSERT_EQ(clients.emplace_back(culvert.connect()).ask("x\n"), "x\n");
  Socket waiting = culvert.connect();
  clients[2].send(std::string(8 * kMiB, 'x'));
  EXPECT_EQ(clients[2].wait_end(), End::reset);
  EXPECT_EQ(waiting.ask("x\n"), "x\n");

  is_healthy = false;
  EXPECT_NE(clients[0].wait_end(), End::open);
  EXPECT_NE(clients[1].wait_end(), End::open);
}

TEST(StuckBoss, FailsTheHealthCheckButNotAScrape) {
  const Culvert culvert(config_with({.pipeline = "[echo]", .top = kWithMetrics}));
  const StuckThread stuck(culvert.engine(), "boss");
  if (!stuck) GTEST_SKIP() << "ptrace is not allowed here";
  EXPECT_CONTAINS(http_get(culvert, "/healthz"), " 503 ");
  EXPECT_CONTAINS(http_get(culvert, "/metrics"), " 200 ");
}

// The file is a FIFO, which keeps a reload waiting until the test closes it.
class BlockedReload : public testing::Test {
 protected:
  static std::string saying(const std::string& word) {
    return config_with(
        {.pipeline = "[decode: line, replace: {regex: x, with: " + word + "}, echo]", .top = kWithMetrics});
  }

  void SetUp() override {
    culvert_.configure(saying("new"));
    text_ = read_file(culvert_.config_path());
    std::filesystem::remove(culvert_.config_path());
    ASSERT_EQ(::mkfifo(culvert_.config_path().c_str(), 0600), 0);
    reload_.emplace(command("reload"));
    ASSERT_TRUE(eventually([&] {
      fifo_ = Descriptor(::open(culvert_.config_path().c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
      return static_cast<bool>(fifo_);
    }));
  }

  Command command(const std::string& name) const {
    return {culvert_binary(), name, "--socket", culvert_.dir() / "admin.sock"};
  }

  void unblock() {
    ASSERT_EQ(::write(fifo_.get(), text_.data(), text_.size()), std::ssize(text_));
    fifo_ = {};
  }

  std::string answer() const { return culvert_.connect().ask("x\n"); }

  Culvert culvert_{saying("old")};
  std::string text_;
  std::optional<Process> reload_;
  Descriptor fifo_;
};

TEST_F(BlockedReload, HoldsUpNeitherClientsNorCommands) {
  EXPECT_EQ(answer(), "old\n");
  EXPECT_CONTAINS(http_get(culvert_, "/metrics"), "culvert_connections");
  EXPECT_CONTAINS(http_get(culvert_, "/healthz"), " 200 ");
  EXPECT_EQ(run(command("status")).status, 0);
  EXPECT_TRUE(reload_->running());
  unblock();
  EXPECT_EQ(reload_->wait(), 0);
  EXPECT_EQ(answer(), "new\n");
}

TEST_F(BlockedReload, IsFollowedByOneThatWasAskedForMeanwhile) {
  culvert_.configure(saying("newer"));
  culvert_.signal(SIGHUP);
  ASSERT_EQ(run(command("status")).status, 0);
  unblock();
  EXPECT_EQ(reload_->wait(), 0);
  EXPECT_TRUE(eventually([&] { return answer() == "newer\n"; }));
}

TEST_F(BlockedReload, IsCalledOffByAStop) {
  EXPECT_EQ(culvert_.stop(), 0);
  EXPECT_EQ(reload_->wait(), 1);
  EXPECT_CONTAINS(reload_->err(), "stopping");
}

TEST_F(BlockedReload, IsCalledOffByAnUpgrade) {
  const pid_t before = culvert_.engine();
  culvert_.configure(saying("newer"));
  culvert_.must({"upgrade"});
  EXPECT_EQ(reload_->wait(), 1);
  EXPECT_NE(culvert_.engine(), before);
  EXPECT_EQ(answer(), "newer\n");
}

TEST_F(BlockedReload, ThatWasCalledOffIsNotAppliedLater) {
  write_file(culvert_.binary_path(), "#!/bin/sh\nexit 7\n", true);
  ASSERT_EQ(run(command("upgrade")).status, 1);
  EXPECT_EQ(reload_->wait(), 1);
  unblock();
  ASSERT_TRUE(eventually([&] { return thread_named(culvert_.engine(), "loader") == 0; }));
  ASSERT_EQ(run(command("health")).status, 0);
  EXPECT_EQ(answer(), "old\n");
}

TEST(Threads, OfAnIdleDaemonDoNotWakeUp) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "the sanitizers have threads of their own";
  const Server server(echo);
  const Culvert culvert(config_with({.servers = {"localhost:" + port_of(server.address())}, .top = kWithMetrics}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("x\n"), "x\n");
  EXPECT_CONTAINS(http_get(culvert, "/metrics"), " 200 ");
  const pid_t engine = culvert.engine();
  EXPECT_TRUE(eventually([&] {
    const size_t before = sleeps_of(engine);
    let_pass(2s);
    return sleeps_of(engine) == before;
  }));
}

TEST(Threads, OnlyTheBossIsScheduledInBatches) {
  if (::sched_getscheduler(0) != SCHED_OTHER) GTEST_SKIP() << "the daemon would keep this test's policy";
  const Culvert culvert(config_with({.pipeline = "[echo]"}));
  EXPECT_EQ(::sched_getscheduler(thread_named(culvert.engine(), "boss")), SCHED_BATCH);
  EXPECT_EQ(::sched_getscheduler(thread_named(culvert.engine(), "worker-0")), SCHED_OTHER);
  EXPECT_EQ(::sched_getscheduler(culvert.engine()), SCHED_OTHER);
}

TEST(Threads, LeaveTheirDescriptorsOutOfWhatClientsMayTake) {
  const Server server(echo);
  Culvert culvert;
  culvert.configure(config_with({.servers = {server.address()}, .top = std::string(kWithMetrics) + "workers: 16"}));
  culvert.start({.wrapper = {"prlimit", "--nofile=176:176"}});
  std::vector<Socket> clients;
  for (int count = 0; count < 80; ++count) clients.emplace_back(culvert.connect()).send("x\n");
  ASSERT_TRUE(culvert.logs("wait in the backlog"));
  EXPECT_CONTAINS(http_get(culvert, "/healthz"), " 200 ");
  for (Socket& client : clients) {
    ASSERT_EQ(client.read_line(), "x\n");
    client.close();
  }
}

TEST(DebugLog, TellsOfAcceptsDnsAnswersReloadsAndUpgrades) {
  const Culvert culvert(config_with({.servers = {"localhost:1"}, .pipeline = "[echo]", .top = "log: {level: debug}"}));
  ASSERT_EQ(culvert.connect().ask("x\n"), "x\n");
  culvert.must({"reload"});
  culvert.must({"upgrade"});
  for (const char* line : {"to listener main, on worker 0", "DNS: localhost: ", "reload: loading", "has taken over"}) {
    EXPECT_TRUE(culvert.logs(line)) << line;
  }
}

}  // namespace
}  // namespace culvert::test
