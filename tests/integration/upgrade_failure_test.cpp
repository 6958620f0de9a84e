// Upgrades that go wrong, and engines and supervisors that die.
#include <algorithm>
#include <csignal>
#include <filesystem>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

constexpr const char* kFailingUpgradeConfig = R"(
workers: 1
listeners:
  main: {listen: @main, pipeline: [decode: line, forward: {to: @server}]}
)";

constexpr size_t kConnectionsInABatch = 64;

class FailedUpgrade : public testing::Test {
 protected:
  // Each is in the middle of a frame.
  void open_clients(size_t count) {
    while (clients_.size() < count) {
      clients_.push_back(culvert_.connect());
      ASSERT_EQ(clients_.back().ask("whole\nha"), "whole\n");
    }
  }

  size_t count_survivors() {
    return std::ranges::count_if(clients_, [](Socket& client) { return client.ask("lf\nha") == "half\n"; });
  }

  void install_script(const std::string& line) {
    write_file(culvert_.binary_path(), "#!/bin/sh\n" + line + "\n", true);
  }

  void install_saboteur(const std::string& fault) {
    install_script("exec python3 '" CULVERT_SOURCE_DIR "/tests/integration/upgrade_saboteur.py' " + fault + " '" +
                   culvert_binary() + "' \"$@\"");
  }

  std::string fail_to_upgrade() {
    const Result result = culvert_.command({"upgrade"});
    EXPECT_EQ(result.status, 1) << result.out;
    return result.err;
  }

  void expect_recovery(size_t survivors) {
    EXPECT_EQ(count_survivors(), survivors);
    EXPECT_EQ(culvert_.connect().ask("new\n"), "new\n");
    EXPECT_EQ(culvert_.engine(), first_engine_);

    culvert_.dir().link("culvert", culvert_binary());
    culvert_.configure(kFailingUpgradeConfig);
    culvert_.must({"upgrade"});
    EXPECT_NE(culvert_.engine(), first_engine_);
    EXPECT_EQ(count_survivors(), survivors);
  }

  Server server_{echo};
  Culvert culvert_{kFailingUpgradeConfig, {{"server", server_.address()}}};
  pid_t first_engine_ = culvert_.engine();
  std::vector<Socket> clients_;
};

TEST_F(FailedUpgrade, TheBinaryIsMissing) {
  open_clients(3);
  std::filesystem::remove(culvert_.binary_path());
  EXPECT_CONTAINS(fail_to_upgrade(), culvert_.binary_path() + ": No such file");
  expect_recovery(3);
}

TEST_F(FailedUpgrade, TheBinaryIsAnotherProgram) {
  open_clients(3);
  install_script("exit 7");
  EXPECT_CONTAINS(fail_to_upgrade(), "exited with status 7");
  expect_recovery(3);
}

TEST_F(FailedUpgrade, TheFileIsRefused) {
  open_clients(3);
  culvert_.configure("listners: {}");
  EXPECT_CONTAINS(fail_to_upgrade(), "culvert.yaml:1:1:");
  expect_recovery(3);
}

TEST_F(FailedUpgrade, ANewPortIsTaken) {
  open_clients(3);
  const Acceptor taken;
  culvert_.configure(std::string(kFailingUpgradeConfig) + "  more: {listen: @taken, pipeline: [echo]}",
                     {{"taken", taken.address()}});
  EXPECT_CONTAINS(fail_to_upgrade(), taken.address());
  expect_recovery(3);
}

TEST_F(FailedUpgrade, AnEngineThatRefusesABatchServesWhatItAlreadyHas) {
  open_clients(100);
  install_saboteur("garble offer 2");
  EXPECT_CONTAINS(fail_to_upgrade(), "bad hand-over record");
  EXPECT_EQ(count_survivors(), 100);
  EXPECT_EQ(culvert_.engines().size(), 2);
  clients_.clear();
  expect_recovery(0);
}

