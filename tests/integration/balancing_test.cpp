#include <atomic>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

std::string entry_for(const Server& server, const std::string& options) {
  return "{address: " + server.address() + ", " + options + "}";
}

class Balancing : public ModeTest {
 protected:
  void start(const std::vector<std::string>& servers, const std::string& upstream = "") {
    culvert_.configure(config_with({.servers = servers, .upstream = upstream, .pipeline = pipeline()}));
    culvert_.start();
  }

  Server a_{answer_as("a")}, b_{answer_as("b")}, c_{answer_as("c")};
  Culvert culvert_;
};
IN_EVERY_MODE(Balancing);

TEST_P(Balancing, RoundRobinFollowsTheWeightsOverAllWorkers) {
  start({a_.address(), entry_for(b_, "weight: 2"), entry_for(c_, "weight: 3")});
  Tally counts = tally(culvert_, 120);
  EXPECT_NEAR(counts["a"], 20, 3);
  EXPECT_NEAR(counts["b"], 40, 3);
  EXPECT_NEAR(counts["c"], 60, 3);
}

TEST_P(Balancing, HashKeepsAClientOnItsServerAndMovesOnlyThoseOfOneThatLeaves) {
  start({a_.address(), b_.address(), c_.address()}, "balance: hash");
  Fields homes;
  Tally counts;
  for (int host = 1; host <= 60; ++host) {
    const std::string ip = "127.0.1." + std::to_string(host);
    ++counts[homes[ip] = who_answers(culvert_, ip)];
  }
  EXPECT_EQ(counts.size(), 3);
  culvert_.reload(
      config_with({.servers = {b_.address(), a_.address()}, .upstream = "balance: hash", .pipeline = pipeline()}));
  for (const auto& [ip, home] : homes) {
    const std::string now = who_answers(culvert_, ip);
    EXPECT_TRUE(home == "c" ? now == "a" || now == "b" : now == home) << ip << ": " << home << ", then " << now;
  }
}

TEST_P(Balancing, FailoverStaysWithItsServerUntilThatIsOut) {
  start({entry_for(c_, "backup: true"), a_.address(), b_.address()},
        "balance: failover, health: {interval: 20ms, timeout: 5s}");
  EXPECT_EQ(tally(culvert_, 6), (Tally{{"a", 6}}));
  a_.stop();
  ASSERT_TRUE(culvert_.becomes("pool", a_.address(), "down"));
  const Server again(answer_as("a"), a_.address());
  ASSERT_TRUE(culvert_.becomes("pool", a_.address(), "up"));
  culvert_.must({"reload"});
  culvert_.must({"upgrade"});
  EXPECT_EQ(tally(culvert_, 6), (Tally{{"b", 6}}));

  Socket client = culvert_.connect();
  ASSERT_EQ(who_answers(client), "b");
  culvert_.must({"drain", "pool", b_.address()});
  EXPECT_TRUE(eventually([&] { return culvert_.server("pool", b_.address())["connections"] == "0"; }));
  EXPECT_EQ(who_answers(client), GetParam() == "connection" ? "" : "a");
  culvert_.must({"enable", "pool", b_.address()});
  EXPECT_EQ(tally(culvert_, 6), (Tally{{"a", 6}}));
}

TEST_P(Balancing, FailoverNeedsNoChecks) {
  start({"@dead", a_.address(), b_.address()}, "balance: failover");
  EXPECT_EQ(tally(culvert_, 6), (Tally{{"a", 6}}));
}

TEST_P(Balancing, FailoverKeepsAServerThatOnceFailedWhileItsFirstDialLasts) {
  start({"@later", a_.address(), b_.address()}, "balance: failover, connect_delay: 100ms");
  ASSERT_EQ(who_answers(culvert_), "a");
  const Server later(answer_as("later"), culvert_.address("later"));
  ASSERT_TRUE(culvert_.becomes("pool", later.address(), "up"));
  culvert_.must({"drain", "pool", a_.address()});
  Socket first = culvert_.connect(), second = culvert_.connect();
  EXPECT_EQ(who_answers(first), "later");
  EXPECT_EQ(who_answers(second), "later");
  EXPECT_EQ(b_.accepted(), 0);
}

TEST_P(Balancing, AFailedConnectTriesTheNextServerAndPutsThatOneDown) {
  start({"@dead", a_.address()});
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"a", 4}}));
  Fields dead = culvert_.server("pool", culvert_.address("dead"));
  EXPECT_EQ(dead["state"], "down");
  EXPECT_CONTAINS(dead["last_error"], "refused");
}

TEST_P(Balancing, ABackupServesOnlyWhileEveryOtherServerIsDown) {
  start({"@later", a_.address(), entry_for(b_, "backup: true")});
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"a", 4}}));
  a_.stop();
  ASSERT_TRUE(eventually([&] { return culvert_.server("pool", a_.address())["connections"] == "0"; }));
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"b", 4}}));
  const Server later(answer_as("later"), culvert_.address("later"));
  EXPECT_TRUE(eventually([&] { return tally(culvert_, 4) == Tally{{"later", 4}}; }));
}

TEST(Balance, LeastPicksTheServerWithFewestConnections) {
  const Server a(answer_as("a")), b(answer_as("b"));
  const Culvert culvert(config_with({.servers = {a.address(), b.address()}, .upstream = "balance: least"}));
  std::map<std::string, std::vector<Socket>> clients;
  const auto add_clients = [&](int count) {
    while (count-- > 0) {
      Socket client = culvert.connect();
      const std::string server = who_answers(client);
      clients[server].push_back(std::move(client));
    }
  };
  add_clients(8);
  ASSERT_EQ(clients["a"].size(), 4);
  clients["a"].clear();
  ASSERT_TRUE(culvert.settles_at(4));
  add_clients(4);
  EXPECT_EQ(clients["a"].size(), 4);
}

