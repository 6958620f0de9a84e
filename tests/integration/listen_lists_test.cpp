// Listeners with several addresses.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// A range needs many ports in a row, so each test process has a loopback address of its own, and ports that are below
// those of free_port().
class ListenLists : public testing::Test {
 protected:
  static constexpr int kBase = 10000;

  std::string at(int offset) const { return host_ + ":" + std::to_string(kBase + offset); }
  std::string range(int first, int last) const { return at(first) + "-" + std::to_string(kBase + last); }

  static std::string saying(const std::string& word, const std::string& listen, const std::string& more = "") {
    return "  " + word + ": {listen: " + listen + ", pipeline: [decode: line, reply: " + word + "], " + more + "}\n";
  }
  static std::string file(const std::string& listeners) { return "listeners:\n" + listeners; }
  std::string answer(int offset) const { return connect_to(at(offset)).ask("?\n"); }

  const std::string host_ = "127." + std::to_string(64 + (getpid() >> 16)) + "." + std::to_string(getpid() >> 8 & 255) +
                            "." + std::to_string(getpid() & 255);
};

TEST_F(ListenLists, EveryAddressServesAndStatusShowsThemAsWritten) {
  const Culvert culvert(file(saying("main", "[@main, " + range(0, 2) + ", 'unix:a.sock']")));
  const std::string path = "unix:" + culvert.dir() / "a.sock";
  for (const std::string& address : {culvert.address(), at(0), at(1), at(2), path}) {
    EXPECT_EQ(connect_to(address).ask("?\n"), "main\n") << address;
  }
  EXPECT_FALSE(try_connect(at(3)));
  EXPECT_EQ(culvert.status("/listeners/main/listen"), culvert.address() + ", " + range(0, 2) + ", " + path);
  EXPECT_EQ(occurrences(culvert.log(), "listening on"), 1);
}

TEST_F(ListenLists, AReloadMovesPortsBetweenListenersOrChangesNothing) {
  Culvert culvert(file(saying("main", range(0, 3))));
  Socket early = connect_to(at(0));
  ASSERT_EQ(early.ask("?\n"), "main\n");
  culvert.reload(file(saying("main", range(1, 2)) + saying("other", range(3, 4))));
  EXPECT_FALSE(try_connect(at(0)));
  EXPECT_EQ(early.ask("?\n") + answer(2) + answer(3) + answer(4), "main\nmain\nother\nother\n");

  const Acceptor taken(at(7));
  culvert.configure(file(saying("main", range(1, 9))));
  EXPECT_CONTAINS(culvert.command({"reload"}).err, "cannot listen on " + at(7));
  EXPECT_FALSE(try_connect(at(5)));
  EXPECT_EQ(answer(3), "other\n");
}

TEST_F(ListenLists, MaxConnectionsIsForAllPortsAndNoneIsStarved) {
  const Culvert culvert(file(saying("main", range(0, 1), "max_connections: 1")));
  Socket holder = connect_to(at(0));
  ASSERT_EQ(holder.ask("?\n"), "main\n");
  std::vector<Socket> waiting;
  for (const int offset : {0, 0, 0, 1}) waiting.push_back(connect_to(at(offset)));
  for (Socket& client : waiting) client.send("?\n");
  EXPECT_TRUE(waiting.back().quiet());
  holder.close();
  EXPECT_EQ(waiting.front().read_line(), "main\n");
  waiting.front().close();
  EXPECT_EQ(waiting.back().read_line(), "main\n");
}

TEST_F(ListenLists, ThousandsOfPortsReloadAndUpgradeWithoutTwiceTheDescriptors) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < 4000) GTEST_SKIP() << "the descriptor limit is too low";
  Culvert culvert;
  culvert.configure(file(saying("main", range(0, 2999))));
  culvert.start({.wrapper = {"prlimit", "--nofile=4000"}});
  Socket client = connect_to(at(1500));
  culvert.must({"reload"});
  upgrade_fully(culvert);
  EXPECT_EQ(client.ask("?\n") + answer(0) + answer(2999), "main\nmain\nmain\n");

  culvert.configure(file(saying("main", range(0, 3999))));
  EXPECT_CONTAINS(culvert.command({"reload"}).err, "4000 addresses and ports, each of which takes a descriptor");
}

TEST_F(ListenLists, ADeletedSocketFileComesBackAtAReloadOrAnUpgrade) {
  Culvert culvert(file(saying("main", "[@main, 'unix:a.sock']")));
  const std::string path = culvert.dir() / "a.sock";
  for (const char* command : {"reload", "upgrade", "reload"}) {
    ASSERT_TRUE(std::filesystem::remove(path));
    culvert.must({command});
    culvert.engine();
    EXPECT_EQ(connect_to("unix:" + path).ask("?\n"), "main\n") << command;
  }
  ASSERT_EQ(culvert.stop(), 0);
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(ListenLists, ADeletedAdminSocketComesBackAtAHup) {
  Culvert culvert(file(saying("main", "@main")));
  ASSERT_TRUE(std::filesystem::remove(culvert.dir() / "admin.sock"));
  culvert.signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return culvert.command({"status"}).status == 0; }));
}

}  // namespace
}  // namespace culvert::test
