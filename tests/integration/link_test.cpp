// An upstream's `link`, and health checks over shared connections.

#include <atomic>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

const std::string kOrdered = "mode: multiplex, match: order";
const std::string kUnanswered = "mode: spread, match: none";
const std::string kLogin = "open: [{send: LOGIN, expect: OK}]";
const std::string kPing = "heartbeat: {every: 50ms, send: PING, expect: PONG}";

// The test plays the server, on the one shared connection.
class Links : public testing::Test {
 protected:
  std::string config(const std::string& link, const std::string& options = kOrdered, const std::string& more = "") {
    return config_with({.servers = {acceptor_.address()},
                        .upstream = "link: {" + link + "}" + more,
                        .pipeline = "[decode: line, forward: {to: pool, connections: 1, " + options + "}]"});
  }

  // Starts culvert, and returns the connection that a client's first lines make it dial.
  Socket dial(const std::string& config, const std::string& lines = "one\n") {
    culvert_.configure(config);
    culvert_.start();
    client_ = culvert_.connect();
    client_->send(lines);
    return acceptor_.accept();
  }

  static void serve(Socket& link, const std::string& request, const std::string& reply) {
    EXPECT_EQ(link.read_line(), request + "\n");
    link.send(reply + "\n");
  }

  bool blames(const std::string& cause) {
    return eventually([&] { return contains(culvert_.server("pool", acceptor_.address())["last_error"], cause); });
  }

  Acceptor acceptor_;
  Culvert culvert_;
  std::optional<Socket> client_;
};

TEST_F(Links, TheSignOnComesBeforeAnyRequest) {
  Socket link = dial(config("open: [{expect: hello}, {send: LOGIN, expect: OK}]"));
  EXPECT_TRUE(link.quiet());
  link.send("hello there\n");
  serve(link, "LOGIN", "wait");
  EXPECT_TRUE(link.quiet());
  link.send("+OK then\n");
  serve(link, "one", "1");
  EXPECT_EQ(client_->read_line(), "1\n");
}

TEST_F(Links, AHeartbeatsAnswerThatARuleCoversTakesNoClientsReply) {
  Socket link = dial(config(kPing + ", unsolicited: [{when: {message: {prefix: P}}, drop: true}]"));
  serve(link, "one", "1");
  EXPECT_EQ(client_->read_line(), "1\n");
  serve(link, "PING", "PONG");
  client_->send("two\n");
  while (link.read_line() == "PING\n") link.send("PONG\n");
  link.send("2 PONG\n");
  EXPECT_EQ(client_->read_line(), "2 PONG\n");
}

TEST_F(Links, AnIdleLinkThatEndsOverAnAmbiguousAnswerLogsWhy) {
  Socket link = dial(config(kPing + ", unsolicited: [{when: {message: {prefix: NEWS}}, drop: true}]"));
  serve(link, "one", "1");
  serve(link, "PING", "NEWS PONG");
  EXPECT_TRUE(culvert_.logs("link.unsolicited took a message that holds the expected answer"));
}

TEST_F(Links, AServerThatClosesInAnswerToAHeartbeatHasFailed) {
  Socket link = dial(config(kPing));
  serve(link, "one", "1");
  EXPECT_EQ(link.read_line(), "PING\n");
  link.close();
  EXPECT_TRUE(blames("in answer to the heartbeat"));
}

TEST_F(Links, AHeartbeatWithNoAnswerGoesWhileARequestIsOpen) {
  Socket link = dial(config("heartbeat: {every: 50ms, send: PING}"));
  EXPECT_TRUE(link.read_until("one\n").ends_with("one\n"));
  EXPECT_EQ(link.read_line(), "PING\n");
}

TEST_F(Links, AHealthCheckSignsOn) {
  culvert_.configure(
      config(kLogin, kOrdered, R"(, health: {send: "STATE\n", expect: fine, timeout: 1m, interval: 1h})"));
  culvert_.start();
  Socket check = acceptor_.accept();
  serve(check, "LOGIN", "OK");
  serve(check, "STATE", "fine");
  EXPECT_TRUE(culvert_.becomes("pool", acceptor_.address(), "up"));
}

TEST_F(Links, AFailedSignOnIsAFailedConnect) {
  Socket link = dial(config(kLogin));
  serve(link, "LOGIN", "DENIED");
  link.finish();
  EXPECT_EQ(link.read_all(), "");
  EXPECT_TRUE(blames("link.open"));
  EXPECT_TRUE(blames("DENIED"));
  EXPECT_EQ(culvert_.server("pool", acceptor_.address())["connect_failures"], "1");
  Socket next = acceptor_.accept();
  serve(next, "LOGIN", "OK");
  serve(next, "one", "1");
  EXPECT_EQ(client_->read_line(), "1\n");
}

