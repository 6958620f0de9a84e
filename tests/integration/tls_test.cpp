#include <sys/socket.h>

#include "tests/support/certificates.h"
#include "tests/support/dns_server.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

std::string keys_of(const Certificate& certificate) {
  return "cert: " + certificate.cert + ", key: " + certificate.key;
}

Server::Handler over_tls(const TlsOptions& options, const Server::Handler& handler) {
  return [=](Socket& socket) {
    if (socket.accept_tls(options)) handler(socket);
  };
}

struct WithAuthority {
  std::string terminating(const std::string& more = "") const { return "tls: {" + keys_of(site) + more + "}"; }
  std::string verifying(const std::string& more = "") const { return "tls: {ca: " + authority.ca() + more + "}"; }

  // If the handshake fails, so does whatever follows.
  Socket secure_client(const Culvert& culvert, TlsOptions options = {}) const {
    options.ca = authority.ca();
    Socket client = culvert.connect();
    std::ignore = client.connect_tls(options);
    return client;
  }

  Authority authority;
  Certificate site = authority.server();
};

class TlsLegs : public ModeTest, protected WithAuthority {};
IN_EVERY_MODE(TlsLegs);

TEST_P(TlsLegs, BothCarryMessagesAndAHalfClose) {
  const Server server(over_tls({site.cert, site.key}, echo));
  const Culvert culvert(config_with(
      {.servers = {server.address()}, .upstream = verifying(), .listener = terminating(), .pipeline = pipeline()}));
  const std::string lines = numbered_lines(3000, 301);
  in_parallel(3, [&](int) {
    Socket client = secure_client(culvert);
    const Background sender([&] {
      client.send(lines);
      client.finish();
    });
    EXPECT_TRUE(client.read_all() == lines);
    EXPECT_EQ(client.end(), End::close_notify);
  });
}

TEST_P(TlsLegs, ASenderThatNeverReadsHasNothingUnread) {
  Sink sink;
  const Culvert culvert(
      config_with({.servers = {sink.address()},
                   .listener = terminating(),
                   .pipeline = "[decode: line, forward: {to: pool, match: none, mode: " + GetParam() + "}]"}));
  Socket client = secure_client(culvert);
  client.send("one\n");
  ASSERT_TRUE(eventually([&] { return sink.line_count() == 1; }));
  char unread = 0;
  EXPECT_EQ(::recv(client.fd(), &unread, 1, MSG_PEEK | MSG_DONTWAIT), -1) << "its close() would send a reset";
}

TEST_P(TlsLegs, ALastLineIsNoMessageAfterABareFin) {
  const Server server(answer_as("a"));
  const Culvert culvert(
      config_with({.servers = {server.address()}, .listener = terminating(), .pipeline = pipeline()}));
  Socket client = secure_client(culvert);
  client.send("one\nhalf");
  client.send_fin();
  EXPECT_EQ(client.read_all(), "a one\n");
  EXPECT_NE(culvert.close_reason(), "closed");
}

TEST_P(TlsLegs, AServerThatCannotBeVerifiedIsPassedOverAndTheCauseIsKept) {
  Authority stranger("Stranger");
  const Server good(over_tls({site.cert, site.key}, answer_as("good")));
  for (const auto& [cause, certificate] : std::map<std::string, Certificate>{
           {"expired", authority.expired()}, {"wrong name", authority.wrong_name()}, {"issuer", stranger.server()}}) {
    const Server bad(over_tls({certificate.cert, certificate.key}, answer_as("bad")));
    const Culvert culvert(
        config_with({.servers = {bad.address(), good.address()}, .upstream = verifying(), .pipeline = pipeline()}));
    EXPECT_EQ(tally(culvert, 4), (Tally{{"good", 4}}));
    EXPECT_CONTAINS(culvert.server("pool", bad.address())["last_error"], cause);
  }
}

TEST_P(TlsLegs, AServerAndItsHealthCheckAreSentOurNameAndCertificate) {
  const Certificate named = authority.server("db.test");
  const Server server(over_tls({named.cert, named.key, authority.ca()}, [](Socket& socket) {
    answer_as(socket.server_name() + socket.peer_subject())(socket);
  }));
  const Culvert culvert(config_with({.servers = {server.address()},
                                     .upstream = verifying(", server_name: db.test, " + keys_of(authority.client())) +
                                                 R"(, health: {send: "PING\n", expect: PING, timeout: 10s})",
                                     .pipeline = pipeline()}));
  EXPECT_EQ(who_answers(culvert), "db.test/CN=client.test");
}

