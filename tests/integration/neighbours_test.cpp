#include <poll.h>

#include <algorithm>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

// These judge by the order of events. tests/bench/live measures the waits.
namespace culvert::test {
namespace {

size_t count_answered(const std::vector<Socket>& clients) {
  return std::ranges::count_if(clients, [](const Socket& client) {
    pollfd readable{.fd = client.fd(), .events = POLLIN};
    return ::poll(&readable, 1, 0) > 0;
  });
}

class SlowMessage : public ModeTest {};
IN_EVERY_MODE(SlowMessage);

TEST_P(SlowMessage, IsABadFrameOfWhichNothingPassesWhileOthersGoOn) {
  const Server server(echo);
  const Culvert culvert(config_with({.servers = {server.address()},
                                     .pipeline = pipeline(R"(replace: {regex: '[\w.]+@[\w.]+|\d{4}', with: '*'})"),
                                     .top = "workers: 1"}));
  Socket quiet = culvert.connect(), greedy = culvert.connect();
  greedy.send(std::string(512 * kKiB, '1') + "\n");
  EXPECT_EQ(quiet.ask("pin 1234\n"), "pin *\n");
  EXPECT_EQ(greedy.read_all(), "");
  Fields entry = culvert.access_entry();
  EXPECT_EQ(entry["reason"], "bad_frame");
  EXPECT_CONTAINS(entry["detail"], "ms of CPU to replace");

  const std::string padding(2 * kMiB, ' ');
  const Background sender([&] { quiet.send(padding + "1234\nnext 1234\n"); });
  EXPECT_TRUE(quiet.read_line() == padding + "*\n");
  EXPECT_EQ(quiet.read_line(), "next *\n");
}

TEST(Neighbours, AreServedBetweenTheSlowCallsOfOneRead) {
  constexpr size_t kCalls = 100;
  const Sink sink;
  Culvert culvert;
  culvert.dir().write("slow.lua", R"(
function on_message(message)
  if message.bytes == "slow" then for _ = 1, 1e6 do end end
end)");
  culvert.configure(config_with({.servers = {sink.address()},
                                 .pipeline = "[decode: line, script: slow.lua, forward: {to: pool, mode: multiplex, "
                                             "match: none, connections: 1}]",
                                 .top = "workers: 1"}));
  culvert.start();
  Socket quiet = culvert.connect(), greedy = culvert.connect();
  std::string calls;
  for (size_t count = 0; count < kCalls; ++count) calls += "slow\n";
  greedy.send(calls);
  ASSERT_TRUE(eventually([&] { return sink.line_count() > 0; }));
  quiet.send("quiet\n");
  ASSERT_TRUE(eventually([&] { return sink.line_count() == kCalls + 1; }));
  EXPECT_TRUE(sink.received().ends_with("slow\n"));
}

TEST(Neighbours, AreServedDuringABurstOfHandshakes) {
  Authority authority;
  const Certificate site = authority.issue({.names = {"localhost"}, .rsa_bits = 3072});
  const Culvert culvert(config_with({.listener = "tls: {cert: " + site.cert + ", key: " + site.key + "}",
                                     .pipeline = "[echo]",
                                     .top = "workers: 1"}));
  Socket quiet = culvert.connect();
  ASSERT_TRUE(quiet.connect_tls());
  std::vector<Socket> crowd;
  while (crowd.size() < 400) crowd.push_back(culvert.connect());
  ASSERT_TRUE(culvert.settles_at(crowd.size() + 1));

  // They all come in one turn, with the quiet client last.
  const std::string hello = client_hello({});
  const pid_t engine = culvert.engine();
  ::kill(engine, SIGSTOP);
  for (Socket& client : crowd) client.send(hello);
  quiet.send("x\n");
  ::kill(engine, SIGCONT);
  EXPECT_EQ(quiet.read_line(), "x\n");
  EXPECT_LT(count_answered(crowd), crowd.size());
  EXPECT_TRUE(eventually([&] { return count_answered(crowd) == crowd.size(); }));
}

TEST(Neighbours, AListenerInAnOutageLeavesDescriptorsForTheOthers) {
  Culvert culvert;
  culvert.configure(R"(
listeners:
  main: {listen: @main, pipeline: [decode: syslog_lf, forward: {to: @down, mode: spread}]}
  other: {listen: @other, pipeline: [echo]})");
  culvert.start({.wrapper = {"prlimit", "--nofile=256:256"}});
  std::vector<Socket> clients;
  while (clients.size() < 300) clients.emplace_back(culvert.connect()).send("<13>x\n");
  ASSERT_TRUE(culvert.logs("listener main: at max_connections or the descriptor limit"));
  EXPECT_GT(std::stoi(culvert.status("/listeners/main/connections")), 80);
  for (int count = 0; count < 10; ++count) ASSERT_EQ(clients.emplace_back(culvert.connect("other")).ask("x\n"), "x\n");
  for (Socket& client : clients) client.reset();
}

TEST(Neighbours, DoNotWaitForTheRateThatClosedClientsHadReserved) {
  const Culvert culvert(config_with({.pipeline = "[decode: line, rate_limit: {bytes: 1000, per: listener}, echo]"}));
  Socket first = culvert.connect(), greedy = culvert.connect();
  const std::string second_worth = std::string(1000, 'x') + "\n";
  ASSERT_EQ(first.ask(second_worth), second_worth);
  greedy.send(std::string(60000, 'x') + "\n");
  ASSERT_TRUE(eventually([&] { return contains(culvert.must({"connections", "--json"}), "60001"); }));
  culvert.must({"connections", "--close", "2"});
  EXPECT_EQ(first.ask("x\n"), "x\n");
}

TEST(Limits, ANewLimitForEachClientCountsOpenConnections) {
  Culvert culvert(config_with({.pipeline = "[echo]"}));
  std::vector<Socket> open;
  while (open.size() < 3) ASSERT_EQ(open.emplace_back(culvert.connect()).ask("x\n"), "x\n");
  culvert.reload(config_with({.listener = "max_connections_per_client: 2", .pipeline = "[echo]"}));
  EXPECT_EQ(culvert.connect().ask("x\n"), "");
  EXPECT_EQ(open[2].ask("x\n"), "x\n");
  open.erase(open.begin() + 1, open.end());
  ASSERT_TRUE(culvert.settles_at(1));
  EXPECT_EQ(culvert.connect().ask("x\n"), "x\n");
}

TEST(Limits, RoutesThatAreWrittenAlikeEachHaveTheirOwnRate) {
  const std::string steps = "pipeline: [decode: line, rate_limit: {bytes: 1, per: listener}, echo]";
  const Culvert culvert(
      config_with({.listener = "routes: [{prefix: a, " + steps + "}, {prefix: b, " + steps + "}]", .pipeline = ""}));
  const std::string long_line = std::string(1000, 'a') + "\n";
  ASSERT_EQ(culvert.connect().ask(long_line), long_line);
  EXPECT_EQ(culvert.connect().ask("b\n"), "b\n");
}

TEST(AccessLog, IsWrittenAtEveryLogLevel) {
  const Culvert culvert(config_with({.pipeline = "[echo]", .top = "log: {level: error, format: json}"}));
  EXPECT_EQ(culvert.connect().ask("x\n"), "x\n");
  EXPECT_EQ(culvert.close_reason(), "closed");
}

}  // namespace
}  // namespace culvert::test
