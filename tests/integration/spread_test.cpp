#include <algorithm>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

std::string spreading(const std::vector<std::string>& servers, const std::string& upstream = "") {
  return config_with({.servers = servers, .upstream = upstream, .pipeline = lines_in_mode("spread")});
}

// Returns once the servers have read it all and closed.
void send_to_the_end(Socket client, const std::string& bytes) {
  EXPECT_TRUE(client.send(bytes));
  client.finish();
  EXPECT_EQ(client.wait_end(), End::fin);
}

TEST(Spread, DealsOneStreamByWeightAndKeepsEachServersOrder) {
  const Sink a, b;
  const Culvert culvert(spreading({a.address(), "{address: " + b.address() + ", weight: 3}"}));
  send_to_the_end(culvert.connect(), numbered_lines(4000));
  EXPECT_NEAR(a.line_count(), 1000, 40);
  EXPECT_TRUE(sorted_lines(a.received() + b.received()) == sorted_lines(numbered_lines(4000)));
  EXPECT_TRUE(std::ranges::is_sorted(lines_of(b.received()), {}, [](const auto& line) { return std::stoi(line); }));
}

TEST(Spread, BurstsGoToManyServersInRunsAndInEqualShares) {
  const std::array<Sink, 20> sinks;
  std::vector<std::string> addresses;
  std::ranges::transform(sinks, std::back_inserter(addresses), &Sink::address);
  const Culvert culvert(spreading(addresses));
  const auto count_with = [&](size_t lines) { return std::ranges::count(sinks, lines, &Sink::line_count); };

  send_to_the_end(culvert.connect(), numbered_lines(160));
  EXPECT_EQ(count_with(0), 18);
  for (int client = 1; client < 16; ++client) send_to_the_end(culvert.connect(), numbered_lines(160));
  EXPECT_EQ(count_with(128), 20);
  send_to_the_end(culvert.connect(), numbered_lines(20));
  EXPECT_EQ(count_with(129), 20) << "a few messages still go one to each";
}

TEST(Spread, HashKeepsAKeyOnOneServerForEveryClient) {
  for (const std::string key : {R"({regex: '^(\S+)'})", "{offset: 0, bytes: 3}"}) {
    const Server a(answer_as("a")), b(answer_as("b")), c(answer_as("c"));
    const Culvert culvert(spreading({a.address(), b.address(), c.address()}, "balance: hash, key: " + key));
    Socket first = culvert.connect(), second = culvert.connect();
    Tally counts;
    for (int number = 100; number < 190; ++number) {
      const std::string server = who_answers(first, std::to_string(number) + " one");
      EXPECT_EQ(who_answers(second, std::to_string(number) + " another"), server);
      ++counts[server];
    }
    EXPECT_EQ(counts.size(), 3) << key;
    EXPECT_NE(who_answers(first, ""), "") << "a message without the key still goes somewhere";
  }
}

TEST(Spread, RepliesAreMergedWholeAsTheyCome) {
  Acceptor a, b;
  const Culvert culvert(spreading({a.address(), b.address()}));
  Socket client = culvert.connect();
  client.send("one\ntwo\n");
  Socket slow = a.accept(), quick = b.accept();
  slow.send("begun ");
  EXPECT_TRUE(client.quiet());
  quick.send("whole\n");
  EXPECT_EQ(client.read_line(), "whole\n");
  slow.send("and ended\n");
  EXPECT_EQ(client.read_line(), "begun and ended\n");
}

TEST(Spread, AReplyThatWasCutShortIsNotPassedOn) {
  const auto unfinished = [](Socket& socket) {
    socket.wait_end();
    socket.send("done\nbalance=10");
  };
  const Server a(unfinished), b(unfinished);
  const Culvert culvert(spreading({a.address(), b.address()}));
  Socket client = culvert.connect();
  client.send("one\ntwo\n");
  client.finish();
  EXPECT_EQ(client.read_all(), "done\ndone\n");
}

TEST(Spread, AFullServerIsSkipped) {
  for (const std::string balance : {"round_robin", "least"}) {
    Acceptor stalled;
    const Sink sink;
    const Culvert culvert(spreading({stalled.address(), sink.address()}, "balance: " + balance));
    const std::string lines = numbered_lines(4000, 10007);
    Socket client = culvert.connect();
    ASSERT_TRUE(client.send(lines));
    client.finish();
    ASSERT_TRUE(eventually([&] { return sink.line_count() > 2400; })) << balance;
    const std::string late = stalled.accept().read_all();
    EXPECT_EQ(client.wait_end(), End::fin);
    EXPECT_TRUE(sorted_lines(late + sink.received()) == sorted_lines(lines));
  }
}

TEST(Spread, WithHashAFullServerIsWaitedFor) {
  Acceptor a, b;
  const Culvert culvert(spreading({a.address(), b.address()}, "balance: hash, key: {offset: 0, bytes: 1}"));
  Socket client = culvert.connect();
  const size_t sent = client.fill(std::string(9999, 'k') + "\n");
  client.finish();
  Tally used;
  for (Acceptor* acceptor : {&a, &b}) {
    std::optional<Socket> server = acceptor->try_accept();
    const size_t received = server ? server->read_all().size() : 0;
    ++used[received == 0 ? "nothing" : received >= sent ? "all" : "some"];
  }
  EXPECT_EQ(used, (Tally{{"all", 1}, {"nothing", 1}}));
}

