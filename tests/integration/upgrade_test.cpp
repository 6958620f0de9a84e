// What lives through an upgrade.
#include <atomic>
#include <csignal>
#include <filesystem>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

std::string listener_with(const std::string& pipeline) {
  return "listeners:\n  main: {listen: @main, pipeline: [" + pipeline + "]}\n";
}

// Sends numbered lines until the path is full, and returns what went. It most likely ends inside a line.
std::string stall(Socket& socket) {
  std::string block;
  for (int line = 0; line < 997; ++line) block += std::to_string(line) + std::string(line % 200, 'x') + "\n";
  const size_t size = socket.fill(block);
  std::string sent;
  while (sent.size() < size) sent += block;
  return sent.substr(0, size);
}

class UpgradeInEveryMode : public testing::TestWithParam<const char*> {
 protected:
  Server server_{echo};
  Culvert culvert_{listener_with(GetParam()), {{"server", server_.address()}}};
};

TEST_P(UpgradeInEveryMode, AHalfReadFrameIsFinished) {
  Socket client = culvert_.connect();
  ASSERT_EQ(client.ask("whole\nha"), "whole\n");
  upgrade_fully(culvert_);
  upgrade_fully(culvert_);
  EXPECT_EQ(client.ask("lf\n"), "half\n");
  EXPECT_LE(server_.accepted(), 1);
}

TEST_P(UpgradeInEveryMode, UnsentBytesArriveOnceAndInOrder) {
  Socket client = culvert_.connect();
  const std::string sent = stall(client) + "end\n";
  upgrade_fully(culvert_);
  const Background rest([&] { client.send("end\n"); });
  EXPECT_TRUE(client.read(sent.size()) == sent);
}

TEST_P(UpgradeInEveryMode, ABusyStreamIsUntouched) {
  Socket client = culvert_.connect();
  std::atomic<bool> done = false;
  const Background traffic([&] {
    for (size_t round = 0; !done; ++round) {
      std::string lines;
      for (size_t line = 0; line < 50; ++line) lines += std::to_string(round * 50 + line) + " some payload\n";
      client.send(lines);
      ASSERT_EQ(client.read(lines.size()), lines);
    }
  });
  for (int count = 0; count < 3; ++count) EXPECT_EQ(culvert_.command({"upgrade"}).status, 0);
  EXPECT_TRUE(eventually([&] { return culvert_.engines().size() == 1; }));
  done = true;
}

INSTANTIATE_TEST_SUITE_P(
    Pipelines, UpgradeInEveryMode,
    testing::Values("echo", "decode: line, echo", "forward: {to: @server}", "decode: line, forward: {to: @server}",
                    "decode: line, forward: {to: @server}, encode: protobuf",
                    "decode: line, forward: {to: @server, mode: spread}",
                    "decode: line, forward: {to: @server, mode: multiplex, match: order, connections: 1}"));

TEST(Upgrade, SaysHowManyMoved) {
  const Culvert culvert(listener_with("echo"));
  std::vector<Socket> clients;
  while (clients.size() < 321) clients.push_back(culvert.connect());
  ASSERT_TRUE(culvert.settles_at(321));
  EXPECT_CONTAINS(culvert.must({"upgrade"}), "321");
  EXPECT_EQ(culvert.status("/listeners/main/connections"), "321");
  for (Socket& client : clients) ASSERT_EQ(client.ask("here\n"), "here\n");
}

TEST(Upgrade, LetsNobodyPastAConnectionLimit) {
  const Culvert culvert("listeners: {main: {listen: @main, max_connections: 1, pipeline: [echo]}}");
  Socket served = culvert.connect();
  ASSERT_EQ(served.ask("first\n"), "first\n");
  Socket waiting = culvert.connect();
  waiting.send("second\n");
  upgrade_fully(culvert);
  EXPECT_TRUE(waiting.quiet());
  served.close();
  EXPECT_EQ(waiting.read_line(), "second\n");
}

