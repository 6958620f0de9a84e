#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

TEST(Haproxy, OnEachSideAgreesWithUsOnWhoTheClientIs) {
  for (const auto& [version, send_proxy] :
       Fields{{"v1", "send-proxy"}, {"v2", "send-proxy-v2 proxy-v2-options crc32c,unique-id"}}) {
    const std::string front = free_address(), ours = free_address(), back = free_address();
    const TempDir dir;
    const std::string config = R"(
defaults
  timeout connect 15s
  timeout client 15s
  timeout server 15s
frontend back
  mode http
  bind )" + back + R"( accept-proxy
  http-request return content-type text/plain lf-string "from %ci:%cp to %fi:%fp"
listen front
  bind )" + front + R"(
  unique-id-format %ci
  server culvert )" + ours + " " +
                               send_proxy + "\n";
    const Peer haproxy({"/usr/sbin/haproxy", "-db", "-n", "100", "-f", dir.write("haproxy.cfg", config)}, back);
    const Culvert culvert(
        config_with({.servers = {back},
                     .upstream = "proxy_protocol: " + version +
                                 R"(, health: {send: "GET / HTTP/1.0\r\n\r\n", expect: '200 OK', timeout: 10s})",
                     .listener = "proxy_protocol: {trusted: [127.0.0.1]}, allow: [127.0.0.9]"}),
        {{"main", ours}});
    Socket client = connect_to(front, "127.0.0.9");
    client.send("GET / HTTP/1.0\r\n\r\n");
    EXPECT_CONTAINS(client.read_all(), "from " + client.local_address() + " to " + front);
  }
}

}  // namespace
}  // namespace culvert::test
