#include <atomic>
#include <csignal>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class Reloading : public ModeTest {
 protected:
  static std::string to(const Server& server, const std::string& stages = "") {
    return config_with({.servers = {server.address()}, .pipeline = pipeline(stages)});
  }

  Server a_{answer_as("a")}, b_{answer_as("b")};
};
IN_EVERY_MODE(Reloading);

TEST_P(Reloading, FiftyTimesUnderTrafficLosesAndRefusesNothing) {
  const Server one(echo), two(echo);
  const Acceptor taken;
  Culvert culvert(to(one));
  const std::string address = culvert.address();
  const size_t descriptors = culvert.open_descriptors();
  {
    std::atomic<bool> done = false;
    const Background stream([&] {
      Socket client = connect_to(address);
      const std::string lines = numbered_lines(200, 50);
      for (; !done; let_pass(2ms)) {
        client.send(lines);
        ASSERT_EQ(sorted_lines(client.read(lines.size())), sorted_lines(lines));
      }
    });
    const Background visitors([&] {
      for (; !done; let_pass(5ms)) ASSERT_EQ(connect_to(address).ask("x\n"), "x\n");
    });
    for (int round = 0; round < 50; ++round) {
      const std::string good = to(round % 2 ? one : two, "drop: never" + std::to_string(round));
      const bool valid = round % 5 != 4;
      if (round == 24) {
        culvert.configure("listeners: {other: {listen: " + taken.address() + ", pipeline: [echo]}}");
      } else {
        culvert.configure(valid ? good : good + "nonsense: 1");
      }
      EXPECT_EQ(culvert.command({"reload"}).status, valid ? 0 : 1) << round;
    }
    done = true;
  }
  EXPECT_TRUE(eventually([&] { return culvert.open_descriptors() <= descriptors + 4; })) << culvert.open_descriptors();
}

TEST_P(Reloading, AnOpenConnectionFollowsTheNewSteps) {
  Culvert culvert(to(a_, "replace: {regex: x, with: old}"));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("x\nx"), "a old\n");
  culvert.reload(to(a_, "replace: {regex: x, with: new}"));
  EXPECT_EQ(client.ask("\n"), "a new\n");
  EXPECT_EQ(culvert.connect().ask("x\n"), "a new\n");
}

TEST_P(Reloading, MessagesFollowTheNewServersButADedicatedConnectionStays) {
  Culvert culvert(to(a_));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  culvert.reload(to(b_));
  EXPECT_EQ(who_answers(client), GetParam() == "connection" ? "a" : "b");
  EXPECT_EQ(who_answers(culvert), "b");
}

TEST_P(Reloading, AConnectionOutlivesItsListenerAndItsUpstream) {
  Culvert culvert(to(a_));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  culvert.reload("listeners: {other: {listen: @other, pipeline: [echo]}}");
  EXPECT_FALSE(try_connect(culvert.address()));
  EXPECT_EQ(culvert.connect("other").ask("x\n"), "x\n");
  EXPECT_EQ(who_answers(client), "a");
  client.close();
  EXPECT_TRUE(eventually([&] { return a_.open() == 0; }));
}

TEST_P(Reloading, ControlNeverWaitsOnAConnectionStalledBothWays) {
  Acceptor acceptor;
  Culvert culvert(
      config_with({.servers = {acceptor.address()}, .pipeline = pipeline(), .top = "shutdown_timeout: 200ms"}));
  Socket client = culvert.connect();
  const std::string line = std::string(9999, 'x') + "\n";
  client.fill(line);
  Socket server = acceptor.accept();
  if (GetParam() != "multiplex") server.fill(line);  // a shared connection is never paused
  culvert.must({"reload"});
  EXPECT_TRUE(culvert.settles_at(1));
  EXPECT_EQ(culvert.stop(), 0);
}

std::string echoing(const std::string& word) {
  return config_with({.pipeline = "[decode: line, replace: {regex: '.+', with: " + word + "}, echo]"});
}

bool comes_to_say(const Culvert& culvert, const std::string& word) {
  return eventually([&] { return culvert.connect().ask("x\n") == word + "\n"; });
}

TEST(Reload, ARefusalSaysWhyAndChangesNothing) {
  const Acceptor taken;
  Culvert culvert(echoing("old"));
  const std::string changed = echoing("new") + "  added: {listen: @added, pipeline: [echo]}\n";
  for (const auto& [more, cause] : Fields{{"nonsense: 1", "nonsense"},
                                          {"broken: [", "culvert.yaml:"},
                                          {"  z: {listen: " + taken.address() + ", pipeline: [echo]}", taken.address()},
                                          {"workers: 3", "workers"},
                                          {"pin_workers: true", "pin_workers"},
                                          {"admin: {socket: admin.sock, metrics: @http}", "admin"}}) {
    culvert.configure(changed + more);
    const Result result = culvert.command({"reload"});
    EXPECT_EQ(result.status, 1) << more;
    EXPECT_CONTAINS(result.err, cause);
    EXPECT_EQ(culvert.connect().ask("x\n"), "old\n");
    EXPECT_FALSE(try_connect(culvert.address("added")));
  }
}