TEST_F(Links, ASignOnMustEndWithinConnectTimeout) {
  const Socket link = dial(config(kLogin, kOrdered, ", connect_timeout: 300ms"));
  EXPECT_TRUE(blames("connect_timeout passed"));
}

TEST_F(Links, AHeartbeatTakesItsTurnAmongRequests) {
  Socket link = dial(config(kPing));
  ASSERT_EQ(link.read(9), "one\nPING\n");
  client_->send("two\n");
  serve(link, "two", "PONG for one\nPONG\n2");
  EXPECT_EQ(client_->read(15), "PONG for one\n2\n");
  EXPECT_EQ(link.read_line(), "PING\n");
}

TEST_F(Links, NoRequestSharesTheIdOfAHeartbeat) {
  Socket link = dial(config(R"(heartbeat: {every: 50ms, send: '{"id":1}', expect: pong})",
                            "mode: multiplex, match: {field: json.id, rewrite: false}"),
                     "{\"id\":2}\n");
  serve(link, R"({"id":2})", R"({"id":2})");
  ASSERT_EQ(link.read_line(), "{\"id\":1}\n");
  client_->send("{\"id\":1,\"mine\":1}\n");
  EXPECT_TRUE(link.quiet());
  link.send("{\"id\":1,\"r\":\"pong\"}\n");
  serve(link, R"({"id":1,"mine":1})", R"({"id":1})");
  EXPECT_EQ(client_->read(18), "{\"id\":2}\n{\"id\":1}\n");
}

TEST_F(Links, AnUnansweredHeartbeatIsAFailedServer) {
  Socket link = dial(config(kPing, "mode: multiplex, match: none, reply_timeout: 200ms"));
  EXPECT_EQ(link.wait_end(), End::reset);
  EXPECT_TRUE(blames("heartbeat"));
  EXPECT_TRUE(culvert_.logs("is down"));
}

TEST_F(Links, UnsolicitedMessagesAreAnsweredOrDroppedAtAnyTime) {
  Socket link = dial(config(R"(unsolicited: [{when: {message: {prefix: "0800"}}, reply: "re %{message}"},
                                             {when: {message: TICK}, drop: true}])"));
  serve(link, "one", "TICK\n0800a\n1");
  EXPECT_EQ(link.read_line(), "re 0800a\n");
  link.trickle("TICK\n0800b\n");
  EXPECT_EQ(link.read_line(), "re 0800b\n");
  client_->send("two\n");
  serve(link, "two", "2");
  EXPECT_EQ(client_->read(4), "1\n2\n");
}

TEST_F(Links, OurOwnMessageWaitsForTheEndOfAFrame) {
  const std::string line = std::string(8 * kMiB, 'x') + "\n";
  Socket link = dial(config("unsolicited: [{when: {message: ask}, reply: answer}]", kUnanswered), line);
  std::string received = link.read(1);
  link.send("ask\n");
  received += link.read(line.size() + 6);
  EXPECT_TRUE(received == line + "answer\n");
}

TEST_F(Links, MaxRequestsIsExactInEveryMode) {
  for (const std::string& options : {kOrdered, kUnanswered, std::string("mode: multiplex, match: none")}) {
    std::atomic<size_t> total = 0;
    Server server([&](Socket& socket) {
      size_t count = 0;
      for (std::string line; !(line = socket.read_line()).empty(); ++count) socket.send(line);
      EXPECT_EQ(count, 100U) << options;
      total += count;
    });
    const Culvert culvert(config_with({.servers = {server.address()},
                                       .upstream = "link: {max_requests: 100}",
                                       .pipeline = "[decode: line, forward: {to: pool, " + options + "}]"}));
    Socket client = culvert.connect();
    client.send(numbered_lines(400));
    client.finish();
    EXPECT_EQ(client.read_all(), options == kOrdered ? numbered_lines(400) : "");
    EXPECT_TRUE(eventually([&] { return total == 400; })) << options;
    EXPECT_EQ(culvert.status("/upstreams/pool/lost"), "0");
  }
}

TEST_F(Links, AnOldLinkGetsItsRepliesAndIsReplaced) {
  Socket link = dial(config("max_age: 100ms"));
  ASSERT_EQ(link.read_line(), "one\n");
  EXPECT_TRUE(link.quiet());
  link.send("1\n");
  EXPECT_EQ(link.wait_end(), End::fin);
  link.close();
  client_->send("two\n");
  Socket next = acceptor_.accept();
  serve(next, "two", "2");
  EXPECT_EQ(client_->read(4), "1\n2\n");
}