TEST(Upgrade, WorksAtTheDescriptorLimit) {
  const Server server(echo);
  Culvert culvert;
  culvert.configure(listener_with("forward: {to: @server}"), {{"server", server.address()}});
  culvert.start({.wrapper = {"prlimit", "--nofile=128"}});
  std::vector<Socket> clients;
  while (clients.size() < 100) clients.push_back(culvert.connect());
  ASSERT_TRUE(culvert.logs("wait in the backlog"));
  upgrade_fully(culvert);
  for (Socket& client : clients) {
    ASSERT_EQ(client.ask("here\n"), "here\n");
    client.close();
  }
}

TEST(Upgrade, ComesByASignalToo) {
  Culvert culvert(listener_with("echo"));
  const pid_t before = culvert.engine();
  culvert.signal(SIGUSR2);
  ASSERT_TRUE(culvert.logs("upgraded"));
  EXPECT_NE(culvert.engine(), before);
}

TEST(Upgrade, AHalfClosedConnectionGetsItsReply) {
  Acceptor server;
  const Culvert culvert(listener_with("forward: {to: @server}"), {{"server", server.address()}});
  Socket client = culvert.connect();
  Socket upstream = server.accept();
  client.send("request");
  client.finish();
  ASSERT_EQ(upstream.read_all(), "request");
  upgrade_fully(culvert);
  upstream.send("reply");
  upstream.finish();
  EXPECT_EQ(client.read_all(), "reply");
  EXPECT_EQ(client.end(), End::fin);
}

TEST(Upgrade, RequestsInFlightFindTheirClientsById) {
  Acceptor server;
  const Culvert culvert(
      listener_with("decode: dns, forward: {to: @server, mode: multiplex, match: id, connections: 1}"),
      {{"server", server.address()}});
  Socket first = culvert.connect();
  Socket second = culvert.connect();
  first.send(prefixed("ID one"));
  Socket upstream = server.accept();
  const std::string one = upstream.read(8);
  second.send(prefixed("ID two"));
  const std::string two = upstream.read(8);
  upstream.send(two.substr(0, 5));
  upgrade_fully(culvert);
  upstream.send(two.substr(5) + one);
  EXPECT_EQ(first.read(8), prefixed("ID one"));
  EXPECT_EQ(second.read(8), prefixed("ID two"));
  EXPECT_FALSE(server.try_accept());
}

TEST(Upgrade, OneWayMessagesAndTheirMirrorLoseNothing) {
  const Sink server;
  const Sink copy;
  const Culvert culvert(
      listener_with("decode: line, mirror: {to: @copy}, forward: {to: @server, mode: multiplex, match: none}"),
      {{"server", server.address()}, {"copy", copy.address()}});
  Socket client = culvert.connect();
  client.send("one\ntw");
  ASSERT_TRUE(eventually([&] { return server.line_count() == 1 && copy.line_count() == 1; }));
  upgrade_fully(culvert);
  client.send("o\n");
  EXPECT_TRUE(eventually([&] { return server.received() == "one\ntwo\n" && copy.received() == "one\ntwo\n"; }));
}

TEST(Upgrade, AClientWithHalfAProxyHeaderIsRoutedAfterwards) {
  const Server server(answer_as("routed"));
  const Culvert culvert(R"(
listeners:
  main:
    listen: @main
    proxy_protocol: {trusted: [127.0.0.0/8]}
    routes: [{prefix: GET, pipeline: [forward: {to: @server}]}]
)",
                        {{"server", server.address()}});
  Socket client = culvert.connect();
  client.send("PROXY TCP4 192.0.2.7 192.0.");
  ASSERT_TRUE(culvert.settles_at(1));
  upgrade_fully(culvert);
  client.send("2.8 5 6\r\nGE");
  upgrade_fully(culvert);
  EXPECT_EQ(client.ask("T\n"), "routed GET\n");
  upgrade_fully(culvert);
  client.close();
  EXPECT_EQ(culvert.access_entry()["client"], "192.0.2.7:5");
}

