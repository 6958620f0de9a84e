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

TEST(UpstreamRegistry, AServerThatAnUpgradeLeftOutComesBackAfresh) {
  EngineState state;
  state.upstreams["u"].servers["127.0.0.1:2"] = {.down_until = kNever, .places = 3};
  UpstreamRegistry registry(1, state);
  registry.configure(spec_with({"127.0.0.1:1"}));
  registry.add_totals({});
  const auto view = registry.configure(spec_with({"127.0.0.1:1", "127.0.0.1:2"})).at(0).second;
  EXPECT_EQ(view->servers[1].server->reserved, 0);
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.1:1 up", "127.0.0.1:2 up"));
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

// The target at index N has the address 127.0.0.N+1 and port 1.
Resolver::Answer service_of(const std::vector<std::pair<uint16_t, uint16_t>>& priorities_and_weights) {
  Resolver::Answer answer{.settled = true};
  for (const auto& [priority, weight] : priorities_and_weights) {
    const std::string number = std::to_string(answer.targets.size() + 1);
    answer.targets.push_back({priority, "t" + number + ".test", 1, weight, {*IpAddress::parse("127.0.0." + number)}});
  }
  return answer;
}

TEST(UpstreamRegistry, EachSrvPriorityServesOnlyWhileAllLowerOnesAreDown) {
  UpstreamRegistry registry(1, {});
  registry.configure(spec_with({"srv:db.test"}));
  const auto view = registry.resolve("srv:db.test", service_of({{5, 0}, {7, 0}, {7, 0}, {9, 0}})).at(0).second;
  const auto serving_without = [&view](size_t failed) {
    if (failed > 0) view->servers[failed - 1].server->down_until = kNever;
    std::string numbers;
    const Tier tier = view->tier({}, [](size_t /*member*/) { return false; });
    for (size_t index = 0; index < 4; ++index)
      numbers += view->serves(index, tier, {}) ? std::to_string(index + 1) : "";
    return numbers;
  };
  EXPECT_EQ(serving_without(0), "1");
  EXPECT_EQ(serving_without(1), "23");
  EXPECT_EQ(serving_without(2), "3");
  EXPECT_EQ(serving_without(3), "4");
}

TEST(UpstreamRegistry, SrvWeightsAreKeptOrScaledToFit) {
  const auto weights = [](const Resolver::Answer& answer) {
    std::vector<uint32_t> all;
    for (const LocatedServer& server : locate({Address::parse("srv:db.test"), 2}, answer)) all.push_back(server.weight);
    return all;
  };
  EXPECT_THAT(weights(service_of({{0, 0}, {0, 33}, {0, 500}})), ElementsAre(2, 66, 1000));
  EXPECT_THAT(weights(service_of({{0, 0}, {0, 30000}, {0, 60000}})), ElementsAre(1, 500, 1000));
}

TEST(UpstreamRegistry, AServiceIsDrainedAsAWholeOrByTarget) {
  const LoadedSpec spec = spec_with({"srv:db.test"});
  UpstreamRegistry registry(1, {});
  registry.configure(spec);
  registry.set_drain("u", "srv:db.test", Drain::gently);
  registry.resolve("srv:db.test", service_of({{0, 0}, {0, 0}}));
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.1:1 draining", "127.0.0.2:1 draining"));
  registry.set_drain("u", "t2.test:1", Drain::no);
  registry.configure(spec);
  EXPECT_THAT(states(registry), ElementsAre("127.0.0.1:1 draining", "127.0.0.2:1 up"));
}

TEST(UpstreamRegistry, ANameIsFailingOnceAllOfItsOwnServersAreDown) {
  UpstreamRegistry registry(1, {});
  registry.configure(spec_with({"db.test:1", "127.0.0.9:1"}));
  const auto view = registry.resolve("db.test", answer_of({"127.0.0.1", "127.0.0.2"})).at(0).second;
  view->servers[0].server->down_until = kNever;
  EXPECT_THAT(registry.failing_names({}), ElementsAre());
  view->servers[1].server->down_until = kNever;
  EXPECT_THAT(registry.failing_names({}), ElementsAre("db.test"));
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
