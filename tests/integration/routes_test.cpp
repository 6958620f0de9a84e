#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// A TLS record for each piece of the handshake message.
std::string in_records_of(size_t size, const std::string& hello) {
  std::string records;
  for (size_t at = 5; at < hello.size(); at += size) records += hello.substr(0, 3) + prefixed(hello.substr(at, size));
  return records;
}

// 2 KiB of padding, and then the name as the last extension.
std::string long_hello_for(const std::string& name) {
  const std::string extensions = big_endian(21, 2) + prefixed(std::string(2 * kKiB, '\0')) + big_endian(0, 2) +
                                 prefixed(prefixed(big_endian(0, 1) + prefixed(name)));
  const std::string body = "\x03\x03" + pattern(32) + prefixed("", 1) + prefixed("\x13\x01") +
                           prefixed(big_endian(0, 1), 1) + prefixed(extensions);
  return "\x16\x03\x01" + prefixed("\x01" + prefixed(body, 3));
}

class Routes : public testing::Test {
 protected:
  // A client that meets the conditions goes to matched_; with a pipeline, any other goes to others_.
  void start(const std::string& conditions, const std::string& listener = "handshake_timeout: 10s",
             const std::string& pipeline = "[forward: {to: pool}]") {
    culvert_.configure(
        config_with({.servers = {others_.address()},
                     .listener = listener + ", routes: [{" + conditions + ", pipeline: [forward: {to: @matched}]}]",
                     .pipeline = pipeline}),
        {{"matched", matched_.address()}});
    culvert_.start();
  }

  void expect_arrives_at(Acceptor& server, const std::string& bytes, const std::string& from = "") {
    Socket client = culvert_.connect("main", from);
    client.send(bytes);
    EXPECT_TRUE(server.accept().read(bytes.size()) == bytes);
  }

  Acceptor matched_, others_;
  Culvert culvert_;
};

TEST_F(Routes, AHelloTakesTheSameRouteUntouchedHoweverItIsSplit) {
  start("sni: '*.db.test'");
  const std::string hello = long_hello_for("One.DB.Test");
  for (const std::string& bytes : {hello, in_records_of(100, hello)}) {
    expect_arrives_at(matched_, bytes + "and what follows");
    Socket client = culvert_.connect();
    client.trickle(bytes);
    EXPECT_TRUE(matched_.accept().read(bytes.size()) == bytes);
  }
  expect_arrives_at(matched_, in_records_of(1, hello));
}

TEST_F(Routes, OtherNamesNoNameAndOtherProtocolsGoToThePipeline) {
  start("sni: '*.db.test'");
  for (const char* name : {"db.test", "adb.test", "a.db.test.evil", ""}) {
    expect_arrives_at(others_, client_hello({.server_name = name}));
  }
  expect_arrives_at(others_, "GET / HTTP/1.0\r\n\r\n");
  expect_arrives_at(matched_, client_hello({.server_name = "a.b.db.test"}));
}

TEST_F(Routes, AllOfARoutesConditionsMustHold) {
  start("sni: db.test, alpn: h2, source: 127.0.0.8/30");
  const std::string hello = client_hello({.server_name = "db.test", .alpn = {"http/1.1", "h2"}});
  expect_arrives_at(matched_, hello, "127.0.0.9");
  expect_arrives_at(others_, hello, "127.0.0.12");
  expect_arrives_at(others_, client_hello({.server_name = "db.test", .alpn = {"http/1.1"}}), "127.0.0.9");
  expect_arrives_at(others_, client_hello({.alpn = {"h2"}}), "127.0.0.9");
}

TEST_F(Routes, APrefixIsWaitedForOnlyWhileItCanStillMatch) {
  start("prefix: SSH-");
  expect_arrives_at(others_, "G");
  Socket client = culvert_.connect();
  client.send("SS");
  EXPECT_FALSE(others_.try_accept());
  client.send("H-2.0");
  EXPECT_EQ(matched_.accept().read(7), "SSH-2.0");
}