TEST_F(FailedUpgrade, ServiceGoesOnWhileTheBinaryHangsAndAStopIsNotHeldUp) {
  install_script("exec sleep 60");
  Process upgrade(culvert_.command_line({"upgrade"}));
  ASSERT_TRUE(eventually([&] { return culvert_.engines().size() == 2; }));
  EXPECT_EQ(culvert_.connect().ask("new\n"), "new\n");
  EXPECT_CONTAINS(culvert_.command({"upgrade"}).err, "under way");
  EXPECT_EQ(culvert_.stop(), 0);
  EXPECT_EQ(upgrade.wait(), 1);
}

TEST_F(FailedUpgrade, AHangUpSignalInTheMiddleIsNotLost) {
  install_script("exec sleep 60");
  culvert_.signal(SIGUSR2);
  ASSERT_TRUE(eventually([&] { return culvert_.engines().size() == 2; }));
  culvert_.signal(SIGHUP);
  culvert_.must({"status"});
  for (const pid_t engine : culvert_.engines()) {
    if (engine != first_engine_) kill(engine, SIGKILL);
  }
  EXPECT_TRUE(culvert_.logs("reloaded"));
}

struct Sabotage {
  std::string fault;
  size_t lost = 0;  // having been committed

  friend std::ostream& operator<<(std::ostream& out, const Sabotage& sabotage) { return out << sabotage.fault; }
};

class SabotagedUpgrade : public FailedUpgrade, public testing::WithParamInterface<Sabotage> {};

TEST_P(SabotagedUpgrade, TheOldEngineKeepsAllThatWasNotCommitted) {
  const auto& [fault, lost] = GetParam();
  open_clients(100);
  install_saboteur(fault);
  const std::string error = fail_to_upgrade();
  EXPECT_CONTAINS(error, fault.starts_with("kill") ? "killed by signal 9" : "did not answer");
  EXPECT_EQ(contains(error, "are lost: " + std::to_string(lost)), lost > 0) << error;
  expect_recovery(100 - lost);
}

INSTANTIATE_TEST_SUITE_P(AtEachPhase, SabotagedUpgrade,
                         testing::ValuesIn(std::vector<Sabotage>{{"kill hello 1"},
                                                                 {"kill sockets 1"},
                                                                 {"kill ready 1"},
                                                                 {"kill accept 1"},
                                                                 {"kill routes 1"},
                                                                 {"kill offer 1"},
                                                                 {"kill received 1"},
                                                                 {"kill received 2", kConnectionsInABatch},
                                                                 {"kill finish 1", 100},
                                                                 {"kill done 1", 100},
                                                                 {"hang hello 1"},
                                                                 {"hang sockets 1"},
                                                                 {"hang offer 2", kConnectionsInABatch},
                                                                 {"hang finish 1", 100}}));

using Crash = FailedUpgrade;

TEST_F(Crash, OfTheEngineEndsTheServiceWithAFailure) {
  kill(first_engine_, SIGKILL);
  EXPECT_EQ(culvert_.wait_exit(), 1);
  EXPECT_CONTAINS(culvert_.log(), "killed by signal 9");
}

TEST_F(Crash, OfAnUpgradedEngineDoesToo) {
  culvert_.must({"upgrade"});
  kill(culvert_.engine(), SIGKILL);
  EXPECT_EQ(culvert_.wait_exit(), 1);
}

TEST_F(Crash, OfTheSupervisorLeavesNoEngineAndARestartWorks) {
  culvert_.must({"upgrade"});
  open_clients(1);
  culvert_.signal(SIGKILL);
  culvert_.wait_exit();
  EXPECT_NE(clients_[0].wait_end(), End::open);
  ASSERT_TRUE(eventually([&] { return !try_connect(culvert_.address()); }));
  culvert_.start();
  EXPECT_EQ(culvert_.connect().ask("new\n"), "new\n");
}

}  // namespace
}  // namespace culvert::test
