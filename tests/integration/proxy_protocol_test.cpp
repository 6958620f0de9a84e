#include "tests/support/harness.h"

namespace culvert::test {
namespace {

constexpr auto kTrustsLoopback = "proxy_protocol: {trusted: [127.0.0.0/30]}";
constexpr auto kV1Header = "PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222\r\n";
constexpr uint16_t kV2Local = 0x2000, kV2Tcp4 = 0x2111, kV2Tcp6 = 0x2121;

std::string v2_header(uint16_t kind, const std::string& body = "") {
  return std::string("\r\n\r\n\0\r\nQUIT\n", 12) + big_endian(kind, 2) + prefixed(body);
}

// The same addresses as in kV1Header.
std::string v2_addresses() {
  return big_endian(0xc0000201, 4) + big_endian(0xc0000202, 4) + big_endian(1111, 2) + big_endian(2222, 2);
}

std::string v1_header_for(const Socket& client, const std::string& listener) {
  return "PROXY TCP4 127.0.0.1 127.0.0.1 " + port_of(client.local_address()) + " " + port_of(listener) + "\r\n";
}

class ProxyHeader : public ModeTest {
 protected:
  void start(const std::string& more = "") {
    culvert_.configure(
        config_with({.servers = {server_.address()}, .listener = kTrustsLoopback + more, .pipeline = pipeline()}));
    culvert_.start();
  }