TEST_F(Links, HeartbeatsDoNotKeepAnIdleLinkOpen) {
  Socket link = dial(config("idle_timeout: 300ms, heartbeat: {every: 20ms, send: PING}", kUnanswered));
  EXPECT_EQ(link.read_line(), "one\n");
  EXPECT_EQ(link.wait_end(), End::fin);
}

TEST_F(Links, AReloadReachesOpenLinksAndANewSignOnReplacesThem) {
  Socket link = dial(config(kLogin));
  serve(link, "LOGIN", "OK");
  serve(link, "one", "1");
  culvert_.reload(config(kLogin + ", " + kPing));
  EXPECT_EQ(link.read_line(), "PING\n");
  culvert_.reload(config("open: [{send: OTHER, expect: OK}]"));
  EXPECT_EQ(link.wait_end(), End::fin);
  link.close();
  client_->send("two\n");
  Socket next = acceptor_.accept();
  serve(next, "OTHER", "OK");
  serve(next, "two", "2");
  EXPECT_EQ(client_->read(4), "1\n2\n");
}

TEST_F(Links, AnUpgradeKeepsTheSignOnAndAHeartbeatInFlight) {
  Socket link = dial(config(kLogin + ", " + kPing));
  serve(link, "LOGIN", "OK");
  ASSERT_EQ(link.read(9), "one\nPING\n");
  upgrade_fully(culvert_);
  client_->send("two\n");
  serve(link, "two", "1\nPONG\n2");
  EXPECT_EQ(client_->read(4), "1\n2\n");
}

TEST_F(Links, AnUpgradeBeginsAnUnfinishedSignOnAgain) {
  Socket link = dial(config(kLogin, kOrdered, ", connect_timeout: 30s"));
  ASSERT_EQ(link.read_line(), "LOGIN\n");
  upgrade_fully(culvert_);
  EXPECT_EQ(link.read_all(), "");
  Socket next = acceptor_.accept();
  serve(next, "LOGIN", "OK");
  serve(next, "one", "1");
  EXPECT_EQ(client_->read_line(), "1\n");
}

TEST_F(Links, TheyWorkOverTls) {
  Authority authority;
  const Certificate site = authority.server();
  Socket link = dial(config(kLogin + ", " + kPing, kOrdered, ", tls: {ca: " + authority.ca() + "}"));
  ASSERT_TRUE(link.accept_tls({site.cert, site.key}));
  serve(link, "LOGIN", "OK");
  serve(link, "one", "1");
  serve(link, "PING", "PONG");
  EXPECT_EQ(client_->read_line(), "1\n");
}

TEST_F(Links, ADiskQueueSignsOnToo) {
  Socket link = dial(config(kLogin, kUnanswered, ", queue: {path: pool.queue}"));
  ASSERT_EQ(link.read_line(), "LOGIN\n");
  EXPECT_TRUE(eventually([&] { return culvert_.status("/upstreams/pool/queued") == "1"; }));
  link.send("OK\n");
  EXPECT_EQ(link.read_line(), "one\n");
}

TEST(SharedHealthCheck, TravelsOverTheOnlyConnection) {
  std::atomic<bool> is_well = true;
  std::atomic<int> shared_checks = 0;
  Server server([&](Socket& socket) {
    bool is_shared = false;
    for (std::string line; !(line = socket.read_line()).empty();) {
      is_shared |= line != "CHECK\n";
      socket.send(line != "CHECK\n" ? line : is_well ? "FINE\n" : "SICK\n");
      if (!is_shared && !is_well) return;  // or the check would wait for its timeout
      shared_checks += is_shared && line == "CHECK\n" ? 1 : 0;
    }
  });
  const Culvert culvert(config_with(
      {.servers = {server.address()},
       .upstream = R"(health: {interval: 20ms, timeout: 10s, send: "CHECK\n", expect: "FINE\n"})",
       .pipeline = "[decode: line, forward: {to: pool, connections: 1, max_in_flight: 1, " + kOrdered + "}]"}));
  Socket client = culvert.connect();
  EXPECT_TRUE(eventually([&] {
    EXPECT_EQ(client.ask("hello\n"), "hello\n");
    return shared_checks >= 3;
  }));
  is_well = false;
  EXPECT_TRUE(culvert.becomes("pool", server.address(), "down"));
  is_well = true;
  EXPECT_EQ(client.ask("again\n"), "again\n");
}

}  // namespace
}  // namespace culvert::test
