// Names, `on_down: wait`, `slow_start`, `port: same` and `source`.

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>
#include <sstream>

#include "tests/support/dns_server.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

using testing::HasSubstr;

constexpr const char* kQuickChecks = "health: {interval: 20ms, timeout: 5s, rise: 1, fall: 1}";

std::string named(const std::string& name, const std::string& address) {
  return "{name: " + name + ", address: " + address + "}";
}

// For each server, a client's IP that `hash` gives it.
Fields clients_by_server(const Culvert& culvert) {
  Fields clients;
  for (int host = 1; host < 100 && clients.size() < 2; ++host) {
    const std::string ip = "127.0.1." + std::to_string(host);
    clients[who_answers(culvert, ip)] = ip;
  }
  return clients;
}

class ServerChoice : public ModeTest {
 protected:
  std::string config(const std::string& first, const std::string& upstream) const {
    return config_with(
        {.servers = {named("one", first), named("two", b_.address())}, .upstream = upstream, .pipeline = pipeline()});
  }

  Server a_{answer_as("a")}, b_{answer_as("b")};
};
IN_EVERY_MODE(ServerChoice);

TEST_P(ServerChoice, ANameKeepsItsKeysAndItsDrainWhenItsAddressChanges) {
  Culvert culvert(config(a_.address(), "balance: hash"));
  Fields homes;
  for (int host = 1; host <= 30; ++host) {
    const std::string ip = "127.0.1." + std::to_string(host);
    homes[ip] = who_answers(culvert, ip);
  }
  culvert.must({"drain", "pool", "one"});
  const Server moved(answer_as("a"));
  culvert.reload(config(moved.address(), "balance: hash"));
  upgrade_fully(culvert);
  EXPECT_EQ(culvert.server("pool", moved.address())["name"], "one");
  EXPECT_EQ(culvert.server("pool", moved.address())["state"], "draining");
  culvert.must({"enable", "pool", "one"});
  for (const auto& [ip, home] : homes) EXPECT_EQ(who_answers(culvert, ip), home) << ip;
  EXPECT_GT(moved.accepted(), 0);
}

TEST_P(ServerChoice, KeysWaitForTheirServerWhileOthersGoOn) {
  const Culvert culvert(config(a_.address(), std::string("balance: hash, on_down: wait, ") + kQuickChecks));
  const Fields clients = clients_by_server(culvert);
  a_.stop();
  ASSERT_TRUE(culvert.logs("server one is down"));
  Socket waiting = culvert.connect("main", clients.at("a"));
  waiting.send("kept\n");
  EXPECT_EQ(who_answers(culvert, clients.at("b")), "b");
  upgrade_fully(culvert);
  EXPECT_TRUE(waiting.quiet());
  const auto has_waiting = [&](const std::string& count) {
    return eventually([&] { return culvert.status("/upstreams/pool/waiting_clients") == count; });
  };
  EXPECT_TRUE(has_waiting("1"));
  const Server again(answer_as("a"), a_.address());
  EXPECT_EQ(waiting.read_line(), "a kept\n");
  EXPECT_TRUE(has_waiting("0"));
}

TEST_P(ServerChoice, KeysWaitWithoutChecksTooUntilADrainMovesThem) {
  const Culvert culvert(config(a_.address(), "balance: hash, on_down: wait"));
  const Fields clients = clients_by_server(culvert);
  a_.stop();
  ASSERT_TRUE(eventually([&] { return culvert.server("pool", a_.address())["connections"] == "0"; }));
  Socket waiting = culvert.connect("main", clients.at("a"));
  waiting.send("kept\n");
  ASSERT_TRUE(culvert.logs("server one is down"));
  EXPECT_TRUE(waiting.quiet());
  culvert.must({"drain", "pool", "one"});
  EXPECT_EQ(waiting.read_line(), "b kept\n");
}