TEST(Upgrade, AConnectionKeepsAPipelineThatIsNoLongerInTheFile) {
  const Server server(echo);
  Culvert culvert(listener_with("decode: line, replace: {regex: a, with: b}, forward: {to: @server}"),
                  {{"server", server.address()}});
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("a\n"), "b\n");
  culvert.configure("workers: 3\nlisteners: {other: {listen: @other, pipeline: [echo]}}");
  upgrade_fully(culvert);
  upgrade_fully(culvert);
  EXPECT_EQ(client.ask("a\n"), "b\n");
  EXPECT_EQ(culvert.connect("other").ask("a\n"), "a\n");
  EXPECT_FALSE(try_connect(culvert.address()));
  EXPECT_NE(culvert.status("/workers/2"), "");
}

TEST(Upgrade, CountersAndIdsGoOn) {
  const Culvert culvert(listener_with("decode: line, echo") + "admin: {socket: admin.sock, metrics: @metrics}");
  const auto totals = [&] {
    Socket scraper = culvert.connect("metrics");
    scraper.send("GET /metrics HTTP/1.0\r\n\r\n");
    std::string counted;
    for (const std::string& line : lines_of(scraper.read_all())) {
      if (contains(line, "listener=\"main\"") && contains(line, "_total") && !line.ends_with(" 0")) counted += line;
    }
    return counted;
  };
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("one\n"), "one\n");
  const std::string before = totals();
  ASSERT_NE(before, "");
  upgrade_fully(culvert);
  upgrade_fully(culvert);
  EXPECT_EQ(totals(), before);

  ASSERT_EQ(client.ask("two\n"), "two\n");
  client.close();
  Fields entry = culvert.access_entry();
  EXPECT_EQ(entry["id"], "1");
  EXPECT_EQ(entry["request_bytes"], "8");
  EXPECT_EQ(entry["request_messages"], "2");
  culvert.connect();
  EXPECT_EQ(culvert.access_entry(1)["id"], "2");
}

TEST(Upgrade, HealthAndDrainStateCarryOver) {
  const Server drained(answer_as("drained"));
  const Server good(answer_as("good"));
  std::atomic<bool> answers = true;
  const Server sick([&](Socket& socket) { answers ? void(socket.send("no")) : void(socket.wait_end()); });
  const Culvert culvert(listener_with("forward: {to: pool}") + R"(
upstreams:
  pool: {servers: [@drained, @sick, @good], health: {send: "ok\n", expect: ok, interval: 1h, timeout: 1m}}
)",
                        {{"drained", drained.address()}, {"sick", sick.address()}, {"good", good.address()}});
  ASSERT_TRUE(culvert.becomes("pool", good.address(), "up"));
  ASSERT_TRUE(eventually([&] { return !culvert.server("pool", sick.address())["last_error"].empty(); }));
  const std::string error = culvert.server("pool", sick.address())["last_error"];
  culvert.must({"drain", "pool", drained.address()});
  answers = false;  // so only the old engine can have seen it fail
  upgrade_fully(culvert);
  EXPECT_EQ(culvert.server("pool", drained.address())["state"], "draining");
  EXPECT_EQ(culvert.server("pool", sick.address())["state"], "down");
  EXPECT_EQ(culvert.server("pool", sick.address())["last_error"], error);
  for (int count = 0; count < 3; ++count) EXPECT_EQ(culvert.connect().ask("hi\n"), "good hi\n");
}

TEST(Upgrade, SocketFilesStayUntilTheServiceStops) {
  const std::string listener = "listeners: {main: {listen: 'unix:main.sock', pipeline: [echo]}}\n";
  Culvert culvert(listener);
  upgrade_fully(culvert);
  EXPECT_EQ(connect_to("unix:" + culvert.dir() / "main.sock").ask("hi\n"), "hi\n");

  culvert.configure(listener + "admin: {socket: moved.sock}");
  EXPECT_EQ(run_culvert({"upgrade", "--socket", culvert.dir() / "admin.sock"}).status, 0);
  culvert.must({"status"});
  EXPECT_EQ(culvert.stop(), 0);
  for (const char* name : {"main.sock", "admin.sock", "moved.sock"}) {
    EXPECT_FALSE(std::filesystem::exists(culvert.dir() / name)) << name;
  }
}

}  // namespace
}  // namespace culvert::test
