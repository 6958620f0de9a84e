#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class AdminCommands : public testing::Test {
 protected:
  nlohmann::json connections(Command options = {}) const {
    options.insert(options.begin(), {"connections", "--json"});
    return nlohmann::json::parse(culvert_.must(options));
  }

  // A client of server `a`, which a drain of `b` makes certain.
  Socket client_of_a() const {
    culvert_.must({"drain", "pool", b_.address()});
    Socket client = culvert_.connect();
    EXPECT_EQ(client.ask("hi\n"), "a hi\n");
    culvert_.must({"enable", "pool", b_.address()});
    return client;
  }

  static bool taps(const Process& tap, size_t times = 1) {
    return eventually([&] { return occurrences(tap.err(), "# tapping") == times; });
  }

  Server a_{answer_as("a")};
  Server b_{answer_as("b")};
  Culvert culvert_{R"(
upstreams: {pool: {servers: [@a, @b]}}
listeners:
  main: {listen: @main, pipeline: [decode: line, forward: {to: pool}, encode: line]}
  back: {listen: @back, pipeline: [decode: line, replace: {regex: secret, with: hidden}, echo]})",
                   {{"a", a_.address()}, {"b", b_.address()}}};
};

TEST_F(AdminCommands, StatusCountsConnectionsAndTraffic) {
  const Socket client = client_of_a();
  auto status = culvert_.status();
  EXPECT_EQ("culvert " + status["version"].get<std::string>() + "\n", run_culvert({"--version"}).out);
  EXPECT_TRUE(status["workers"][0].at("cpu").is_null());
  EXPECT_EQ(status["workers"][0]["connections"].get<int>() + status["workers"][1]["connections"].get<int>(), 1);
  EXPECT_EQ(status["listeners"]["main"]["listen"], culvert_.address());
  EXPECT_EQ(status["listeners"]["main"]["connections"], 1);
  EXPECT_EQ(status["listeners"]["main"]["request_bytes"], 3);
  EXPECT_EQ(status["listeners"]["main"]["reply_bytes"], 5);
  EXPECT_EQ(culvert_.server("pool", a_.address())["connections"], "1");
}

TEST_F(AdminCommands, StatusShowsWhyAServerIsDown) {
  a_.stop();
  for (int count = 0; count < 4; ++count) EXPECT_EQ(culvert_.connect().ask("hi\n"), "b hi\n");
  const std::string text = culvert_.must({"status"});
  EXPECT_CONTAINS(text, culvert_.address());
  EXPECT_CONTAINS(text, "refused");
}

TEST_F(AdminCommands, ConnectionsAreListedFilteredAndClosed) {
  Socket first = culvert_.connect("back", "127.0.0.8");
  Socket second = culvert_.connect("back", "127.0.0.9");
  ASSERT_EQ(first.ask("1\n") + second.ask("22\n"), "1\n22\n");
  EXPECT_EQ(connections().size(), 2);
  EXPECT_CONTAINS(culvert_.must({"connections"}), first.local_address());

  const auto chosen = connections({"--client", "::ffff:127.0.0.9"});
  ASSERT_EQ(chosen.size(), 1);
  EXPECT_EQ(chosen[0]["client"], second.local_address());
  EXPECT_EQ(chosen[0]["request_bytes"], 3);

  const std::string id = chosen[0]["id"].dump();
  culvert_.must({"connections", "--close", id});
  EXPECT_NE(second.wait_end(), End::open);
  EXPECT_EQ(first.ask("still\n"), "still\n");
  EXPECT_EQ(connections({"--closed"}).at(0)["reason"], "admin");
  EXPECT_CONTAINS(culvert_.must({"connections", "--closed"}), "admin");
  EXPECT_CONTAINS(culvert_.command({"connections", "--close", id}).err, "no open connection has id " + id);
}

TEST_F(AdminCommands, DrainKeepsOpenConnectionsAndEnableUndoesIt) {
  Socket client = client_of_a();
  EXPECT_CONTAINS(culvert_.must({"drain", "pool", a_.address()}), "1 connection still open");
  EXPECT_EQ(culvert_.server("pool", a_.address())["state"], "draining");
  for (int count = 0; count < 4; ++count) EXPECT_EQ(culvert_.connect().ask("hi\n"), "b hi\n");
  EXPECT_EQ(client.ask("hi\n"), "a hi\n");

  culvert_.must({"enable", "pool", a_.address()});
  EXPECT_TRUE(eventually([&] { return culvert_.connect().ask("hi\n") == "a hi\n"; }));
}

