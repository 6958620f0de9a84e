// A server's max_connections, and the line of clients that wait for a place.

#include <array>
#include <atomic>
#include <deque>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

std::string limited(const std::string& address, int most) {
  return "{address: " + address + ", max_connections: " + std::to_string(most) + "}";
}

[[nodiscard]] bool has_waiting(const Culvert& culvert, size_t count) {
  return eventually([&] { return culvert.status("/upstreams/pool/waiting_clients") == std::to_string(count); });
}

// Each is in line before the next connects, and has sent its number.
std::deque<Socket> line_up(const Culvert& culvert, size_t count) {
  std::deque<Socket> clients;
  while (clients.size() < count) {
    clients.push_back(culvert.connect());
    clients.back().send(std::to_string(clients.size()) + "\n");
    EXPECT_TRUE(has_waiting(culvert, clients.size()));
  }
  return clients;
}

void expect_turns_in_order(const Culvert& culvert, std::deque<Socket> clients) {
  for (size_t number = 1; !clients.empty(); ++number, clients.pop_front()) {
    ASSERT_EQ(clients.front().read_line(), "a " + std::to_string(number) + "\n");
    EXPECT_TRUE(has_waiting(culvert, clients.size() - 1));
  }
}

// In these modes, a client has connections of its own.
class ServerLimit : public ModeTest {
 protected:
  std::string config(int most) const {
    return config_with({.servers = {limited(a_.address(), most)}, .pipeline = pipeline()});
  }

  Server a_{answer_as("a")};
};
INSTANTIATE_TEST_SUITE_P(, ServerLimit, testing::Values("connection", "spread"), name_of_parameter);

TEST_P(ServerLimit, ClientsWaitInTurnOverAllWorkers) {
  const Culvert culvert(config(1));
  Socket first = culvert.connect();
  ASSERT_EQ(who_answers(first), "a");
  std::deque<Socket> clients = line_up(culvert, 6);
  EXPECT_EQ(a_.accepted(), 1);
  first.close();
  expect_turns_in_order(culvert, std::move(clients));
}

TEST_P(ServerLimit, PlacesAndTurnsLastThroughAReloadAndAnUpgrade) {
  const Culvert culvert(config(1));
  Socket first = culvert.connect();
  ASSERT_EQ(who_answers(first), "a");
  std::deque<Socket> clients = line_up(culvert, 6);
  culvert.must({"reload"});
  upgrade_fully(culvert);
  EXPECT_TRUE(has_waiting(culvert, 6));
  EXPECT_EQ(a_.accepted(), 1);
  first.close();
  expect_turns_in_order(culvert, std::move(clients));
}

TEST_P(ServerLimit, ARaisedLimitLetsTheFirstInLineIn) {
  Culvert culvert(config(1));
  Socket first = culvert.connect();
  ASSERT_EQ(who_answers(first), "a");
  std::deque<Socket> clients = line_up(culvert, 3);
  culvert.reload(config(3));
  EXPECT_EQ(clients[0].read_line(), "a 1\n");
  EXPECT_EQ(clients[1].read_line(), "a 2\n");
  EXPECT_TRUE(has_waiting(culvert, 1));
}

TEST(ServerLimits, ABurstIsServedInTheOrderOfItsConnects) {
  const Server a(answer_as("a"));
  const Culvert culvert(config_with({.servers = {limited(a.address(), 1)}}));
  Socket first = culvert.connect();
  ASSERT_EQ(who_answers(first), "a");
  std::deque<Socket> clients;
  while (clients.size() < 20) clients.push_back(culvert.connect());
  ASSERT_TRUE(has_waiting(culvert, clients.size()));
  first.close();
  for (; !clients.empty(); clients.pop_front()) ASSERT_EQ(who_answers(clients.front()), "a");
}

TEST(ServerLimits, AFullServerIsPassedOverButNotForABackup) {
  const Server a(answer_as("a")), b(answer_as("b")), backup(answer_as("backup"));
  const Culvert culvert(config_with({.servers = {limited(a.address(), 1), limited(b.address(), 3),
                                                 "{address: " + backup.address() + ", backup: true}"}}));
  std::deque<Socket> clients;
  Tally counts;
  while (clients.size() < 4) ++counts[who_answers(clients.emplace_back(culvert.connect()))];
  EXPECT_EQ(counts, (Tally{{"a", 1}, {"b", 3}}));
  line_up(culvert, 1);
  EXPECT_EQ(backup.accepted(), 0);
}

TEST(ServerLimits, UnderHashAClientWaitsForItsOwnServerAndHoldsUpNoOther) {
  const Server a(answer_as("a")), b(answer_as("b"));
  const Culvert culvert(
      config_with({.servers = {limited(a.address(), 1), limited(b.address(), 1)}, .upstream = "balance: hash"}));
  Fields clients_of;
  for (int host = 1; clients_of.size() < 2; ++host) {
    const std::string ip = "127.0.1." + std::to_string(host);
    clients_of[who_answers(culvert, ip)] = ip;
  }
  Socket holder = culvert.connect("main", clients_of["a"]);
  ASSERT_EQ(who_answers(holder), "a");
  Socket next = culvert.connect("main", clients_of["a"]);
  ASSERT_TRUE(has_waiting(culvert, 1));
  EXPECT_EQ(who_answers(culvert, clients_of["b"]), "b");
  holder.close();
  EXPECT_EQ(who_answers(next), "a");
}