  Server server_{answer_as("a")};
  Culvert culvert_;
};
IN_EVERY_MODE(ProxyHeader);

TEST_P(ProxyHeader, IsReadWholeOrByteByByteAndNotPassedOn) {
  start();
  size_t index = 0;
  for (const std::string& header :
       {std::string(kV1Header), v2_header(kV2Tcp4, v2_addresses() + "\xe7" + prefixed(pattern(2 * kKiB)))}) {
    for (const auto send : {&Socket::send, &Socket::trickle}) {
      Socket client = culvert_.connect();
      (client.*send)(header + "x\n");
      EXPECT_EQ(client.read_line(), "a x\n");
      client.close();
      EXPECT_EQ(culvert_.access_entry(index++)["client"], "192.0.2.1:1111");
    }
  }
}

TEST_P(ProxyHeader, ThatNamesNobodyLeavesTheSocketsOwnAddress) {
  start();
  size_t index = 0;
  for (const std::string& header : {std::string("PROXY UNKNOWN\r\n"), v2_header(kV2Local)}) {
    Socket client = culvert_.connect();
    EXPECT_EQ(client.ask(header + "x\n"), "a x\n");
    client.finish();
    Fields entry = culvert_.access_entry(index++);
    EXPECT_EQ(entry["client"], client.local_address());
    EXPECT_EQ(entry["reason"], "closed");
  }
}

TEST_P(ProxyHeader, IsWhatRulesAndLimitsSee) {
  start(", allow: [192.0.2.0/24], deny: [192.0.2.9], max_connections_per_client: 1");
  std::vector<Socket> clients;
  const auto admits = [&](const std::string& addresses) {
    return clients.emplace_back(culvert_.connect()).ask("PROXY " + addresses + " 1 2\r\nx\n") == "a x\n";
  };
  EXPECT_TRUE(admits("TCP4 192.0.2.1 192.0.2.200"));
  EXPECT_TRUE(admits("TCP6 ::ffff:192.0.2.2 ::ffff:192.0.2.200"));
  EXPECT_FALSE(admits("TCP4 192.0.2.2 192.0.2.200"));
  EXPECT_FALSE(admits("TCP6 ::ffff:192.0.2.9 ::ffff:192.0.2.200"));
  EXPECT_FALSE(admits("TCP4 198.51.100.1 192.0.2.200"));
}

TEST(ProxyProtocol, ABadHeaderOrAnUntrustedSourceReachesNoServer) {
  Acceptor server;
  const Culvert culvert(config_with({.servers = {server.address()}, .listener = kTrustsLoopback}));
  size_t index = 0;
  for (const std::string& bad : {std::string("GET / HTTP/1.0\r\n\r\n"), "PROXY TCP4 " + std::string(200, '1'),
                                 std::string("PROXY TCP4 192.0.2.1 192.0.2.2 70000 1\r\n"), v2_header(kV2Tcp4, "short"),
                                 v2_header(0x3111, v2_addresses())}) {
    EXPECT_EQ(culvert.connect().ask(bad), "");
    EXPECT_EQ(culvert.close_reason(index++), "bad_proxy_header");
  }
  EXPECT_EQ(culvert.connect("main", "127.0.0.4").ask(kV1Header), "");
  EXPECT_EQ(culvert.close_reason(index), "denied");
  EXPECT_FALSE(server.try_accept());
}

TEST(ProxyProtocol, TrickledBytesDoNotExtendTheHandshakeTimeout) {
  Acceptor server;
  const Culvert culvert(config_with(
      {.servers = {server.address()}, .listener = kTrustsLoopback + std::string(", handshake_timeout: 300ms")}));
  Socket client = culvert.connect();
  client.send(v2_header(kV2Tcp4, v2_addresses() + "\xe7" + prefixed(pattern(4000))).substr(0, 40));
  EXPECT_TRUE(eventually([&] { return !client.send("x") || !client.quiet(20ms); }));
  client.close();
  EXPECT_EQ(culvert.close_reason(), "handshake_timeout");
  EXPECT_FALSE(server.try_accept(0s));
}

TEST(ProxyProtocol, ABalancersCheckIsNoError) {
  Culvert culvert(config_with({.listener = kTrustsLoopback, .pipeline = "[echo]", .top = "log: {access: false}"}));
  for (const std::string& header : {std::string("PROXY UNKNOWN\r\n"), v2_header(kV2Local)}) {
    Socket check = culvert.connect();
    check.send(header);
    check.finish();
    EXPECT_EQ(check.wait_end(), End::fin);
  }
  ASSERT_EQ(culvert.stop(), 0);
  EXPECT_FALSE(contains(culvert.log(), "warn") || contains(culvert.log(), "error"));
}

TEST(ProxyProtocol, IsSentBeforeASilentClientSaysAnything) {
  Acceptor server;
  const Culvert culvert(config_with({.servers = {server.address()}, .upstream = "proxy_protocol: v1"}));
  const Socket client = culvert.connect();
  EXPECT_EQ(server.accept().read_line(), v1_header_for(client, culvert.address()));
}

TEST(ProxyProtocol, IsSentOnEachConnectionOfASpreadClient) {
  Acceptor a, b;
  const Culvert culvert(config_with(
      {.servers = {a.address(), b.address()}, .upstream = "proxy_protocol: v1", .pipeline = lines_in_mode("spread")}));
  Socket client = culvert.connect();
  client.send("x\nx\n");
  client.finish();
  for (Acceptor* server : {&a, &b}) {
    EXPECT_EQ(server->accept().read_all(), v1_header_for(client, culvert.address()) + "x\n");
  }
}

TEST(ProxyProtocol, TheAddressesThatCameInAreSentOnInOneFamily) {
  Acceptor server;
  const Culvert culvert(
      config_with({.servers = {server.address()}, .upstream = "proxy_protocol: v2", .listener = kTrustsLoopback}));
  const auto sent_on = [&](const std::string& header) {
    Socket client = culvert.connect();
    client.send(header + "x");
    client.finish();
    return server.accept().read_all();
  };
  const auto ipv6 = [](int last) { return big_endian(0x20010db8, 4) + big_endian(0, 4) + big_endian(last, 8); };
  const std::string ports = big_endian(1, 2) + big_endian(2, 2);
  const std::string mapped = big_endian(0, 8) + big_endian(0xffffc0000202, 8);
  EXPECT_EQ(sent_on(kV1Header), v2_header(kV2Tcp4, v2_addresses()) + "x");
  EXPECT_EQ(sent_on("PROXY TCP6 2001:db8::1 2001:db8::2 1 2\r\n"), v2_header(kV2Tcp6, ipv6(1) + ipv6(2) + ports) + "x");
  EXPECT_EQ(sent_on("PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1 2\r\n"),
            v2_header(kV2Tcp6, ipv6(1) + mapped + ports) + "x");
}

TEST(ProxyProtocol, HealthChecksSendAHeaderToo) {
  for (const auto& [version, start] : Fields{{"v1", "PROXY TCP4 127."}, {"v2", v2_header(kV2Local).substr(0, 13)}}) {
    Acceptor server;
    const Culvert culvert(
        config_with({.servers = {server.address()}, .upstream = "health: {interval: 1h}, proxy_protocol: " + version}));
    Socket check = server.accept();
    EXPECT_EQ(check.read(start.size()), start);
    if (version == "v1") {
      EXPECT_TRUE(check.read_line().ends_with(" " + port_of(server.address()) + "\r\n"));
    }
  }
}

}  // namespace
}  // namespace culvert::test