TEST(Reload, HangUpReloadsAndSurvivesABrokenFile) {
  Culvert culvert(echoing("old"));
  culvert.configure(echoing("broken") + "nonsense: 1");
  culvert.signal(SIGHUP);
  ASSERT_TRUE(culvert.logs("nonsense"));
  culvert.configure(echoing("new"));
  culvert.signal(SIGHUP);
  EXPECT_TRUE(comes_to_say(culvert, "new"));
}

TEST(Reload, ListenersCanBeRenamedAndSwapAddresses) {
  const auto two_listeners = [](const std::string& echoes, const std::string& drops) {
    return "listeners:\n  " + echoes + ", pipeline: [echo]}\n  " + drops + ", deny: [127.0.0.1], pipeline: [echo]}";
  };
  Culvert culvert(two_listeners("a: {listen: @one", "b: {listen: @two"));
  culvert.reload(two_listeners("a: {listen: @two", "c: {listen: @one"));
  EXPECT_EQ(culvert.connect("two").ask("x\n"), "x\n");
  EXPECT_EQ(culvert.connect("one").ask("x\n"), "");
}

TEST(Reload, OpenConnectionsStillCountAgainstALimitThatIsRaised) {
  const auto at_most = [](const std::string& count) {
    return config_with({.listener = "max_connections: " + count, .pipeline = "[echo]"});
  };
  Culvert culvert(at_most("1"));
  Socket first = culvert.connect(), second = culvert.connect(), third = culvert.connect();
  ASSERT_EQ(first.ask("x\n"), "x\n");
  culvert.reload(at_most("2"));
  EXPECT_EQ(second.ask("x\n"), "x\n");
  third.send("x\n");
  EXPECT_TRUE(third.quiet());
}

TEST(Reload, WhatTheChecksFoundOutlivesIt) {
  Server server(echo);
  const std::string config = config_with({.servers = {server.address()}, .upstream = "health: {interval: 1h}"});
  Culvert culvert(config);
  ASSERT_EQ(culvert.connect().ask("x\n"), "x\n");
  server.stop();
  culvert.reload(config + "shutdown_timeout: 1s");
  let_pass(kMoment);
  EXPECT_EQ(culvert.server("pool", server.address())["state"], "up");
}

TEST(Reload, OldSnapshotsAreFreed) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "the sanitizer looks for leaks instead";
  const auto large = [](int round) {  // quick to read, but 400 KiB once compiled
    return config_with(
        {.pipeline = "[decode: line, drop: '(" + std::to_string(round) + std::string(50, 'x') + "){1000}', echo]"});
  };
  // Compiling takes several MiB for a moment, on the loader's thread and on the workers'. Left to choose its own
  // threshold, malloc may keep that much at the top of each thread's arena.
  Culvert culvert;
  culvert.configure(large(0));
  culvert.start({.wrapper = {"env", "MALLOC_TRIM_THRESHOLD_=131072"}});
  const auto resident_after = [&](int first, int last) {
    for (int round = first; round <= last; ++round) {
      EXPECT_EQ(culvert.connect().ask("\n"), "\n");
      EXPECT_TRUE(culvert.settles_at(0));
      culvert.reload(large(round));
    }
    culvert.must({"health"});  // which is answered after the reload has given its memory back
    return culvert.resident_bytes();
  };
  const size_t settled = resident_after(1, 5);
  EXPECT_LT(resident_after(6, 25), settled + 2 * kMiB);
}

TEST(Reload, GivesBackTheMemoryOfALargeFile) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "the sanitizers keep freed memory";
  std::string routes;
  for (int number = 0; number < 5000; ++number) {
    routes += "{prefix: 'r" + std::to_string(number) + ".', pipeline: [decode: line, drop: 'a[0-9]+b', echo]}, ";
  }
  Culvert culvert(echoing("small"));
  const size_t small = culvert.resident_bytes();
  culvert.reload(config_with({.listener = "routes: [" + routes + "]", .pipeline = ""}));
  const size_t large = culvert.resident_bytes();
  culvert.reload(echoing("small"));
  EXPECT_TRUE(eventually([&] { return culvert.resident_bytes() < small + (large - small) / 2; }))
      << small << ", " << large << ", " << culvert.resident_bytes();
}

TEST(Reload, AListenerCanMoveFromOneInterfaceToAllAndBack) {
  const std::string port = free_address("");
  const std::string config = config_with({.listener = "allow: [127.0.0.0/8]", .pipeline = "[echo]"});
  Culvert culvert(config, {{"main", "127.0.0.1" + port}});
  culvert.reload(config, {{"main", port}});
  EXPECT_EQ(connect_to("127.0.0.2" + port).ask("x\n"), "x\n");
  culvert.reload(config, {{"main", "127.0.0.1" + port}});
  EXPECT_EQ(connect_to("127.0.0.1" + port).ask("x\n"), "x\n");
  EXPECT_FALSE(try_connect("127.0.0.2" + port));
}

}  // namespace
}  // namespace culvert::test