TEST(ServerLimits, TheWaitEndsAtQueueTimeoutOrWithTheClientButNotAtIdleTimeout) {
  const Server a(answer_as("a"));
  const Culvert culvert(R"(
upstreams: {pool: {servers: [@a]}}
listeners:
  main: {listen: @main, pipeline: [forward: {to: pool}]}
  brief: {listen: @brief, idle_timeout: 50ms, pipeline: [forward: {to: pool, queue_timeout: 300ms}]})",
                        {{"a", limited(a.address(), 1)}});
  Socket first = culvert.connect();
  ASSERT_EQ(who_answers(first), "a");
  EXPECT_EQ(culvert.connect("brief").wait_end(), End::reset);
  EXPECT_EQ(culvert.close_reason(), "queue_timeout");
  line_up(culvert, 1).front().reset();
  EXPECT_TRUE(has_waiting(culvert, 0));
}

TEST(ServerLimits, ACrowdIsServedWithinTheLimit) {
  std::atomic<int> busy = 0;
  std::atomic<bool> was_passed = false;
  // It counts until it answers, since it learns of a close only some time after culvert has made it.
  const Server server([&](Socket& socket) {
    if (++busy > 3) was_passed = true;
    const std::string line = socket.read_line();
    --busy;
    socket.send("a " + line);
  });
  const Culvert culvert(config_with({.servers = {limited(server.address(), 3)}, .top = "workers: 4"}));
  in_parallel(24, [&](int) { EXPECT_EQ(tally(culvert, 10), (Tally{{"a", 10}})); });
  EXPECT_FALSE(was_passed);
}

TEST(ServerLimits, SharedConnectionsKeepToItOverAllWorkers) {
  const Server a(answer_as("a"));
  const Culvert culvert(
      config_with({.servers = {limited(a.address(), 2)}, .pipeline = lines_in_mode("multiplex"), .top = "workers: 4"}));
  in_parallel(8, [&](int) { EXPECT_EQ(tally(culvert, 10), (Tally{{"a", 10}})); });
  EXPECT_LE(a.accepted(), 2);
}

TEST(ServerLimits, ASharedConnectionGivesUpTheOnlyPlaceAndAMirrorNeverWaits) {
  const Server a(answer_as("a"));
  const Culvert culvert(R"(
upstreams: {pool: {servers: [@a]}}
listeners:
  main: {listen: @main, pipeline: [forward: {to: pool}]}
  shared: {listen: @shared, pipeline: [decode: line, forward: {to: pool, mode: multiplex, match: order}]}
  mirrored: {listen: @mirrored, pipeline: [decode: line, mirror: {to: pool}, echo]})",
                        {{"a", limited(a.address(), 1)}});
  Socket sharer = culvert.connect("shared");
  ASSERT_EQ(who_answers(sharer), "a");
  Socket single = culvert.connect();
  ASSERT_EQ(who_answers(single), "a");
  Socket mirrored = culvert.connect("mirrored");
  EXPECT_EQ(mirrored.ask("x\n"), "x\n");
  EXPECT_TRUE(eventually([&] { return culvert.status("/upstreams/pool/lost") == "1"; }));
  sharer.send("again\n");
  ASSERT_TRUE(has_waiting(culvert, 1));
  single.close();
  EXPECT_EQ(sharer.read_line(), "a again\n");
}

TEST(ServerLimits, UpstreamsAndListenersThatLeadToOneAddressPassItsOneConnectionOn) {
  const Server device(answer_as("a"));
  const Culvert culvert(R"(
workers: 4
upstreams: {pool: {servers: [@device]}}
listeners:
  main: {listen: @main, pipeline: [decode: line, forward: {to: pool, mode: multiplex, match: order, connections: 1}]}
  direct: {listen: @direct, pipeline: [decode: line, forward: {to: @device, mode: multiplex, match: order}]}
  short: {listen: @short, pipeline: [decode: {line: {max_length: 100}}, forward: {to: pool, mode: multiplex, match: order}]})",
                        {{"device", device.address()}});
  in_parallel(6, [&](int number) {
    Socket client = culvert.connect(std::array{"main", "direct", "short"}.at(number % 3));
    for (int count = 0; count < 30; ++count) {
      const std::string line = std::to_string(number * 100 + count) + "\n";
      ASSERT_EQ(client.ask(line), "a " + line);
    }
  });
  EXPECT_EQ(device.accepted(), 1);
}

TEST(ServerLimits, WaitingSendersShareTheirDialsOfADeadServer) {
  const std::string dead = free_address();
  const Culvert culvert(
      config_with({.servers = {dead}, .pipeline = "[decode: line, forward: {to: pool, mode: spread, match: none}]"}));
  std::deque<Socket> senders;
  while (senders.size() < 200) senders.emplace_back(culvert.connect()).send("x\n");
  ASSERT_TRUE(culvert.settles_at(senders.size()));
  ASSERT_TRUE(culvert.becomes("pool", dead, "down"));
  EXPECT_LT(std::stoul(culvert.server("pool", dead).at("connect_failures")), senders.size() / 2);
  const Sink back(dead);
  EXPECT_TRUE(eventually([&] { return back.line_count() == senders.size(); }));
}

}  // namespace
}  // namespace culvert::test
