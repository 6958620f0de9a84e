#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

const std::string kAdminEcho = "listeners: {main: {listen: @main, pipeline: [echo]}}\n";
const std::string kWithDefaultSocket = kAdminEcho + "admin: {}";

Socket admin_caller(const Culvert& culvert) { return connect_to("unix:" + culvert.dir() / "admin.sock"); }

// A copy of the binary that another user can reach.
Command as_nobody(const TempDir& dir, const Command& arguments) {
  chmod(dir.path().c_str(), 0755);
  std::filesystem::copy_file(culvert_binary(), dir / "copy", std::filesystem::copy_options::skip_existing);
  Command command{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", dir / "copy"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

TEST(AdminSocket, WithNoDaemonACommandSaysSo) {
  Culvert culvert;
  culvert.configure(kAdminEcho);
  for (const Result& result :
       {culvert.command({"status"}), run_culvert({"reload", "--socket", culvert.dir() / "no"})}) {
    EXPECT_EQ(result.status, 1);
    EXPECT_CONTAINS(result.err, "no daemon is running");
  }
}

TEST(AdminSocket, EachFileHasItsOwnByDefault) {
  const Culvert first(kWithDefaultSocket);
  const Culvert second(kWithDefaultSocket);
  EXPECT_EQ(first.status()["pid"], first.pid());
  EXPECT_EQ(second.status()["pid"], second.pid());
}

TEST(AdminSocket, IsFoundByAnySpellingOfTheFile) {
  const Culvert culvert(kWithDefaultSocket);
  const TempDir other;
  EXPECT_EQ(run({"env", "-C", culvert.dir().path(), culvert_binary(), "health", "-c", "./culvert.yaml"}).out,
            "ready\n");
  EXPECT_EQ(run({"env", "-i", "CULVERT_CONFIG=" + culvert.config_path(), culvert_binary(), "health"}).out, "ready\n");
  EXPECT_EQ(run_culvert({"health", "--config", other.link("link.yaml", culvert.config_path())}).out, "ready\n");
}

TEST(AdminSocket, IsFoundWhenTheFileIsBrokenOrGone) {
  for (const std::string& config : {kAdminEcho, kWithDefaultSocket}) {
    const Culvert culvert(config);
    write_file(culvert.config_path(), "listeners: [\"");
    EXPECT_CONTAINS(culvert.command({"reload"}).err, "culvert.yaml:1:");
    std::filesystem::remove(culvert.config_path());
    EXPECT_EQ(culvert.status()["failed_reloads"], 1);
  }
}

TEST(AdminSocket, IsFoundWhenTheFileNowNamesAnother) {
  Culvert culvert(kAdminEcho);
  culvert.configure(kAdminEcho + "admin: {socket: moved.sock}");
  EXPECT_CONTAINS(culvert.command({"reload"}).err, "a change to `admin`");
}

TEST(AdminSocket, IsFoundWhenTheFileBreaksAfterAnUpgradeMovedIt) {
  Culvert culvert(kAdminEcho);
  culvert.configure(kAdminEcho + "admin: {socket: moved.sock}");
  upgrade_fully(culvert);
  write_file(culvert.config_path(), "listeners: [\"");
  EXPECT_EQ(culvert.status()["pid"], culvert.pid());
}

TEST(AdminSocket, HasMode0600WhateverTheUmask) {
  Culvert culvert;
  culvert.configure(kAdminEcho);
  culvert.start({.wrapper = {"sh", "-c", "umask 0; exec \"$@\"", "sh"}});
  struct stat info {};
  ASSERT_EQ(stat((culvert.dir() / "admin.sock").c_str(), &info), 0);
  EXPECT_EQ(info.st_mode & 0777, 0600);
}

TEST(AdminSocket, RefusesAnotherUserEvenIfItsModeIsOpened) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const Culvert culvert(kAdminEcho);
  const std::string socket = culvert.dir() / "admin.sock";
  for (const mode_t mode : {0600, 0666}) {
    chmod(socket.c_str(), mode);
    const Result result = run(as_nobody(culvert.dir(), {"status", "--socket", socket}));
    EXPECT_EQ(result.status, 1);
    EXPECT_CONTAINS(result.err, "for its owner and root");
  }
}

TEST(AdminSocket, RootFindsAnotherUsersDaemon) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  Culvert files;
  files.configure(kWithDefaultSocket);
  Process daemon(as_nobody(files.dir(), {"run", "--config", files.config_path()}));
  EXPECT_TRUE(eventually([&] { return files.command({"health"}).status == 0; })) << daemon.err();
  daemon.signal(SIGTERM);
  EXPECT_EQ(daemon.wait(), 0);
}

TEST(AdminSocket, AStaleOneIsReplacedAndALiveOneIsNot) {
  Culvert culvert(kAdminEcho);
  Culvert rival;
  rival.configure(kAdminEcho + "admin: {socket: " + culvert.dir() / "admin.sock" + "}");
  EXPECT_EQ(rival.command({"run"}).status, 1);
  EXPECT_EQ(culvert.status()["pid"], culvert.pid());

  culvert.signal(SIGKILL);
  culvert.wait_exit();
  ASSERT_TRUE(eventually([&] { return contains(culvert.command({"status"}).err, "no daemon is running"); }));
  rival.start();
  EXPECT_EQ(rival.status()["pid"], rival.pid());
}

TEST(AdminSocket, StuckCallersBlockNothing) {
  Culvert culvert(kAdminEcho);
  std::vector<Socket> stuck;
  for (int count = 0; count < 200; ++count) stuck.emplace_back(admin_caller(culvert)).send("{\"comm");
  EXPECT_EQ(culvert.must({"reload"}), "reloaded\n");
  EXPECT_EQ(culvert.connect().ask("ping\n"), "ping\n");
  EXPECT_NE(stuck.front().wait_end(), End::open);
  EXPECT_EQ(culvert.stop(), 0);
}

TEST(AdminSocket, BadRequestsGetTheirCause) {
  const Culvert culvert(kAdminEcho);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"status\n", "one line of JSON"},
      {"\xff\n", "one line of JSON"},
      {"{\"command\":" + std::string(8000, '[') + std::string(8000, ']') + "}\n", "one line of JSON"},
      {"{\"command\":\"fly\"}\n", "no command 'fly'"},
      {"{\"command\":\"drain\"}\n", "not found"},
      {std::string(20'000, ' '), "longer than 16 KiB"},
  };
  for (const auto& [request, cause] : cases) EXPECT_CONTAINS(admin_caller(culvert).ask(request), cause);
}

TEST(AdminSocket, AnswersARequestThatTricklesAndHalfCloses) {
  const Culvert culvert(kAdminEcho);
  Socket caller = admin_caller(culvert);
  caller.trickle("{\"command\":\"health\"}\r\n");
  caller.finish();
  EXPECT_EQ(caller.read_all(), "{\"ready\":true}\n");
}

}  // namespace
}  // namespace culvert::test
