#include "core/runtime/upstream_registry.h"

#include <gmock/gmock.h>

namespace culvert {
namespace {

using testing::ElementsAre;

LoadedSpec spec_with(const std::vector<std::string>& addresses) {
  UpstreamSpec upstream{.name = "u"};
  for (const std::string& address : addresses) upstream.servers.push_back({Address::parse(address)});
  return {{.upstreams = {std::make_shared<UpstreamSpec>(upstream)}}};
}

Resolver::Answer answer_of(const std::vector<std::string>& ips) {
  Resolver::Answer answer{.settled = true};
  for (const std::string& ip : ips) answer.addresses.push_back(*IpAddress::parse(ip));
  return answer;
}

std::vector<std::string> states(const UpstreamRegistry& registry) {
  std::vector<std::string> all;
  const std::vector<UpstreamReport> reports = registry.report({});
  for (const ServerReport& server : reports.at(0).servers)
    all.push_back(server.address + " " + std::string(server.state));
  return all;
}

TEST(UpstreamRegistry, AnAddressThatLeavesDrainsUntilItsLastConnectionEnds) {
  UpstreamRegistry registry(1, {});
  EXPECT_TRUE(registry.configure(spec_with({"db.test:1"})).at(0).second->resolving);
  auto server = registry.resolve("db.test", answer_of({"127.0.0.1"})).at(0).second->servers[0].server;
  ++server->connections;
  registry.resolve("db.test", answer_of({"127.0.0.2"}));
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.2:1 up", "127.0.0.1:1 draining"));
  server.reset();
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.2:1 up"));
}

TEST(UpstreamRegistry, ADrainLastsThroughAReloadAndAnUpgrade) {
  const LoadedSpec spec = spec_with({"127.0.0.1:1", "127.0.0.1:2"});
  UpstreamRegistry old(1, {});
  old.configure(spec);
  old.set_drain("u", "127.0.0.1:2", Drain::gently);
  old.configure(spec);
  EngineState state;
  old.save(state);
  UpstreamRegistry next(2, state);
  next.configure(spec);
  EXPECT_THAT(states(next), ElementsAre("127.0.0.1:1 up", "127.0.0.1:2 draining"));
}

TEST(UpstreamRegistry, DrainingANameCoversAddressesThatComeLater) {
  UpstreamRegistry registry(1, {});
  registry.configure(spec_with({"db.test:1"}));
  registry.set_drain("u", "db.test:1", Drain::gently);
  registry.resolve("db.test", answer_of({"127.0.0.1", "127.0.0.2"}));
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.1:1 draining", "127.0.0.2:1 draining"));
  registry.set_drain("u", "127.0.0.1:1", Drain::no);
  registry.configure(spec_with({"db.test:1"}));
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.1:1 up", "127.0.0.2:1 draining"));
}

TEST(UpstreamRegistry, RefusesToDrainWhatItDoesNotKnow) {
  UpstreamRegistry registry(1, {});
  registry.configure(spec_with({"127.0.0.1:1"}));
  EXPECT_THROW(registry.set_drain("v", "127.0.0.1:1", Drain::gently), std::invalid_argument);
  EXPECT_THROW(registry.set_drain("u", "127.0.0.1:2", Drain::gently), std::invalid_argument);
}

TEST(UpstreamRegistry, FreesAnUpstreamThatNothingUses) {
  UpstreamRegistry registry(1, {});
  const std::weak_ptr<Upstream> upstream = registry.configure(spec_with({"127.0.0.1:1"})).at(0).first;
  registry.configure({});
  EXPECT_TRUE(upstream.expired());
}

}  // namespace
}  // namespace culvert