TEST(Spread, WhileEveryServerIsDownReadingPausesAndNothingIsLost) {
  const Culvert culvert(spreading({"@later"}));
  Socket client = culvert.connect();
  const size_t before = culvert.resident_bytes();
  const size_t sent = client.fill(std::string(999, 'x') + "\n");
  EXPECT_TRUE(!kMemoryIsMeasurable || culvert.resident_bytes() < before + 8 * kMiB) << culvert.resident_bytes();
  const Sink sink(culvert.address("later"));
  send_to_the_end(std::move(client), "\n");
  EXPECT_EQ(sink.received().size(), sent + 1);
}

TEST(Spread, AServerThatFailsAndReturnsDoesNotEndTheClient) {
  std::optional<Server> a(answer_as("a"));
  const Server b(answer_as("b"));
  const std::string address = a->address();
  const Culvert culvert(spreading({address, b.address()}));
  Socket client = culvert.connect();
  ASSERT_TRUE(eventually([&] { return who_answers(client) == "a"; }));
  a.reset();
  ASSERT_TRUE(eventually([&] { return culvert.server("pool", address)["connections"] == "0"; }));
  for (int count = 0; count < 10; ++count) ASSERT_EQ(who_answers(client), "b");
  a.emplace(answer_as("a"), address);
  EXPECT_TRUE(eventually([&] { return who_answers(client) == "a"; }));
}

TEST(Spread, WhatAFailedServerWasNotSentGoesWholeToAnotherAndNothingTwice) {
  Acceptor failing;
  const Sink backup;
  const Culvert culvert(spreading({failing.address(), "{address: " + backup.address() + ", backup: true}"}));
  const std::string lines = numbered_lines(3000, 10007);
  {
    const Background sender([&] { send_to_the_end(culvert.connect(), lines); });
    Socket server = failing.accept();
    ASSERT_EQ(server.read(10007), lines.substr(0, 10007));
    let_pass(kMoment);
    failing.stop();
    server.reset();
  }
  const std::string rest = backup.received();
  EXPECT_GT(rest.size(), lines.size() / 2);
  EXPECT_LT(rest.size(), lines.size());
  EXPECT_EQ(rest.size() % 10007, 0);
  EXPECT_TRUE(lines.ends_with(rest));
  EXPECT_TRUE(culvert.logs("lost"));
}

TEST(Spread, ADrainInMidStreamLosesNothing) {
  Sink a, b;
  const Culvert culvert(spreading({a.address(), b.address()}));
  const std::string lines = numbered_lines(20000, 101);
  Socket client = culvert.connect();
  client.send(lines.substr(0, lines.size() / 2 + 50));
  ASSERT_TRUE(eventually([&] { return a.line_count() > 0; }));
  culvert.must({"drain", "pool", a.address(), "--wait"});
  const size_t at_the_drain = a.line_count();
  send_to_the_end(std::move(client), lines.substr(lines.size() / 2 + 50));
  EXPECT_EQ(a.line_count(), at_the_drain);
  EXPECT_TRUE(sorted_lines(a.received() + b.received()) == sorted_lines(lines));
}

TEST(Spread, ADrainHalfClosesAndStillDeliversTheServersReplies) {
  Acceptor acceptor;
  const Culvert culvert(spreading({acceptor.address()}));
  Socket client = culvert.connect();
  client.send("one\n");
  Socket server = acceptor.accept();
  ASSERT_EQ(server.read_line(), "one\n");
  culvert.must({"drain", "pool", acceptor.address()});
  EXPECT_EQ(server.wait_end(), End::fin);
  server.send("late\n");
  server.close();
  EXPECT_EQ(client.read_line(), "late\n");
  EXPECT_TRUE(client.quiet());
}

TEST(Spread, AClientThatReadsNoRepliesHoldsUpItsServers) {
  Acceptor acceptor;
  const Culvert culvert(spreading({acceptor.address()}));
  Socket client = culvert.connect();
  client.send("one\n");
  Socket server = acceptor.accept();
  const size_t sent = server.fill(std::string(999, 'x') + "\n") / 1000 * 1000;
  EXPECT_EQ(client.read(sent).size(), sent);
}

TEST(Spread, AnOpenClientGoesBackFromTheBackupOnceAPrimaryIsUp) {
  const Server backup(answer_as("backup"));
  const Culvert culvert(spreading({"@later", "{address: " + backup.address() + ", backup: true}"},
                                  "health: {interval: 30ms, timeout: 5s}"));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "backup");
  const Server primary(answer_as("primary"), culvert.address("later"));
  ASSERT_TRUE(culvert.becomes("pool", primary.address(), "up"));
  for (int count = 0; count < 4; ++count) EXPECT_EQ(who_answers(client), "primary");
}

TEST(Spread, WhatWasReadBeforeAClientsResetIsDelivered) {
  Sink a, b;
  const Culvert culvert(spreading({a.address(), b.address()}, "connect_delay: 300ms"));
  Socket client = culvert.connect();
  client.send(numbered_lines(1000));
  ASSERT_TRUE(eventually([&] { return a.server().accepted() > 0; }));
  client.reset();
  EXPECT_TRUE(eventually([&] { return a.line_count() + b.line_count() == 1000; }));
}

}  // namespace
}  // namespace culvert::test
