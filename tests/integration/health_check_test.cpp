#include <atomic>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// One server, whose checks the test answers by hand. There is only the first.
class FirstCheck : public testing::Test {
 protected:
  void start(const std::string& server, const std::string& health, const std::string& upstream = "") {
    culvert_.configure(config_with(
        {.servers = {server}, .upstream = "health: {interval: 1h, timeout: 1m, " + health + "}, " + upstream}));
    culvert_.start();
  }

  // "null" if the check passes.
  std::string error_of(const std::string& address) {
    Fields server;
    EXPECT_TRUE(eventually([&] {
      server = culvert_.server("pool", address);
      return server["state"] == "up" || server["last_error"] != "null";
    }));
    return server["last_error"];
  }

  static constexpr auto kOk = "HTTP/1.0 200 OK\r\n\r\nok";

  Authority authority_;
  const Certificate site_ = authority_.server("api.test");
  const std::string trust_ = "{ca: " + authority_.ca() + ", server_name: api.test}";
  Acceptor checked_;
  const std::string traffic_ = free_address();
  Culvert culvert_;
};

TEST_F(FirstCheck, GoesToTheServersOwnHealthPortInPlainAndNeedsNoEndOfTheBody) {
  const std::string port = port_of(checked_.address());
  start("{address: " + traffic_ + ", health_port: " + port + "}", "http: /readyz, port: " + port_of(free_address()),
        "proxy_protocol: v1, tls: " + trust_);
  Socket check = checked_.accept();
  EXPECT_EQ(check.read_line(), "GET /readyz HTTP/1.1\r\n");
  EXPECT_EQ(check.read_line(), "Host: 127.0.0.1:" + port + "\r\n");
  check.send(kOk);
  EXPECT_EQ(error_of(traffic_), "null");
}

TEST_F(FirstCheck, HasTlsOfItsOwnAndNeedsNoCloseNotify) {
  start(traffic_, "http: /, port: " + port_of(checked_.address()) + ", tls: " + trust_);
  Socket check = checked_.accept();
  ASSERT_TRUE(check.accept_tls({.cert = site_.cert, .key = site_.key}));
  EXPECT_EQ(check.server_name(), "api.test");
  EXPECT_CONTAINS(check.read_until("\r\n\r\n"), "Host: api.test:" + port_of(checked_.address()) + "\r\n");
  check.send(kOk);
  check.send_fin();
  EXPECT_EQ(error_of(traffic_), "null");
}

TEST_F(FirstCheck, VerifiesTheCertificate) {
  const Certificate other = authority_.wrong_name();
  start(checked_.address(), "tls: " + trust_);
  EXPECT_FALSE(checked_.accept().accept_tls({.cert = other.cert, .key = other.key}));
  EXPECT_CONTAINS(error_of(checked_.address()), "certificate");
}

TEST_F(FirstCheck, TakesTheUpstreamsTlsOnTheTrafficPort) {
  start(checked_.address(), "http: /", "tls: " + trust_);
  Socket check = checked_.accept();
  ASSERT_TRUE(check.accept_tls({.cert = site_.cert, .key = site_.key}));
  EXPECT_EQ(check.read_line(), "GET / HTTP/1.1\r\n");
}

TEST_F(FirstCheck, CanDoWithoutTheUpstreamsTls) {
  start(checked_.address(), "http: /, tls: false", "tls: " + trust_);
  EXPECT_EQ(checked_.accept().read_line(), "GET / HTTP/1.1\r\n");
}

TEST_F(FirstCheck, QuotesAStatusThatFails) {
  start(checked_.address(), "http: /");
  Socket check = checked_.accept();
  check.send("HTTP/1.1 503 Service Unavailable\r\nContent-Length: 44\r\n\r\nnot synced\r\n");
  EXPECT_EQ(error_of(checked_.address()),
            R"(health check: HTTP status 503; the server said "HTTP/1.1 503 Service Unavailable", then "not synced")");
}

TEST_F(FirstCheck, QuotesBytesThatLackWhatIsExpected) {
  start(checked_.address(), "expect: +PONG");
  checked_.accept().send("-NOAUTH \x1b[2J\r\n");
  EXPECT_CONTAINS(error_of(checked_.address()), R"(the server said "-NOAUTH \x1b[2J")");
}

TEST(HealthPort, AClientOfSuchAServerMovesInAnUpgrade) {
  const Server server(answer_as("a"));
  const Sink check;
  const Culvert culvert(
      config_with({.servers = {"{address: " + server.address() + ", health_port: " + port_of(check.address()) + "}"},
                   .upstream = "health: {timeout: 1m}"}));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  upgrade_fully(culvert);
  EXPECT_EQ(who_answers(client), "a");
}

TEST(SharedCheck, ItsFailureQuotesTheAnswer) {
  std::atomic<bool> is_well = true;
  const Server server([&](Socket& socket) {
    while (!socket.read_line().empty()) socket.send(is_well ? "PONG\n" : "LOADING\n");
  });
  const Culvert culvert(
      config_with({.servers = {server.address()},
                   .upstream = R"(health: {interval: 20ms, timeout: 1m, fall: 1000, send: "PING\n", expect: PONG})",
                   .pipeline = "[decode: line, forward: {to: pool, mode: multiplex, match: order, connections: 1}]"}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("?\n"), "PONG\n");
  is_well = false;
  EXPECT_TRUE(eventually([&] {
    return contains(culvert.server("pool", server.address())["last_error"], R"(connection; the server said "LOADING")");
  }));
}

}  // namespace
}  // namespace culvert::test