TEST_P(ServerChoice, ClientsAndChecksAreDialledFromTheSource) {
  const auto peer_of = [](const Socket& socket) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    getpeername(socket.fd(), reinterpret_cast<sockaddr*>(&peer), &size);
    std::array<char, INET_ADDRSTRLEN> text{};
    return std::string(inet_ntop(AF_INET, &peer.sin_addr, text.data(), text.size()));
  };
  const Server server([&](Socket& socket) { answer_as(peer_of(socket))(socket); });
  const Server checked([&](Socket& socket) { socket.send(peer_of(socket)); });
  const Culvert culvert(config_with(
      {.servers = {server.address()},
       .upstream =
           "source: 127.0.7.7, health: {expect: '127.0.7.7', timeout: 5s, port: " + port_of(checked.address()) + "}",
       .pipeline = pipeline()}));
  EXPECT_EQ(who_answers(culvert), "127.0.7.7");
}

TEST_P(ServerChoice, KeysWaitForANamedHostThatHasNoAddress) {
  DnsServer dns;
  const auto with_first = [&](const std::string& address) {
    return config(address, "balance: hash, on_down: wait") + "dns: {servers: [" + dns.address() + "]}\n";
  };
  Culvert culvert(with_first(a_.address()));
  const Fields clients = clients_by_server(culvert);
  culvert.reload(with_first("one.test:" + port_of(a_.address())));
  ASSERT_TRUE(culvert.logs("cannot resolve one.test"));
  Socket waiting = culvert.connect("main", clients.at("a"));
  waiting.send("kept\n");
  EXPECT_TRUE(culvert.logs("server one is down: its host has no address"));
  EXPECT_EQ(who_answers(culvert, clients.at("b")), "b");
  dns.answer("one.test", {"127.0.0.1"});
  EXPECT_EQ(waiting.read_line(), "a kept\n");
}

TEST_P(ServerChoice, AServerThatReturnsStartsSlowlyButNotOneThatWasThereAtTheStart) {
  const Culvert culvert(config(a_.address(), std::string("slow_start: 1h, ") + kQuickChecks));
  EXPECT_EQ(tally(culvert, 20), (Tally{{"a", 10}, {"b", 10}}));
  a_.stop();
  ASSERT_TRUE(culvert.becomes("pool", a_.address(), "down"));
  const Server again(answer_as("a"), a_.address());
  ASSERT_TRUE(culvert.becomes("pool", a_.address(), "up"));
  upgrade_fully(culvert);
  EXPECT_GT(tally(culvert, 40)["b"], 34);
  b_.stop();
  ASSERT_TRUE(culvert.becomes("pool", b_.address(), "down"));
  EXPECT_EQ(tally(culvert, 5), (Tally{{"a", 5}}));
}

// With a disk queue and without.
class OneSendersKeys : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, OneSendersKeys, testing::Values("memory", "disk"), name_of_parameter);

TEST_P(OneSendersKeys, ForAServerThatIsUpGoPastThoseThatWait) {
  const auto lines = [](int from) {
    std::string text;
    for (int number = from; number < from + 200; ++number) {
      text += std::to_string(number % 20) + " " + std::to_string(number) + "\n";
    }
    return text;
  };
  Sink a, b;
  const std::string queue = GetParam() == "disk" ? "queue: {path: keys.queue}, " : "";
  const Culvert culvert(config_with({.servers = {named("one", a.address()), named("two", b.address())},
                                     .upstream = queue + "balance: hash, key: {split: ' ', index: 0}, on_down: wait",
                                     .pipeline = "[decode: line, forward: {to: pool, mode: spread, match: none}]"}));
  Socket sender = culvert.connect();
  sender.send(lines(0));
  ASSERT_TRUE(eventually([&] { return a.line_count() + b.line_count() == 200; }));
  const size_t of_a = a.line_count(), of_b = b.line_count();
  ASSERT_GT(of_a * of_b, 0);

  a.server().stop();
  ASSERT_TRUE(eventually([&] { return culvert.server("pool", a.address())["connections"] == "0"; }));
  for (const size_t round : {2, 3}) {
    sender.send(lines(static_cast<int>(round) * 200));
    ASSERT_TRUE(eventually([&] { return b.line_count() == round * of_b; }));
  }
  const Sink again(a.address());
  ASSERT_TRUE(eventually([&] { return again.line_count() == 2 * of_a; }));
  std::istringstream received(again.received());
  for (int key = 0, number = 0, last = 0; received >> key >> number; last = number) EXPECT_GT(number, last);
  EXPECT_EQ(b.line_count(), 3 * of_b);
}

