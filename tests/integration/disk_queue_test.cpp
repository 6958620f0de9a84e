#include <algorithm>
#include <csignal>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class DiskQueueing : public testing::TestWithParam<std::string> {
 protected:
  std::string config(const std::string& queue = "", const std::string& top = "") const {
    return config_with({.servers = {address},
                        .upstream = "queue: {path: " + folder / "logs.queue" + queue + "}",
                        .pipeline = "[decode: line, forward: {to: pool, match: none, mode: " + GetParam() + "}]",
                        .top = top});
  }

  const TempDir folder;
  const std::string address = free_address();  // where nothing listens yet
  static constexpr size_t kCount = 50'000;
  const std::string lines = numbered_lines(kCount, 100);
};
INSTANTIATE_TEST_SUITE_P(, DiskQueueing, testing::Values("spread", "multiplex"), name_of_parameter);

bool has_queued(const Culvert& culvert, size_t count) {
  return eventually([&] { return culvert.status("/upstreams/pool/queued") == std::to_string(count); });
}

bool gets(const Sink& sink, const std::string& lines) {
  return eventually([&] { return sink.received().size() >= lines.size(); }) && sink.received() == lines;
}

TEST_P(DiskQueueing, TakesAnOutageAndSendsItAheadOfNewerMessages) {
  const Culvert culvert(config());
  Socket client = culvert.connect();
  client.send(lines);
  ASSERT_TRUE(has_queued(culvert, kCount));
  const Sink sink(address);
  client.send("newer\n");
  culvert.connect().send("newer\n");
  EXPECT_TRUE(gets(sink, lines + "newer\nnewer\n"));
  EXPECT_TRUE(has_queued(culvert, 0));
  EXPECT_EQ(culvert.status("/upstreams/pool/lost"), "0");
}

TEST_P(DiskQueueing, SurvivesAStopAndLeavesWithNoClient) {
  {
    Culvert culvert(config());
    culvert.connect().send(lines);
    EXPECT_EQ(culvert.stop(), 0);
    EXPECT_CONTAINS(lines_of(culvert.log()).back(), "messages lost: 0; bytes left unread or undelivered: 0");
  }
  const Sink sink(address);
  const Culvert culvert(config());
  EXPECT_TRUE(gets(sink, lines));
}

TEST_P(DiskQueueing, SurvivesACrash) {
  {
    Culvert culvert(config());
    Socket client = culvert.connect();
    client.send(lines);
    ASSERT_TRUE(has_queued(culvert, kCount));
    let_pass(500ms);  // the last 100 ms may be lost
    kill(culvert.engine(), SIGKILL);
    EXPECT_NE(culvert.wait_exit(), 0);
  }
  const Sink sink(address);
  const Culvert culvert(config());
  EXPECT_TRUE(gets(sink, lines));
}

TEST_P(DiskQueueing, SurvivesUpgradesWhileItFillsAndWhileItDrains) {
  const Culvert culvert(config());
  Socket client = culvert.connect();
  {
    const Background sender([&] { client.send(lines); });
    upgrade_fully(culvert);
  }
  ASSERT_TRUE(has_queued(culvert, kCount));
  Acceptor server(address);
  Socket link = server.accept();
  std::string received = link.read(lines.size() / 10);
  upgrade_fully(culvert);
  client.send("newer\n");
  received += link.read(lines.size() - received.size());
  EXPECT_TRUE(received == lines);
  EXPECT_EQ(link.read_line(), "newer\n");
  EXPECT_TRUE(has_queued(culvert, 0));
}

TEST_P(DiskQueueing, KeepsItsOrderThroughAnUpgradeAndACrashWhileAServerStalls) {
  {
    Acceptor stalled(address);
    Culvert culvert(config());
    EXPECT_TRUE(culvert.connect().send(lines));
    const Socket link = stalled.accept();
    ASSERT_TRUE(culvert.settles_at(0));
    upgrade_fully(culvert);
    let_pass(500ms);  // the last 100 ms may be lost
    kill(culvert.engine(), SIGKILL);
    EXPECT_NE(culvert.wait_exit(), 0);
  }
  const Sink sink(address);
  const Culvert culvert(config());
  ASSERT_TRUE(eventually([&] { return sink.received().ends_with(lines_of(lines).back() + "\n"); }));
  ASSERT_TRUE(has_queued(culvert, 0));
  EXPECT_TRUE(lines.ends_with(sink.received()));
  EXPECT_GT(sink.line_count(), kCount - 3000) << "less what the stalled server had acknowledged";
}