// With `connections: 1`, a multiplexed client also moves to the worker that has the connection, session and all.
TEST_P(TlsLegs, WorkTogetherWithAHeaderRoutesStagesAndChecksOverFourWorkers) {
  const Certificate named = authority.server("db.test");
  const Server server(over_tls({named.cert, named.key}, echo));
  const Sink mirror;
  DnsServer dns;
  dns.answer("db.test", {"127.0.0.1"});
  std::string steps = pipeline("rate_limit: {messages: 100000}, mirror: {to: @mirror}, drop: hello");
  if (GetParam() == "multiplex") steps.insert(steps.size() - 2, ", connections: 1, max_in_flight: 16");
  const Culvert culvert(
      config_with({.servers = {"db.test:" + port_of(server.address())},
                   .upstream = verifying() + ", health: {interval: 100ms, timeout: 10s}",
                   .listener = terminating() +
                               ", proxy_protocol: {trusted: [127.0.0.1]}, max_connections_per_client: 1, " +
                               "routes: [{sni: site.test, prefix: hello, pipeline: " + steps + "}]",
                   .pipeline = "",
                   .top = "workers: 4\ndns: {servers: [@dns]}"}),
      {{"mirror", mirror.address()}, {"dns", dns.address()}});
  in_parallel(8, [&](int number) {
    Socket client = culvert.connect();
    client.send("PROXY TCP4 192.0.2." + std::to_string(number) + " 192.0.2.200 1 2\r\n");
    ASSERT_TRUE(client.connect_tls({.server_name = "site.test"}));
    const std::string lines = numbered_lines(200, 300 + number);
    client.send("hello\n" + lines);
    client.finish();
    EXPECT_TRUE(client.read_all() == lines);
    EXPECT_EQ(client.end(), End::close_notify);
  });
  EXPECT_TRUE(eventually([&] { return mirror.line_count() == size_t{8} * 201; })) << mirror.line_count();
}

class Tls : public testing::Test, protected WithAuthority {};

TEST_F(Tls, AnUpstreamIsVerifiedUnlessThatIsTurnedOff) {
  const Server server(over_tls({site.cert, site.key}, answer_as("a")));
  for (const auto& [upstream, answer] : Fields{{"tls: true", ""}, {"tls: {verify: false}", "a"}}) {
    const Culvert culvert(config_with({.servers = {server.address()}, .upstream = upstream}));
    EXPECT_EQ(who_answers(culvert), answer) << upstream;
  }
}

TEST_F(Tls, CloseNotifyAndFinMapToEachOther) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .listener = terminating()}));
  Socket client = secure_client(culvert);
  client.send("request");
  client.finish();
  Socket server = acceptor.accept();
  EXPECT_EQ(server.read_all(), "request");
  EXPECT_EQ(server.end(), End::fin);
  server.send("reply");
  server.close();
  EXPECT_EQ(client.read_all(), "reply");
  EXPECT_EQ(client.end(), End::close_notify);
}

TEST_F(Tls, ABareFinIsPassedOnAsOneAndTheLogTellsItApart) {
  Acceptor acceptor;
  const Culvert culvert(
      config_with({.servers = {acceptor.address()}, .upstream = verifying(), .listener = terminating()}));
  Socket client = secure_client(culvert);
  client.send("request");
  client.send_fin();
  Socket server = acceptor.accept();
  ASSERT_TRUE(server.accept_tls({site.cert, site.key}));
  EXPECT_EQ(server.read_all(), "request");
  EXPECT_EQ(server.end(), End::fin);
  server.send("reply");
  server.finish();
  EXPECT_EQ(client.read_all(), "reply");
  EXPECT_EQ(culvert.close_reason(), "truncated");
}