TEST(SamePort, EachOfAClientsPortsLeadsToOneServerAndAClosedOnePutsNoneDown) {
  const std::string control = free_address(), data = free_address(), closed = free_address();
  const auto on = [](const std::string& host, const std::string& address) { return host + ":" + port_of(address); };
  const Server a_control(answer_as("a"), on("127.0.8.1", control)), a_data(answer_as("a-data"), on("127.0.8.1", data));
  const Server b_control(answer_as("b"), on("127.0.8.2", control)), b_data(answer_as("b-data"), on("127.0.8.2", data));
  const Culvert culvert(R"(
upstreams: {pool: {servers: [127.0.8.1, 127.0.8.2], port: same, balance: hash}}
listeners:
  main: {listen: @main, pipeline: [forward: {to: pool}]}
  data: {listen: @data, pipeline: [forward: {to: pool}]}
  closed: {listen: @closed, pipeline: [forward: {to: pool}]})",
                        {{"main", control}, {"data", data}, {"closed", closed}});
  const Fields clients = clients_by_server(culvert);
  ASSERT_EQ(clients.size(), 2);
  Socket open = culvert.connect("main", clients.at("a"));
  ASSERT_EQ(who_answers(open), "a");
  upgrade_fully(culvert);
  EXPECT_EQ(who_answers(open), "a");
  EXPECT_EQ(culvert.server("pool", "127.0.8.1")["connections"], "1");

  EXPECT_EQ(culvert.connect("closed").wait_end(), End::reset);
  for (const auto& [server, ip] : clients) {
    Socket client = culvert.connect("data", ip);
    EXPECT_EQ(who_answers(client), server + "-data");
  }
  culvert.must({"drain", "pool", "127.0.8.1"});
  EXPECT_EQ(who_answers(culvert, clients.at("a")), "b");
}

TEST(SamePort, IsTheOneThatAProxyHeaderNamesAlsoForOneWayMessages) {
  const Sink sink;
  const Culvert culvert(config_with({.servers = {"127.0.0.1"},
                                     .upstream = "port: same",
                                     .listener = "proxy_protocol: {trusted: [127.0.0.0/8]}",
                                     .pipeline = "[decode: line, forward: {to: pool, mode: spread, match: none}]"}));
  Socket client = culvert.connect();
  client.send("PROXY TCP4 127.0.9.1 127.0.9.2 4000 " + port_of(sink.address()) + "\r\nhello\n");
  EXPECT_TRUE(eventually([&] { return sink.received() == "hello\n"; }));
}

TEST(FailoverStatus, NamesTheActiveServerWhoseNameKeepsThatRoleAtANewAddress) {
  const Server a(answer_as("a")), b(answer_as("b")), moved(answer_as("moved"));
  const auto config = [&](const Server& second) {
    return config_with(
        {.servers = {named("one", a.address()), named("two", second.address())}, .upstream = "balance: failover"});
  };
  Culvert culvert(config(b));
  Socket open = culvert.connect();
  ASSERT_EQ(who_answers(open), "a");
  culvert.must({"drain", "pool", "one"});
  EXPECT_NE(open.wait_end(), End::open);
  culvert.must({"enable", "pool", "one"});
  culvert.reload(config(moved));
  EXPECT_EQ(who_answers(culvert), "moved");
  EXPECT_EQ(culvert.server("pool", moved.address())["active"], "true");
  EXPECT_EQ(culvert.server("pool", a.address())["active"], "false");
  EXPECT_THAT(culvert.command({"drain", "pool", "three"}).err, HasSubstr("has no server three"));
}

}  // namespace
}  // namespace culvert::test