TEST_P(DiskQueueing, AStopKeepsWhatAStalledServerWasNotSentAndRepeatsNothing) {
  std::string received;
  {
    Acceptor stalled(address);
    Culvert culvert(config("", "shutdown_timeout: 1s"));
    Socket client = culvert.connect();
    EXPECT_TRUE(client.send(lines));
    client.finish();
    EXPECT_EQ(client.wait_end(), End::fin);
    Socket link = stalled.accept();
    EXPECT_EQ(culvert.stop(), 0);
    EXPECT_CONTAINS(lines_of(culvert.log()).back(), "warn") << "the server might never have read what it has";
    received = link.read_all();
  }
  received.erase(received.rfind('\n') + 1);
  const Sink sink(address);
  const Culvert culvert(config());
  EXPECT_TRUE(gets(sink, lines.substr(received.size())));
}

TEST_P(DiskQueueing, AStopClosesASlowServerInOrder) {
  std::string received;
  {
    Acceptor slow(address);
    Culvert culvert(config("", "shutdown_timeout: 1h"));
    EXPECT_TRUE(culvert.connect().send(lines));
    Socket link = slow.accept();
    ASSERT_TRUE(culvert.settles_at(0));
    culvert.signal(SIGTERM);
    ASSERT_TRUE(eventually([&] { return !try_connect(culvert.address()); }));
    received = link.read_all();
    EXPECT_EQ(link.end(), End::fin);
    EXPECT_EQ(culvert.wait_exit(), 0);
    EXPECT_CONTAINS(lines_of(culvert.log()).back(), "messages lost: 0;");
  }
  const Sink sink(address);
  const Culvert culvert(config());
  EXPECT_TRUE(gets(sink, lines.substr(received.size())));
}

TEST(DiskQueueWithHash, AServerThatKeepsUpIsNotHeldUpByOneThatDoesNot) {
  const TempDir folder;
  Acceptor stalled;
  const Sink healthy;
  const Culvert culvert(
      config_with({.servers = {stalled.address(), healthy.address()},
                   .upstream = "balance: hash, key: {regex: '^(\\d+)'}, queue: {path: " + folder / "logs.queue" + "}",
                   .pipeline = "[decode: line, forward: {to: pool, match: none, mode: spread}]"}));
  constexpr size_t kCount = 100'000;
  EXPECT_TRUE(culvert.connect().send(numbered_lines(kCount, 100)));
  EXPECT_TRUE(eventually([&] { return healthy.line_count() > kCount * 45 / 100; })) << healthy.line_count();
  ASSERT_TRUE(culvert.settles_at(0));
  Socket link = stalled.accept();
  std::vector<std::string> late;
  while (late.size() + healthy.line_count() < kCount && link.end() == End::open) late.push_back(link.read_line());
  const auto number = [](const std::string& line) { return std::stoi(line); };
  EXPECT_TRUE(std::ranges::is_sorted(late, {}, number));
  EXPECT_TRUE(std::ranges::is_sorted(lines_of(healthy.received()), {}, number));
}

TEST_P(DiskQueueing, AFullQueuePausesTheSender) {
  const Culvert culvert(config(", max_size: 1MiB"));
  Socket client = culvert.connect();
  const size_t sent = client.fill(lines);
  EXPECT_LT(std::stoul(culvert.status("/upstreams/pool/queued")), 30'000);
  const Sink sink(address);
  EXPECT_TRUE(eventually([&] { return sink.line_count() == sent / (lines.size() / kCount); }));
  EXPECT_EQ(culvert.status("/upstreams/pool/lost"), "0");
}

TEST_P(DiskQueueing, AReloadThatAddsOneFreesASenderThatWaits) {
  Culvert culvert(
      config_with({.servers = {address},
                   .pipeline = "[decode: line, forward: {to: pool, match: none, mode: " + GetParam() + "}]"}));
  std::vector<Socket> clients;
  for (int count = 0; count < 4; ++count) clients.emplace_back(culvert.connect()).send("early\n");
  culvert.reload(config());
  EXPECT_TRUE(has_queued(culvert, 4));
  const Sink sink(address);
  EXPECT_TRUE(gets(sink, "early\nearly\nearly\nearly\n"));
}

TEST(DiskQueueWithTls, ASenderKeepsTheQueueThroughAnUpgrade) {
  const TempDir folder;
  const Culvert culvert(config_with({.servers = {free_address()},
                                     .upstream = "tls: {verify: false}, queue: {path: " + folder / "logs.queue" + "}",
                                     .pipeline = "[decode: line, forward: {to: pool, match: none, mode: spread}]"}));
  Socket client = culvert.connect();
  client.send("before\n");
  ASSERT_TRUE(has_queued(culvert, 1));
  upgrade_fully(culvert);
  client.send("after\n");
  EXPECT_TRUE(has_queued(culvert, 2));
}

TEST_P(DiskQueueing, ASecondDaemonOnTheSamePathIsRefused) {
  const Culvert first(config());
  Culvert second;
  second.configure(config());
  const Result result = second.command({"run"});
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, folder / "logs.queue");
  EXPECT_EQ(second.command({"check"}).status, 0);
}

}  // namespace
}  // namespace culvert::test