TEST_F(Tls, TheCertificateIsChosenByNameAndTheProtocolByOurOrder) {
  const Culvert culvert(config_with({.listener = "tls: {alpn: [h2, http/1.1], certificates: [{" + keys_of(site) +
                                                 "}, {" + keys_of(authority.server("*.db.test")) + "}]}",
                                     .pipeline = "[echo]"}));
  for (const auto& [name, subject] :
       Fields{{"One.DB.test", "/CN=*.db.test"}, {"other.test", "/CN=localhost"}, {"", "/CN=localhost"}}) {
    EXPECT_EQ(secure_client(culvert, {.server_name = name}).peer_subject(), subject) << name;
  }
  EXPECT_EQ(secure_client(culvert, {.alpn = {"http/1.1", "h2"}}).alpn(), "h2");
}

TEST_F(Tls, OnlyAClientWithARightCertificateReachesAServer) {
  const Server server(answer_as("a"));
  const Culvert culvert(config_with(
      {.servers = {server.address()},
       .listener = terminating(", client_ca: " + authority.ca() + ", client_names: [client.test, localhost]")}));
  Authority stranger("Stranger");
  size_t index = 0;
  for (const Certificate& wrong : {Certificate{}, stranger.client(), authority.expired(), authority.wrong_name()}) {
    EXPECT_EQ(secure_client(culvert, {wrong.cert, wrong.key}).ask("x\n"), "");
    Fields entry = culvert.access_entry(index++);
    EXPECT_EQ(entry["reason"], "tls_error");
    EXPECT_CONTAINS(entry["detail"], "certificate");
  }
  EXPECT_EQ(server.accepted(), 0);
  const Certificate right = authority.client();
  EXPECT_EQ(secure_client(culvert, {right.cert, right.key}).ask("x\n"), "a x\n");
}

TEST_F(Tls, PlainTextSilenceAndAnUnfinishedHandshakeReachNoServer) {
  Acceptor server;
  const Culvert culvert(
      config_with({.servers = {server.address()}, .listener = terminating() + ", handshake_timeout: 500ms"}));
  size_t index = 0;
  for (const auto& [bytes, reason] : Fields{{"GET / HTTP/1.0\r\n\r\n", "tls_error"},
                                            {"", "handshake_timeout"},
                                            {client_hello({}), "handshake_timeout"}}) {
    Socket client = culvert.connect();
    client.send(bytes);
    EXPECT_NE(client.wait_end(), End::open);
    client.close();
    EXPECT_EQ(culvert.close_reason(index++), reason);
  }
  EXPECT_FALSE(server.try_accept(0s));
}

TEST_F(Tls, AProxyHeaderComesBeforeTheHandshakeOnBothLegs) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()},
                                     .upstream = verifying() + ", proxy_protocol: v1",
                                     .listener = terminating() + ", proxy_protocol: {trusted: [127.0.0.1]}"}));
  const std::string header = "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n";
  Socket client = culvert.connect();
  client.send(header);
  ASSERT_TRUE(client.connect_tls());
  EXPECT_EQ(acceptor.accept().read(header.size() + 1), header + "\x16");

  Socket hasty = culvert.connect();
  hasty.send(header + client_hello({}));
  EXPECT_EQ(hasty.read(1), "\x16");
}

TEST_F(Tls, AKeyThatDoesNotFitIsNamed) {
  const std::string other_key = authority.server().key;
  Culvert culvert;
  culvert.configure(config_with({.listener = "tls: {" + keys_of({site.cert, other_key}) + "}", .pipeline = "[echo]"}));
  const Result result = culvert.command({"check"});
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, other_key);
}

TEST_F(Tls, WatchPicksUpARenewedCertificateAndOpenConnectionsGoOn) {
  Culvert culvert;
  culvert.configure(config_with({.listener = terminating(), .pipeline = "[echo]"}));
  culvert.start({.arguments = {"--watch"}});
  Socket client = secure_client(culvert);
  const Certificate renewed = authority.server("renewed.test");
  write_file(site.cert, read_file(renewed.cert));
  write_file(site.key, read_file(renewed.key));
  EXPECT_TRUE(eventually([&] { return secure_client(culvert).peer_subject() == "/CN=renewed.test"; }));
  EXPECT_EQ(client.ask("x\n"), "x\n");
}

}  // namespace
}  // namespace culvert::test