TEST_F(Routes, BySourceAloneNoByteIsWaitedFor) {
  start("source: 127.0.0.9", "handshake_timeout: 1h");
  for (const auto& [from, server] : {std::pair{"127.0.0.9", &matched_}, std::pair{"127.0.0.1", &others_}}) {
    Socket client = culvert_.connect("main", from);
    server->accept().send("220 ready\n");
    EXPECT_EQ(client.read_line(), "220 ready\n");
  }
}

TEST_F(Routes, ASilentClientGoesToThePipelineAtTheDeadline) {
  start("prefix: SSH-", "handshake_timeout: 300ms");
  const TimePoint began = Clock::now();
  Socket client = culvert_.connect();
  others_.accept().send("220 ready\n");
  EXPECT_EQ(client.read_line(), "220 ready\n");
  EXPECT_GE(Clock::now() - began, 300ms);
}

TEST_F(Routes, AnUnfinishedOrBrokenHelloNeverCountsAsHavingNoName) {
  start("sni: db.test", "handshake_timeout: 500ms");
  const std::string hello = long_hello_for("db.test");
  size_t index = 0;
  for (const auto& [bytes, reason] :
       Fields{{hello.substr(0, hello.size() - 1), "handshake_timeout"},
              {"\x16\x03\x01" + prefixed("\x01\xff\xff\xff"), "bad_client_hello"},
              {"\x16\x03\x01" + prefixed("\x01" + prefixed("short", 3)), "bad_client_hello"}}) {
    EXPECT_EQ(culvert_.connect().ask(bytes), "");
    EXPECT_EQ(culvert_.close_reason(index++), reason);
  }
  EXPECT_FALSE(others_.try_accept());
  EXPECT_FALSE(matched_.try_accept(0s));
}

TEST_F(Routes, WithNoPipelineAClientThatMatchesNoneIsClosed) {
  start("prefix: SSH-", "handshake_timeout: 500ms", "");
  EXPECT_EQ(culvert_.connect().ask("GET /\n"), "");
  EXPECT_EQ(culvert_.close_reason(), "no_route");
  EXPECT_EQ(culvert_.access_entry()["request_bytes"], "6");
  EXPECT_EQ(culvert_.connect().wait_end(), End::fin);
}

TEST_F(Routes, SourceIsTheAddressInTheProxyHeader) {
  start("source: 192.0.2.1, prefix: hello", "proxy_protocol: {trusted: [127.0.0.1]}");
  Socket client = culvert_.connect();
  client.send("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\nhello\n");
  EXPECT_EQ(matched_.accept().read_line(), "hello\n");
}

class Routing : public ModeTest {};
IN_EVERY_MODE(Routing);

TEST_P(Routing, BehindTlsTheFirstRouteThatHoldsIsTaken) {
  Authority authority;
  const Certificate site = authority.server();
  const Server a(answer_as("a")), b(answer_as("b")), c(answer_as("c")), other(answer_as("other"));
  const auto route = [](const std::string& condition, const Server& server) {
    return "{" + condition + ", pipeline: " + pipeline("", server.address()) + "}, ";
  };
  const Culvert culvert(
      config_with({.servers = {other.address()},
                   .listener = "tls: {cert: " + site.cert + ", key: " + site.key + ", alpn: [b]}, routes: [" +
                               route("sni: a.test", a) + route("alpn: b", b) + route("prefix: c", c) + "]",
                   .pipeline = pipeline()}));
  const auto answer = [&](const TlsOptions& options, const std::string& line) {
    Socket client = culvert.connect();
    return client.connect_tls(options) ? client.ask(line) : "";
  };
  EXPECT_EQ(answer({.server_name = "a.test", .alpn = {"b"}}, "c\n"), "a c\n");
  EXPECT_EQ(answer({.alpn = {"b"}}, "c\n"), "b c\n");
  EXPECT_EQ(answer({}, "c\n"), "c c\n");
  EXPECT_EQ(answer({}, "d\n"), "other d\n");
}

}  // namespace
}  // namespace culvert::test
