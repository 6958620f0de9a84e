// An upstream's `health`, and servers that DNS names.

#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string checked_by(const std::string& health) { return with_upstream("health: {" + health + "}"); }

std::string served_by(const std::string& server, const std::string& settings = "") {
  return kMinimal + "upstreams: {u: {servers: [" + server + "], " + settings + "}}\n";
}

TEST(HealthSettings, StatusIsOneOrAList) {
  EXPECT_THAT(load(checked_by("http: /, status: 429")).upstreams.at(0)->health->statuses, ElementsAre(429));
  EXPECT_THAT(load(checked_by("http: /, status: [200, 473]")).upstreams.at(0)->health->statuses, ElementsAre(200, 473));
}

TEST(HealthSettings, MistakesAreNamed) {
  EXPECT_THAT(errors(checked_by("http: readyz")), says("starts with a slash"));
  EXPECT_THAT(errors(checked_by(R"(http: "/ HTTP/1.0\r\n")")), says("no space"));
  EXPECT_THAT(errors(checked_by(R"(http: /, host: "a\r\nb")")), says("HOST or HOST:PORT"));
  EXPECT_THAT(errors(checked_by("http: /, send: x")), says("cannot be used with \"http\""));
  EXPECT_THAT(errors(checked_by("status: 200")), says("needs \"http\""));
  EXPECT_THAT(errors(checked_by("http: /, status: 100")), says("200"));
  EXPECT_THAT(errors(served_by("{address: 127.0.0.1:2, health_port: 3}")), says("needs \"health\""));
  EXPECT_THAT(errors(served_by("{address: unix:/s, health_port: 3}", "health: true")), says("Unix socket"));
  EXPECT_THAT(errors(served_by("unix:/s", "health: {tls: true}")), says("no name to verify"));
}

TEST(DnsSettings, SrvNamesAServiceUnlessOnlyAPortFollows) {
  const LoadedSpec spec = load(served_by("SRV:_DB._tcp.test, srv:5432"));
  const std::vector<ServerSpec>& servers = spec.upstreams.at(0)->servers;
  EXPECT_EQ(servers.at(0).address.to_string(), "srv:_db._tcp.test");
  EXPECT_EQ(servers.at(0).address.kind, Address::Kind::service);
  EXPECT_EQ(servers.at(1).address.kind, Address::Kind::host);
}

TEST(DnsSettings, MistakesAreNamed) {
  EXPECT_THAT(errors(served_by("srv:db.test:5432")), says("the SRV records give the ports"));
  EXPECT_THAT(errors("listeners: {a: {listen: srv:db.test, pipeline: [echo]}}"), says("is for servers"));
  EXPECT_THAT(errors(kMinimal + "dns: {max_ttl: 10ms}"), says("at least 1s"));
}

}  // namespace
}  // namespace culvert::config