TEST(Balance, WithNoServerTheClientIsResetButEachIsStillTried) {
  const Culvert culvert(config_with({.servers = {"@one", "@two"}}));
  EXPECT_EQ(culvert.connect().wait_end(), End::reset);
  EXPECT_EQ(culvert.close_reason(), "connect_failed");
  const Server server(answer_as("a"), culvert.address("two"));
  EXPECT_EQ(who_answers(culvert), "a");
}

// Answers PING as it is told to, and other lines with its name.
struct Patient {
  explicit Patient(const std::string& name)
      : server([this, name](Socket& socket) {
          for (std::string line; !(line = socket.read_line()).empty();) {
            if (line != "PING\n") {
              socket.send(name + " " + line);
              continue;
            }
            const bool passes = well;
            ++checks;
            socket.trickle(passes ? "role: +PONG\n" : "-LOADING\n");
            return;
          }
        }) {}

  std::atomic<bool> well = true;
  std::atomic<int> checks = 0;
  Server server;
};

constexpr auto kPings = R"(health: {interval: 40ms, timeout: 5s, rise: 2, fall: 3, send: "PING\n", expect: +PONG})";

class Health : public Balancing {};
IN_EVERY_MODE(Health);

TEST_P(Health, AServerLeavesAfterFallFailuresAndReturnsAfterRisePasses) {
  Patient one("one"), two("two");
  start({one.server.address(), two.server.address()}, kPings);
  ASSERT_TRUE(culvert_.becomes("pool", one.server.address(), "up"));
  int before = one.checks;
  one.well = false;
  ASSERT_TRUE(culvert_.becomes("pool", one.server.address(), "down"));
  EXPECT_GE(one.checks - before, 3);
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"two", 4}}));
  before = one.checks;
  one.well = true;
  ASSERT_TRUE(culvert_.becomes("pool", one.server.address(), "up"));
  EXPECT_GE(one.checks - before, 2);
  EXPECT_EQ(tally(culvert_, 8).size(), 2);
}

TEST_P(Health, ClientsWaitForTheFirstRoundWhichRunsAtOnceOnItsOwnPort) {
  Acceptor checked;
  start({a_.address()}, "health: {interval: 1h, timeout: 20s, expect: ok, port: " + port_of(checked.address()) + "}");
  Socket client = culvert_.connect();
  client.send("x\n");
  Socket check = checked.accept();
  EXPECT_TRUE(client.quiet());
  EXPECT_EQ(a_.accepted(), 0);
  check.send("ok");
  EXPECT_EQ(client.read_line(), "a x\n");
  EXPECT_FALSE(checked.try_accept()) << "one check for the process, not one for each worker";
}

TEST_P(Health, AServerThatNeverPassedGetsNoClient) {
  Patient sick("sick"), well("well");
  sick.well = false;
  start({sick.server.address(), well.server.address()}, kPings);
  EXPECT_EQ(tally(culvert_, 6), (Tally{{"well", 6}}));
}

TEST(HealthCheck, WithEveryServerDownTheClientIsResetUntried) {
  Patient sick("sick");
  sick.well = false;
  const Culvert culvert(config_with({.servers = {sick.server.address()}, .upstream = kPings}));
  EXPECT_EQ(culvert.connect().wait_end(), End::reset);
  EXPECT_EQ(culvert.close_reason(), "no_server");
}

TEST(HealthCheck, ASilentServerFailsAtTheTimeout) {
  const Sink silent;
  const Culvert culvert(
      config_with({.servers = {silent.address()}, .upstream = "health: {timeout: 200ms, expect: x}"}));
  EXPECT_EQ(culvert.connect().wait_end(), End::reset);
  EXPECT_NE(culvert.server("pool", silent.address())["last_error"], "");
}

TEST(HealthCheck, AFailedConnectDoesNotOverruleTheChecks) {
  Server gone(answer_as("gone"));
  const Server server(answer_as("a"));
  const Culvert culvert(
      config_with({.servers = {gone.address(), server.address()}, .upstream = "health: {interval: 1h}"}));
  ASSERT_TRUE(eventually([&] { return tally(culvert, 2).size() == 2; }));
  gone.stop();
  EXPECT_EQ(tally(culvert, 4), (Tally{{"a", 4}}));
  EXPECT_EQ(culvert.server("pool", gone.address())["state"], "up");
}

TEST(HealthCheck, OnDownDecidesWhetherOpenConnectionsEnd) {
  for (const std::string on_down : {"keep", "close"}) {
    Patient patient("a");
    const Culvert culvert(
        config_with({.servers = {patient.server.address()}, .upstream = kPings + (", on_down: " + on_down)}));
    Socket client = culvert.connect();
    ASSERT_EQ(who_answers(client), "a");
    patient.well = false;
    ASSERT_TRUE(culvert.becomes("pool", patient.server.address(), "down"));
    if (on_down == "keep") {
      EXPECT_EQ(who_answers(client), "a");
    } else {
      EXPECT_NE(client.wait_end(), End::open);
      EXPECT_EQ(culvert.close_reason(), "server_down");
    }
  }
}

TEST_P(Health, OnDownCloseEndsTheConnectionsToThatServer) {
  Patient patient("a");
  start({patient.server.address()}, kPings + std::string(", on_down: close"));
  Socket client = culvert_.connect();
  ASSERT_TRUE(who_answers(client) == "a");
  patient.well = false;
  EXPECT_TRUE(eventually([&] { return culvert_.server("pool", patient.server.address())["connections"] == "0"; }));
}

}  // namespace
}  // namespace culvert::test
