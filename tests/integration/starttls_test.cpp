#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

const std::string kAskTls("\0\0\0\x08\x04\xd2\x16\x2f", 8);
const std::string kAskGss("\0\0\0\x08\x04\xd2\x16\x30", 8);
const std::string kCancelQuery(
    "\0\0\0\x10\x04\xd2\x16\x2e"
    "pid.key.",
    16);
const std::string kPlainStartUp("\0\0\0\x10\0\3\0\0user\0u\0\0", 16);

class StartTls : public testing::Test {
 protected:
  static Socket ask_for_tls(const Culvert& culvert) {
    Socket client = culvert.connect();
    client.send(kAskTls);
    EXPECT_EQ(client.read(1), "S");
    return client;
  }

  Socket accept_request(const std::string& answer) {
    Socket server = acceptor_.accept();
    EXPECT_EQ(server.read(8), kAskTls);
    server.send(answer);
    return server;
  }

  std::string config(const std::string& listener, const std::string& upstream = "") const {
    return config_with(
        {.servers = {acceptor_.address()}, .upstream = upstream, .listener = "starttls: postgres" + listener});
  }

  Authority authority_;
  Certificate site_ = authority_.server();
  Acceptor acceptor_;
  std::string terminating_ = ", tls: {cert: " + site_.cert + ", key: " + site_.key + "}";
  std::string originating_ = "tls: {starttls: postgres, ca: " + authority_.ca() + "}";
  std::string by_name_ = ", routes: [{sni: a.test, pipeline: [forward: {to: pool}]}]";
};

TEST_F(StartTls, TerminatesAfterARequestOrAtOnce) {
  const Culvert culvert(config(terminating_ + ", routes: [{sni: echo.test, pipeline: [echo]}]"));
  Socket client = culvert.connect();
  client.trickle(kAskGss);
  EXPECT_EQ(client.read(1), "N");
  client.trickle(kAskTls);
  EXPECT_EQ(client.read(1), "S");
  ASSERT_TRUE(client.connect_tls({.server_name = "echo.test"}));
  EXPECT_EQ(client.ask("asked\n"), "asked\n");

  Socket direct = culvert.connect();
  ASSERT_TRUE(direct.connect_tls({.server_name = "echo.test", .alpn = {"postgresql"}}));
  EXPECT_EQ(direct.alpn(), "postgresql");
  EXPECT_EQ(direct.ask("direct\n"), "direct\n");
}

TEST_F(StartTls, NoPlainTextGetsPastAListenerWithTls) {
  const Culvert culvert(config(terminating_));
  for (const std::string& request : {kAskTls, kAskGss}) {
    Socket client = culvert.connect();
    client.send(request + kPlainStartUp);
    EXPECT_EQ(client.read_all(), "");
  }
  Socket client = culvert.connect();
  client.trickle(kPlainStartUp);
  EXPECT_TRUE(contains(client.read_all(), "C28000"));
  EXPECT_EQ(client.end(), End::fin);
  EXPECT_EQ(culvert.close_reason(2), "tls_error");
  EXPECT_FALSE(acceptor_.try_accept());
}

TEST_F(StartTls, PassesThroughWithAnUpgradeAtEveryStep) {
  const Culvert culvert(config(by_name_));
  const std::string hello = client_hello({.server_name = "a.test"});
  Socket client = culvert.connect();
  client.send(kAskTls.substr(0, 5));
  ASSERT_TRUE(culvert.settles_at(1));
  upgrade_fully(culvert);
  client.send(kAskTls.substr(5));
  EXPECT_EQ(client.read(1), "S");
  upgrade_fully(culvert);
  client.send(hello);
  const Socket silent = accept_request("");
  upgrade_fully(culvert);
  Socket server = accept_request("S");
  EXPECT_EQ(server.read(hello.size()), hello);
  server.send("hello\n");
  EXPECT_EQ(client.read_line(), "hello\n");
}

TEST_F(StartTls, AServerWithNoTlsStaysUpForPlainAndDirectClients) {
  const Culvert culvert(config("", "on_down: close"));
  Socket client = ask_for_tls(culvert);
  EXPECT_EQ(accept_request("N").read_all(), "");
  EXPECT_EQ(client.read_all(), "");
  EXPECT_EQ(culvert.server("pool", acceptor_.address())["state"], "up");
  for (const std::string& start : {kPlainStartUp, client_hello({})}) {
    Socket other = culvert.connect();
    other.send(start);
    EXPECT_EQ(acceptor_.accept().read(start.size()), start);
  }
}

TEST_F(StartTls, AServerMustAnswerWithItsAgreementAlone) {
  const Culvert culvert(config("", originating_));
  size_t closed = 0;
  for (const char* answer : {"Sinjected", "N", "Einjected"}) {
    Socket client = culvert.connect();
    client.send(kPlainStartUp);
    EXPECT_EQ(accept_request(answer).read_all(), "");
    EXPECT_EQ(client.read_all(), "");
    EXPECT_EQ(culvert.close_reason(closed++), "tls_error");
  }
  EXPECT_FALSE(contains(culvert.log(), "injected"));

  Socket client = culvert.connect();
  client.send(kAskTls);
  EXPECT_EQ(client.read(1), "N") << "TLS cannot pass through to an upstream that has its own";
  client.send(kPlainStartUp);
  Socket server = accept_request("S");
  ASSERT_TRUE(server.accept_tls({site_.cert, site_.key}));
  EXPECT_EQ(server.read(16), kPlainStartUp);
}

TEST_F(StartTls, ACancelGoesOnceToEveryServerAndItsClientWaitsForThem) {
  Acceptor drained, mirror;
  const Culvert culvert(
      R"(
upstreams:
  secure: {servers: [@secure], )" +
          originating_ + R"(}
  pool: {servers: [@drained, @dead], proxy_protocol: v1}
listeners:
  main:
    listen: @main
    starttls: postgres
    routes:
      - {sni: a.test, pipeline: [forward: {to: secure}]}
      - {sni: b.test, pipeline: [forward: {to: pool}]}
    pipeline: [mirror: {to: @mirror}, forward: {to: pool}]
)",
      {{"secure", acceptor_.address()}, {"drained", drained.address()}, {"mirror", mirror.address()}});
  culvert.must({"drain", "pool", drained.address()});
  Socket client = culvert.connect();
  client.send(kCancelQuery);
  Socket secure = accept_request("S");
  ASSERT_TRUE(secure.accept_tls({site_.cert, site_.key}));
  EXPECT_EQ(secure.read(16), kCancelQuery);
  secure.close();
  Socket plain = drained.accept();
  EXPECT_TRUE(plain.read_line().starts_with("PROXY TCP4"));
  EXPECT_EQ(plain.read(16), kCancelQuery);
  // This server never closes, and the upgrade does not cut the wait for it short.
  upgrade_fully(culvert);
  EXPECT_EQ(client.wait_end(), End::fin);
  EXPECT_EQ(culvert.access_entry()["detail"], "its request went to 2 of 3 servers");
  EXPECT_FALSE(drained.try_accept() || mirror.try_accept());

  Socket stray = ask_for_tls(culvert);
  stray.send(client_hello({.server_name = "a.test"}));
  EXPECT_EQ(culvert.close_reason(1), "no_route");
}

}  // namespace
}  // namespace culvert::test