TEST_F(AdminCommands, DrainWaitsThroughAReloadAndAnUpgrade) {
  Socket client = client_of_a();
  Process drain(culvert_.command_line({"drain", "pool", a_.address(), "--wait"}));
  ASSERT_TRUE(culvert_.becomes("pool", a_.address(), "draining"));
  culvert_.must({"reload"});
  EXPECT_EQ(culvert_.must({"upgrade"}), "upgraded: 1 connection moved\n");
  EXPECT_EQ(drain.wait(kMoment), std::nullopt) << drain.out() << drain.err();
  client.close();
  EXPECT_EQ(drain.wait(), 0);
  EXPECT_EQ(culvert_.server("pool", a_.address())["state"], "draining");
}

TEST_F(AdminCommands, DrainClosesOnRequest) {
  Socket client = client_of_a();
  EXPECT_CONTAINS(culvert_.must({"drain", "pool", a_.address(), "--close", "--wait"}), "drained");
  EXPECT_NE(client.wait_end(), End::open);
  EXPECT_EQ(culvert_.close_reason(), "drained");
}

TEST_F(AdminCommands, AnUnknownNameIsNamed) {
  for (const auto& [command, name] : std::vector<std::pair<Command, std::string>>{
           {{"drain", "puddle", a_.address()}, "puddle"},
           {{"enable", "pool", "127.0.0.1:1"}, "127.0.0.1:1"},
           {{"tap", "side"}, "side"},
       }) {
    const Result result = culvert_.command(command);
    EXPECT_EQ(result.status, 1);
    EXPECT_CONTAINS(result.err, name);
  }
}

TEST_F(AdminCommands, TapShowsSizesBothWaysAndNoPayload) {
  Socket client = client_of_a();
  Process tap(culvert_.command_line({"tap", "main", "--count", "2"}));
  ASSERT_TRUE(taps(tap));
  client.ask("private\n");
  EXPECT_EQ(tap.wait(), 0);
  const auto lines = lines_of(tap.out());
  ASSERT_EQ(lines.size(), 2);
  EXPECT_CONTAINS(lines[0], client.local_address() + " request 7 B");
  EXPECT_CONTAINS(lines[1], "reply   9 B");
  EXPECT_FALSE(contains(tap.out(), "private"));
}

TEST_F(AdminCommands, TapShowsOneClientsPayloadAfterTheStages) {
  Process tap(culvert_.command_line({"tap", "back", "--payload", "--client", "127.0.0.9", "--count", "1"}));
  ASSERT_TRUE(taps(tap));
  culvert_.connect("back", "127.0.0.8").ask("other\n");
  culvert_.connect("back", "127.0.0.9").ask("secret\x1b[2J\n");
  EXPECT_EQ(tap.wait(), 0);
  EXPECT_CONTAINS(tap.out(), R"("hidden\x1b[2J")");
}

TEST_F(AdminCommands, TapGoesOnAfterAReloadAndAnUpgrade) {
  Socket client = client_of_a();
  const Process tap(culvert_.command_line({"tap", "main", "--payload"}));
  ASSERT_TRUE(taps(tap));
  culvert_.must({"reload"});
  culvert_.connect().ask("reloaded\n");
  EXPECT_TRUE(eventually([&] { return contains(tap.out(), "reloaded"); }));
  culvert_.must({"upgrade"});
  ASSERT_TRUE(taps(tap, 2)) << tap.err();
  client.ask("upgraded\n");
  EXPECT_TRUE(eventually([&] { return contains(tap.out(), "upgraded"); }));
}

TEST_F(AdminCommands, AStoppedTapLosesMessagesAndTrafficDoesNot) {
  Process tap(culvert_.command_line({"tap", "back", "--payload"}));
  ASSERT_TRUE(taps(tap));
  tap.signal(SIGSTOP);
  std::string lines;
  for (int count = 0; count < 100'000; ++count) lines += std::string(99, 'x') + '\n';
  Socket client = culvert_.connect("back");
  const Background sender([&] { client.send(lines); });
  EXPECT_TRUE(client.read(lines.size()) == lines);
  tap.signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return contains(tap.err(), "more not shown"); }));
}

TEST_F(AdminCommands, TopDrawsOnATerminalAndRestoresIt) {
  EXPECT_CONTAINS(culvert_.command({"top"}).err, "needs a terminal");
  Process top({"script", "-qec", culvert_binary() + " top --config " + culvert_.config_path(), "/dev/null"},
              {.open_input = true});
  ASSERT_TRUE(eventually([&] { return contains(top.out(), b_.address()); })) << top.out();
  const Socket client = client_of_a();
  EXPECT_TRUE(eventually([&] { return contains(top.out(), "█"); }));
  top.write("q");
  EXPECT_EQ(top.wait(), 0);
  EXPECT_TRUE(top.out().ends_with("\x1b[?1049l"));
}

}  // namespace
}  // namespace culvert::test
