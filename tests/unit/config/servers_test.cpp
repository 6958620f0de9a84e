// Names, limits, `port: same`, `source`, `slow_start` and `on_down: wait`.

#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string file_with(const std::string& upstream, const std::string& steps = "forward: {to: u}") {
  return "listeners: {a: {listen: 127.0.0.1:1, pipeline: [" + steps + "]}}\nupstreams: {u: {" + upstream + "}}\n";
}

TEST(Servers, NamesAreUniqueAndCannotBeTakenForAnotherServer) {
  EXPECT_THAT(errors(file_with("servers: [{name: x, address: a:1}, {name: x, address: b:1}]")),
              says(R"(the name "x" is given twice, to "a:1" and to "b:1")"));
  EXPECT_THAT(errors(file_with("servers: [a:1, {name: a:1, address: b:1}]")), says("address of another server"));
  EXPECT_THAT(errors(file_with("servers: [{name: a b, address: a:1}]")), says("no spaces"));
  EXPECT_THAT(errors(file_with("servers: [{name: x, address: srv:a.test}]")), says("several servers"));
  EXPECT_THAT(errors(file_with("servers: [{name: a:1, address: b:1}]")), IsEmpty());
}

TEST(Servers, HaveNoPortExactlyUnderPortSame) {
  EXPECT_THAT(errors(file_with("port: same, servers: [Ftp.test, 127.0.0.2, '::1', '[::2]']")), IsEmpty());
  EXPECT_THAT(errors(file_with("servers: [a]")), says("the port is missing"));
  EXPECT_THAT(errors(file_with("port: same, servers: [a:21]")), says("with no port"));
  EXPECT_THAT(errors(file_with("port: same, servers: [unix:/a]")), says("with no port"));
}

TEST(Servers, PortSameRefusesWhatHasNoClientToTakeAPortFrom) {
  const std::string same = "port: same, servers: [a]";
  EXPECT_THAT(errors(file_with(same + ", health: true")), says("no port to check"));
  EXPECT_THAT(errors(file_with(same + ", health: {port: 21}")), IsEmpty());
  EXPECT_THAT(errors(file_with(same + ", queue: {path: /q}", "echo")), says("port: same"));
  EXPECT_THAT(errors(file_with(same + ", balance: failover")), says("needs health"));
  EXPECT_THAT(errors(file_with(same, "decode: line, forward: {to: u, mode: multiplex, match: order}")),
              says("cannot be multiplexed"));
  EXPECT_THAT(errors("listeners: {a: {listen: unix:/a, pipeline: [forward: {to: u}]}}\nupstreams: {u: {" + same + "}}"),
              says("a Unix socket has no port"));
}

TEST(Servers, SourceIsAnAddressOfTheirFamily) {
  EXPECT_THAT(errors(file_with("source: a, servers: [a:1]")), says("an IP address of this machine"));
  EXPECT_THAT(errors(file_with("source: '::1', servers: [127.0.0.1:2]")), says("one is IPv4"));
  EXPECT_THAT(errors(file_with("source: 127.0.0.1, servers: [unix:/a]")), says("Unix socket"));
}

TEST(Servers, WaitingAndSlowStartNeedABalanceThatTheySuit) {
  EXPECT_THAT(errors(file_with("on_down: wait, servers: [a:1]")), says("needs balance: hash"));
  EXPECT_THAT(errors(file_with("on_down: wait, balance: hash, servers: [a:1, {address: b:1, backup: true}]")),
              says("backup"));
  EXPECT_THAT(errors(file_with("slow_start: 1s, balance: failover, servers: [a:1]")), says("no other server"));
}

TEST(Servers, AClientInConnectionModeWaitsForHalfAMinute) {
  const std::string upstream = "servers: [{address: a:1, max_connections: 1}]";
  EXPECT_EQ(route_in(file_with(upstream)).outlets.at(0).queue_timeout, 30s);
  EXPECT_EQ(route_in(file_with(upstream, "forward: {to: u, queue_timeout: 2s}")).outlets.at(0).queue_timeout, 2s);
}

TEST(Servers, ALimitCanBeLiftedWithNoChangeToThePipeline) {
  const auto with_limit = [](const std::string& limit) {
    return load(
        file_with("servers: [{address: a:1, max_connections: " + limit + "}]", "forward: {to: u, queue_timeout: 2s}"));
  };
  EXPECT_THAT(with_limit("1").warnings, IsEmpty());
  const LoadedSpec lifted = with_limit("off");
  EXPECT_FALSE(lifted.upstreams.at(0)->servers.at(0).max_connections);
  EXPECT_THAT(lifted.warnings, says("queue_timeout: has no effect"));
}

}  // namespace
}  // namespace culvert::config
