#include <sys/ioctl.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <set>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// One-way lines, in the mode that the parameter names.
class Delivery : public testing::TestWithParam<std::string> {
 protected:
  static std::string config(ConfigParts parts, const std::string& forward = "") {
    parts.pipeline = "[decode: line, forward: {to: pool, match: none, mode: " + GetParam() + forward + "}]";
    parts.top = "workers: 1\n" + parts.top;
    return config_with(parts);
  }
};
INSTANTIATE_TEST_SUITE_P(, Delivery, testing::Values("spread", "multiplex"), name_of_parameter);

size_t lost(const Culvert& culvert) { return std::stoul(culvert.status("/upstreams/pool/lost")); }

size_t count_distinct(const std::string& text) {
  const std::vector<std::string> lines = lines_of(text);
  return std::set(lines.begin(), lines.end()).size();
}

size_t unread_in(const Socket& socket) {
  int unread = 0;
  ioctl(socket.fd(), FIONREAD, &unread);
  return unread;
}

bool comes_to_hold_unread(const Socket& socket, size_t bytes) {
  return eventually([&] { return unread_in(socket) == bytes; });
}

std::string whole_lines(const std::string& text) { return text.substr(0, text.rfind('\n') + 1); }

TEST_P(Delivery, AServerThatSendsAFinUnderBacklogGetsWholeLinesToTheEndAndTheRestGoOn) {
  Acceptor restarting;
  const Sink other;
  const Culvert culvert(
      config({.servers = {restarting.address(), "{address: " + other.address() + ", backup: true}"}}));
  const std::string sent = numbered_lines(20'000, 997);
  Socket client = culvert.connect();
  const Background sender([&] { client.send(sent); });
  Socket link = restarting.accept();
  ASSERT_TRUE(eventually([&] { return std::stoul(culvert.status("/buffered_bytes")) > 512 * kKiB; }));
  restarting.stop();
  link.send_fin();
  const std::string first = link.read_all();
  EXPECT_EQ(link.end(), End::fin);
  EXPECT_TRUE(eventually([&] { return first.size() + other.received().size() == sent.size(); }));
  EXPECT_TRUE(first + other.received() == sent);
  EXPECT_EQ(lost(culvert), 0);
}

TEST_P(Delivery, OfAKilledServerOnlyWhatReachedItIsLostAndThatIsCounted) {
  Acceptor hung;
  const Sink other;
  const Culvert culvert(config({.servers = {hung.address(), "{address: " + other.address() + ", backup: true}"}}));
  constexpr size_t kCount = 100'000;
  Socket client = culvert.connect();
  const Background sender([&] { client.send(numbered_lines(kCount, 100)); });
  Socket link = hung.accept();
  ASSERT_TRUE(eventually([&] { return std::stoul(culvert.status("/buffered_bytes")) > 512 * kKiB; }));
  hung.stop();
  link.close();
  ASSERT_TRUE(eventually([&] { return other.line_count() + lost(culvert) >= kCount; })) << other.line_count();
  EXPECT_EQ(count_distinct(other.received()) + lost(culvert), kCount);
  EXPECT_LT(lost(culvert), 3000) << "its receive buffer holds about 1,300";
  EXPECT_TRUE(culvert.logs(std::to_string(lost(culvert)) + " messages are lost (server_reset"));
}

TEST_P(Delivery, RetrySendsWhatAKilledServerHadNotReadOnceMore) {
  Acceptor hung;
  const Sink other;
  const Culvert culvert(
      config({.servers = {hung.address(), "{address: " + other.address() + ", backup: true}"}}, ", retry: true"));
  const std::string sent = numbered_lines(500, 100);
  Socket client = culvert.connect();
  client.send(sent);
  Socket link = hung.accept();
  ASSERT_TRUE(comes_to_hold_unread(link, sent.size()));
  hung.stop();
  link.close();
  EXPECT_TRUE(eventually([&] { return other.received() == sent; }));
  EXPECT_EQ(lost(culvert), 0);
  EXPECT_NE(culvert.status("/upstreams/pool/retried"), "0");
}

TEST_P(Delivery, WhatAServerLeavesUnreadBehindAFinAndAResetIsCounted) {
  Acceptor server;
  const Culvert culvert(config({.servers = {server.address()}}));
  Socket client = culvert.connect();
  client.send(numbered_lines(500, 100));
  Socket link = server.accept();
  ASSERT_TRUE(comes_to_hold_unread(link, numbered_lines(500, 100).size()));
  link.send_fin();
  link.close();
  EXPECT_TRUE(eventually([&] { return lost(culvert) == 500; })) << lost(culvert);
}

TEST_P(Delivery, ACloseNotifyDoesNotExcuseTheResetBehindIt) {
  Authority authority;
  const Certificate own = authority.server();
  Acceptor server;
  const Culvert culvert(config({.servers = {server.address()}, .upstream = "tls: {ca: " + authority.ca() + "}"}));
  Socket client = culvert.connect();
  client.send(numbered_lines(300, 100));
  Socket link = server.accept();
  ASSERT_TRUE(link.accept_tls({.cert = own.cert, .key = own.key}));
  ASSERT_TRUE(eventually([&] { return unread_in(link) > 30'000; }));
  link.finish();
  let_pass(kMoment);
  link.close();
  EXPECT_TRUE(eventually([&] { return lost(culvert) == 300; })) << lost(culvert);
}

TEST_P(Delivery, AServerThatClosesEachNewConnectionGoesDownThoughItsChecksPass) {
  const Server full([](Socket&) {});
  const Sink good;
  const Culvert culvert(config({.servers = {full.address(), good.address()}, .upstream = "health: true"}));
  Socket client = culvert.connect();
  size_t sent = 0;
  EXPECT_TRUE(eventually([&] {
    client.send(std::to_string(sent++) + "\n");
    return culvert.server("pool", full.address())["state"] == "down";
  }));
  EXPECT_CONTAINS(culvert.server("pool", full.address())["last_error"], "closed a new connection");
  EXPECT_TRUE(eventually([&] { return good.line_count() + lost(culvert) == sent; }));
}

TEST_P(Delivery, ManySendersShareOneConnection) {
  Sink sink;
  const Culvert culvert(config({.servers = {sink.address()}}));
  std::vector<Socket> senders;
  for (int count = 0; count < 25; ++count) senders.emplace_back(culvert.connect()).send("hello\n");
  EXPECT_TRUE(eventually([&] { return sink.line_count() == 25; }));
  EXPECT_EQ(sink.server().accepted(), 1);
}

TEST_P(Delivery, ASenderLeavesAServerThatDoesNotRead) {
  const Acceptor stuck;
  const Sink idle;
  const Culvert culvert(config({.servers = {stuck.address(), idle.address()}}));
  EXPECT_TRUE(culvert.connect().send(numbered_lines(300'000, 100)));
  EXPECT_TRUE(eventually([&] { return idle.line_count() > 250'000; }));
}

TEST_P(Delivery, AWaitingSenderIsNotIdle) {
  const std::string address = free_address();
  const Culvert culvert(config({.servers = {address}, .listener = "idle_timeout: 100ms"}));
  Socket client = culvert.connect();
  client.send("patient\n");
  EXPECT_TRUE(client.quiet(700ms));
  const Sink sink(address);
  EXPECT_TRUE(eventually([&] { return sink.received() == "patient\n"; }));
}

TEST_P(Delivery, QueueTimeoutDiscardsAndCountsWhatNoServerTakes) {
  const std::string address = free_address();
  const Culvert culvert(config({.servers = {address}}, ", queue_timeout: 100ms"));
  Socket client = culvert.connect();
  client.send("a\nb\n");
  EXPECT_TRUE(eventually([&] { return culvert.status("/upstreams/pool/lost_by_reason/queue_timeout") == "2"; }));
  EXPECT_TRUE(client.quiet()) << "the sender stays";
}

TEST_P(Delivery, ASenderThatResetsLosesNothing) {
  const std::string address = free_address();
  const Culvert culvert(config({.servers = {address}}));
  Socket client = culvert.connect();
  client.send(numbered_lines(100));
  client.reset();
  let_pass(3500ms);  // for which a client that awaits replies is served
  const Sink sink(address);
  EXPECT_TRUE(eventually([&] { return sink.received() == numbered_lines(100); }));
}

TEST_P(Delivery, AStopSendsSendersAFinAndDeliversWhatItHasRead) {
  std::string received;
  std::atomic<bool> has_begun = false, has_ended = false;
  const Server slow([&](Socket& socket) {
    for (std::string piece; !(piece = socket.read(32 * kKiB)).empty(); let_pass(2ms)) {
      received += piece;
      has_begun = true;
    }
    has_ended = true;
  });
  Culvert culvert(config({.servers = {slow.address()}, .top = "shutdown_timeout: 3s"}));
  Socket client = culvert.connect();
  const std::string lines = numbered_lines(1000, 100);
  const Background sender([&] {
    while (client.send(lines)) continue;
  });
  ASSERT_TRUE(eventually([&] { return has_begun.load(); }));
  culvert.signal(SIGTERM);
  EXPECT_EQ(client.wait_end(), End::fin);
  EXPECT_EQ(culvert.wait_exit(), 0);
  ASSERT_TRUE(eventually([&] { return has_ended.load(); }));
  EXPECT_EQ(received, whole_lines(received));
  EXPECT_EQ(std::to_string(lines_of(received).size()), culvert.access_entry()["request_messages"]);
  const std::string last = lines_of(culvert.log()).back();
  EXPECT_CONTAINS(last, "messages lost: 0;");
  EXPECT_CONTAINS(last, "warn") << "the sender had more";
}

TEST_P(Delivery, AStopCountsTheMessagesThatHadNoServer) {
  Culvert culvert(config({.servers = {free_address()}, .top = "shutdown_timeout: 400ms"}));
  for (int count = 0; count < 37; ++count) culvert.connect().send("unlucky\n");
  ASSERT_TRUE(eventually([&] { return culvert.status("/listeners/main/accepted") == "37"; }));
  EXPECT_EQ(culvert.stop(), 0);
  const std::string last = lines_of(culvert.log()).back();
  EXPECT_CONTAINS(last, "messages lost: 37; bytes left unread or undelivered: 0");
  EXPECT_CONTAINS(last, "warn");
}

TEST(OneWaySpread, ManyWorkersStillFitACollectorsConnectionLimit) {
  Sink sink;
  const Culvert culvert(config_with({.servers = {sink.address()},
                                     .pipeline = "[decode: syslog, forward: {to: pool, mode: spread}]",
                                     .top = "workers: 12"}));
  for (int count = 0; count < 40; ++count) culvert.connect().send("<14>hello\n");
  EXPECT_TRUE(eventually([&] { return sink.line_count() == 40; }));
  EXPECT_LE(sink.server().accepted(), 4);
}

TEST(OneWayConnection, DiscardsRepliesAndGetsAFinAtAStop) {
  const Server server(answer_as("a"));
  Culvert culvert(config_with({.servers = {server.address()}, .pipeline = "[forward: {to: pool, match: none}]"}));
  Socket client = culvert.connect();
  client.send("hello\n");
  EXPECT_TRUE(client.quiet());
  culvert.signal(SIGTERM);
  EXPECT_EQ(client.read_all(), "");
  EXPECT_EQ(client.end(), End::fin);
  client.close();
  EXPECT_EQ(culvert.wait_exit(), 0);
  EXPECT_CONTAINS(lines_of(culvert.log()).back(), "messages lost: 0; bytes left unread or undelivered: 0");
}

TEST(MirrorBooks, AllThatAStuckMirrorMissesIsCounted) {
  const Sink main;
  Acceptor stuck;
  const Culvert culvert(config_with(
      {.servers = {stuck.address()}, .pipeline = lines_in_mode("connection", "mirror: {to: pool}", main.address())}));
  constexpr size_t kCount = 100'000;
  culvert.connect().send(numbered_lines(kCount, 100));
  Socket copy = stuck.accept();
  ASSERT_TRUE(eventually([&] { return culvert.server("pool", stuck.address())["connections"] == "0"; }));
  const std::string copies = copy.read_all();
  EXPECT_EQ(copies, whole_lines(copies));
  EXPECT_GE(lines_of(copies).size() + lost(culvert), kCount);
  EXPECT_LT(lost(culvert), kCount);
}

class RefusedCertificate : public ModeTest {};
IN_EVERY_MODE(RefusedCertificate);

TEST_P(RefusedCertificate, PutsTheServerDownAndCostsNoClient) {
  Authority authority;
  const Certificate own = authority.server();
  const auto serving = [&own](const std::string& name, const std::string& client_ca) {
    return [=](Socket& socket) {
      if (socket.accept_tls({.cert = own.cert, .key = own.key, .ca = client_ca})) answer_as(name)(socket);
    };
  };
  const Server strict(serving("strict", authority.ca())), open(serving("open", ""));
  const Culvert culvert(config_with({.servers = {strict.address(), open.address()},
                                     .upstream = "tls: {ca: " + authority.ca() + "}",
                                     .pipeline = pipeline()}));
  // The refusal is awaited only briefly, so on a busy machine one client may meet it.
  EXPECT_GE(tally(culvert, 8)["open"], 7);
  EXPECT_TRUE(culvert.becomes("pool", strict.address(), "down"));
  EXPECT_CONTAINS(culvert.server("pool", strict.address())["last_error"], "certificate");
}

std::string requests_to(const std::vector<std::string>& servers, const std::string& forward) {
  return config_with({.servers = servers,
                      .pipeline = "[decode: line, forward: {to: pool, mode: multiplex, match: order" + forward + "}]",
                      .top = "workers: 1"});
}

TEST(SharedRequests, RetryAnswersARequestThatItsServerDiedUnder) {
  Acceptor server;
  const Culvert culvert(requests_to({server.address()}, ", retry: true"));
  Socket client = culvert.connect();
  client.send("again?\n");
  EXPECT_EQ(server.accept().read_line(), "again?\n");
  Socket second = server.accept();
  EXPECT_EQ(second.read_line(), "again?\n");
  second.send("yes\n");
  EXPECT_EQ(client.read_line(), "yes\n");
}

TEST(SharedRequests, ARequestIsRetriedOnlyOnce) {
  std::atomic<int> copies = 0;
  const Server dies([&](Socket& socket) { copies += socket.read_line().empty() ? 0 : 1; });
  const Culvert culvert(requests_to({dies.address()}, ", retry: true"));
  Socket client = culvert.connect();
  EXPECT_EQ(client.ask("fatal\n"), "");
  EXPECT_EQ(culvert.close_reason(), "shared_link_failed");
  EXPECT_EQ(copies, 2);
}

TEST(SharedRequests, ModbusReadsAreRetriedByDefaultAndWritesAreNot) {
  for (const char function : {'\3', '\6'}) {
    Acceptor device;
    const Culvert culvert(
        config_with({.servers = {device.address()},
                     .pipeline = "[decode: modbus, forward: {to: pool, mode: multiplex, match: id}]"}));
    const std::string request =
        big_endian(7, 2) + big_endian(0, 2) + prefixed("\1" + std::string(1, function) + "abcd");
    Socket client = culvert.connect();
    client.send(request);
    const std::string first = device.accept().read(request.size());
    if (function == '\6') {
      EXPECT_EQ(client.read(9), request.substr(0, 4) + prefixed("\1\x86\x0b"));
      continue;
    }
    Socket link = device.accept();
    const std::string second = link.read(request.size());
    EXPECT_NE(second.substr(0, 2), first.substr(0, 2)) << "a late reply to the first must not match";
    link.send(second);
    EXPECT_EQ(client.read(request.size()), request);
  }
}

TEST(SharedRequests, AHungServerGivesWayToItsBackup) {
  const Server hung([](Socket&socket) { socket.wait_end(); }), backup(answer_as("backup"));
  const Culvert culvert(
      requests_to({hung.address(), "{address: " + backup.address() + ", backup: true}"}, ", reply_timeout: 600ms"));
  EXPECT_EQ(tally(culvert, 4), (Tally{{"", 3}, {"backup", 1}}));
  EXPECT_EQ(culvert.server("pool", hung.address())["state"], "down");
}

TEST(SharedRequests, OneClientHoldsAtMostHalfOfMaxInFlight) {
  Acceptor server;
  const Culvert culvert(requests_to({server.address()}, ", max_in_flight: 4"));
  Socket greedy = culvert.connect(), modest = culvert.connect();
  greedy.send("a\nb\nc\nd\n");
  Socket link = server.accept();
  EXPECT_EQ(link.read(4), "a\nb\n");
  modest.send("m\n");
  EXPECT_EQ(link.read_line(), "m\n");
  EXPECT_TRUE(link.quiet());
}

TEST(SharedRequests, ConnectionsLimitsAnAddressOverAllUpstreams) {
  const Server device(answer_as("a"));
  const Culvert culvert(R"(
upstreams: {one: {servers: [@device]}, two: {servers: [@device]}}
listeners:
  main: {listen: @main, pipeline: [decode: line, forward: {to: one, mode: multiplex, match: order, connections: 1}]}
  more: {listen: @more, pipeline: [decode: line, forward: {to: two, mode: multiplex, match: order}]})",
                        {{"device", device.address()}});
  in_parallel(4, [&](int number) {
    Socket client = culvert.connect(number < 2 ? "main" : "more");
    for (int count = 0; count < 5; ++count) EXPECT_EQ(who_answers(client), "a");
  });
  EXPECT_EQ(device.most_open(), 1);
}

TEST(SharedRequests, MemoryLimitClosesThoseWhoDoNotReadAndNotTheLinkThatAllShare) {
  const Server sizes([](Socket& socket) {
    for (std::string line; !(line = socket.read_line()).empty();)
      socket.send(std::string(std::stoul(line), 'y') + "\n");
  });
  const Culvert culvert(requests_to({sizes.address()}, "") + "\nmemory_limit: 32MiB\n");
  std::vector<Socket> idle;
  ASSERT_TRUE(eventually([&] {
    idle.emplace_back(culvert.connect()).send("6000000\n");
    return std::stoul(culvert.status("/buffered_bytes")) > 24 * kMiB;
  }));
  Socket large = culvert.connect(), small = culvert.connect();
  large.send("12000000\n");
  EXPECT_EQ(small.ask("4\n"), "yyyy\n");
  EXPECT_TRUE(culvert.closes_one_for("memory_limit"));
}

}  // namespace
}  // namespace culvert::test
