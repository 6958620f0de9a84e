#include "core/runtime/resolver.h"

#include <gmock/gmock.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <filesystem>

#include "tests/support/dns_server.h"
#include "tests/support/files.h"
#include "tests/support/ports.h"
#include "tests/support/wait.h"

namespace culvert::test {
namespace {

constexpr uint32_t kLongTtl = 300;

Endpoint endpoint_of(const DnsServer& server) {
  return {IpAddress::parse("127.0.0.1").value(), static_cast<uint16_t>(std::stoi(port_of(server.address())))};
}

class ResolverTest : public testing::Test {
 protected:
  ResolverTest() {
    setenv("LOCALDOMAIN", "svc.test corp.test", 1);
    setenv("CARES_HOSTS", folder.write("hosts", "10.9.9.9 pinned.test\n10.9.9.8 other pinned.test\n").c_str(), 1);
  }
  ~ResolverTest() override {
    unsetenv("LOCALDOMAIN");
    unsetenv("CARES_HOSTS");
  }

  void follow(const std::vector<std::string>& hosts) { resolver->follow(hosts, {{endpoint_of(dns)}}); }

  bool run_until(const std::function<bool()>& condition) {
    const TimePoint deadline = Clock::now() + kPatience;
    while (!condition() && io.run_one_until(deadline) > 0) continue;
    return condition();
  }

  // The addresses and error that the next call of `changed` finds.
  std::string next_change(const std::string& host) {
    if (!run_until([&] { return changes[host] > 0; })) return "no change";
    changes[host] = 0;
    std::string text;
    for (const IpAddress& ip : resolver->answer(host).addresses) text += ip.to_string() + " ";
    for (const ServiceTarget& target : resolver->answer(host).targets) {
      for (const IpAddress& ip : target.addresses)
        text += target.host + "=" + Endpoint{ip, target.port}.to_string() + " ";
    }
    return text + resolver->answer(host).error;
  }

  static auto open_descriptors() { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd")); }

  TempDir folder;
  boost::asio::io_context io;
  boost::asio::steady_timer timer{io};  // makes Asio open its own descriptors before any are counted
  DnsServer dns{kLongTtl};
  std::map<std::string, int> changes;
  std::optional<Resolver> resolver{std::in_place, io, [this](const std::string& host) { ++changes[host]; }};
};

TEST_F(ResolverTest, FindsEveryAddressOnceAndInOrder) {
  dns.answer("db.test", {"10.0.0.2", "fd00::1", "10.0.0.1", "10.0.0.2"});
  follow({"db.test", "db.test"});
  EXPECT_FALSE(resolver->answer("db.test").settled);
  EXPECT_EQ(next_change("db.test"), "10.0.0.1 10.0.0.2 fd00::1 ");
  EXPECT_TRUE(resolver->answer("db.test").settled);
  EXPECT_EQ(dns.lookups("db.test"), 1);
}

TEST_F(ResolverTest, UsesSearchDomainsAndTheHostsFile) {
  dns.answer("db.svc.test", {"10.0.0.1"});
  dns.answer("db.prod.svc.test", {"10.0.0.2"});
  dns.answer("db.prod", {});
  follow({"db", "db.prod", "pinned.test"});
  EXPECT_TRUE(changes.empty());
  EXPECT_EQ(next_change("db"), "10.0.0.1 ");
  EXPECT_EQ(next_change("db.prod"), "10.0.0.2 ");
  EXPECT_EQ(next_change("pinned.test"), "10.9.9.8 10.9.9.9 ");
  EXPECT_EQ(dns.lookups("pinned.test"), 0);
}

TEST_F(ResolverTest, FollowsTheTtlAndKeepsTheLastGoodAnswer) {
  dns.set_ttl(0);
  follow({"db.test"});
  EXPECT_EQ(next_change("db.test"), "no such name");
  dns.answer("db.test", {"10.0.0.1"});
  EXPECT_EQ(next_change("db.test"), "10.0.0.1 ");
  dns.answer("db.test", {"10.0.0.2"});
  EXPECT_EQ(next_change("db.test"), "10.0.0.2 ");
  dns.remove("db.test");
  EXPECT_EQ(next_change("db.test"), "10.0.0.2 no such name");
  dns.fall_silent();
  EXPECT_EQ(next_change("db.test"), "10.0.0.2 no DNS server answered");
}

TEST_F(ResolverTest, KeepsAFamilyWhoseQueryWasLost) {
  dns.set_ttl(1);
  dns.answer("db.test", {"10.0.0.1", "fd00::1"});
  follow({"db.test"});
  ASSERT_EQ(next_change("db.test"), "10.0.0.1 fd00::1 ");
  dns.ignore_ipv4_queries();
  dns.answer("db.test", {"10.0.0.1", "fd00::2"});
  EXPECT_EQ(next_change("db.test"), "10.0.0.1 fd00::2 ");
}

TEST_F(ResolverTest, NoSuchNameForIpv4SettlesAFailedQueryForIpv6ButNotTheReverse) {
  dns.fail_ipv6_queries("gone.test");
  dns.fail_ipv4_queries("unsure.test");
  follow({"gone.test", "unsure.test"});
  EXPECT_EQ(next_change("gone.test"), "no such name");
  EXPECT_EQ(next_change("unsure.test"), "the DNS servers are unreachable, or refused or failed the query");
}

TEST_F(ResolverTest, AServerFailureDoesNotLeadToTheNextSearchDomain) {
  dns.answer("db.svc.test", {"10.0.0.1"});
  dns.answer("db.corp.test", {"10.0.0.2", "fd00::2"});
  follow({"db"});
  ASSERT_EQ(next_change("db"), "10.0.0.1 ") << "nor does a lack of one family";
  dns.fail_ipv4_queries("db.svc.test");
  follow({"db"});
  EXPECT_EQ(next_change("db"), "10.0.0.1 the DNS servers are unreachable, or refused or failed the query");
  EXPECT_EQ(dns.lookups("db.corp.test"), 0);
}

TEST_F(ResolverTest, FindsTheTargetsOfSrvRecordsAndReportsOneWithNoAddress) {
  dns.answer_srv("_db._tcp.svc.test", {{"B.test", 2, 20}, {"a.test", 3, 10}, {"a.test", 1, 10}, {"gone.test", 4}});
  dns.answer("a.test", {"10.0.0.1"});
  dns.answer("b.test", {"10.0.0.2", "fd00::2"});
  dns.answer("gone.test.svc.test", {"10.0.0.9"});
  follow({"srv:_db._tcp"});
  EXPECT_EQ(next_change("srv:_db._tcp"),
            "a.test=10.0.0.1:1 a.test=10.0.0.1:3 b.test=10.0.0.2:2 b.test=[fd00::2]:2 "
            "its target gone.test: the name has no address");
}

TEST_F(ResolverTest, ATargetWhoseQueryFailsKeepsItsAddress) {
  dns.answer_srv("db.test", {{"a.test", 1}, {"b.test", 1}});
  dns.answer("a.test", {"10.0.0.1"});
  dns.answer("b.test", {"10.0.0.2"});
  follow({"srv:db.test"});
  ASSERT_EQ(next_change("srv:db.test"), "a.test=10.0.0.1:1 b.test=10.0.0.2:1 ");
  dns.fail_ipv4_queries("a.test");
  dns.answer("b.test", {"10.0.0.3"});
  follow({"srv:db.test"});
  EXPECT_THAT(next_change("srv:db.test"),
              testing::StartsWith("a.test=10.0.0.1:1 b.test=10.0.0.3:1 its target a.test: "));
}

TEST_F(ResolverTest, SaysWhyAServiceHasNoServers) {
  dns.answer("host.test", {"10.0.0.1"});
  dns.answer_srv("off.test", {{"", 1}, {"host.test", 0}});
  follow({"srv:host.test", "srv:off.test", "srv:none.test"});
  EXPECT_EQ(next_change("srv:host.test"), "it has no SRV record");
  EXPECT_EQ(next_change("srv:off.test"), "its SRV records name no host and port");
  EXPECT_EQ(next_change("srv:none.test"), "no such name");
}

TEST_F(ResolverTest, ResolvesAServiceOfAThousandTargets) {
  std::vector<DnsServer::Service> records;
  for (int i = 0; i < 1000; ++i) {
    dns.answer(records.emplace_back(DnsServer::Service{"h" + std::to_string(i) + ".test", 1}).target, {"10.0.0.1"});
  }
  dns.answer_srv("many.test", records);
  follow({"srv:many.test"});
  next_change("srv:many.test");
  EXPECT_EQ(resolver->answer("srv:many.test").targets.size(), 1000);
}

TEST_F(ResolverTest, NeitherAZeroTtlNorAMissingNameFloodsTheServer) {
  dns.set_ttl(0);
  dns.answer("db.test", {"10.0.0.1"});
  follow({"db.test", "missing.test"});
  io.run_for(1500ms);
  EXPECT_LE(dns.lookups("db.test"), 2);
  EXPECT_LE(dns.lookups("missing.test"), 3);
  EXPECT_EQ(changes["db.test"], 1) << "the same answer is no change";
}

TEST_F(ResolverTest, IdleItHasNoSocketAndNoWork) {
  dns.answer("db.test", {"10.0.0.1"});
  const auto before = open_descriptors();
  follow({"db.test"});
  ASSERT_EQ(next_change("db.test"), "10.0.0.1 ");
  io.poll();
  EXPECT_EQ(open_descriptors(), before);
  EXPECT_EQ(io.run_for(1200ms), 0);
}

TEST_F(ResolverTest, WatchesAnOutageOnlyFromWhenItIsToldUntilTheOutageEnds) {
  std::set<std::string> failing;
  size_t looks = 0;
  resolver.emplace(
      io, [](const std::string& /*host*/) {}, [&] { return ++looks, failing; });
  dns.answer("db.test", {"10.0.0.1"});
  follow({"db.test"});
  ASSERT_TRUE(run_until([&] { return looks == 2; })) << "at the start, and for the answer";
  failing = {"db.test"};
  resolver->look_for_outages();
  ASSERT_TRUE(run_until([&] { return looks == 4; }));
  EXPECT_GE(dns.lookups("db.test"), 2);
  failing.clear();
  ASSERT_TRUE(run_until([&] { return looks == 5; }));
  EXPECT_EQ(io.run_for(1200ms), 0);
}

TEST_F(ResolverTest, FetchesALargeAnswerOverTcp) {
  std::vector<std::string> ips(250);
  for (size_t i = 0; i < ips.size(); ++i) ips[i] = "10.0.0." + std::to_string(i + 1);
  dns.answer("many.test", ips);
  follow({"many.test"});
  next_change("many.test");
  EXPECT_EQ(resolver->answer("many.test").addresses.size(), 250);
}

TEST_F(ResolverTest, ResolvesHundredsOfNamesWithFewSockets) {
  std::vector<std::string> hosts(500);
  for (size_t i = 0; i < hosts.size(); ++i) dns.answer(hosts[i] = "h" + std::to_string(i) + ".test", {"10.0.0.1"});
  const auto before = open_descriptors();
  follow(hosts);
  EXPECT_LE(open_descriptors(), before + 64);
  for (const std::string& host : hosts) ASSERT_EQ(next_change(host), "10.0.0.1 ");
}

TEST_F(ResolverTest, TriesTheNextServer) {
  DnsServer second{kLongTtl};
  dns.fall_silent();
  second.answer("db.test", {"10.0.0.1"});
  resolver->follow({"db.test"}, {{endpoint_of(dns), endpoint_of(second)}});
  EXPECT_EQ(next_change("db.test"), "10.0.0.1 ");
}

TEST_F(ResolverTest, AReloadKeepsAnswersAndAsksAgain) {
  dns.answer("a.test", {"10.0.0.1"});
  dns.answer("b.test", {"10.0.0.2"});
  follow({"a.test"});
  ASSERT_EQ(next_change("a.test"), "10.0.0.1 ");
  dns.answer("a.test", {"10.0.0.4"});
  follow({"a.test", "b.test"});
  EXPECT_EQ(resolver->answer("a.test").addresses.at(0).to_string(), "10.0.0.1");
  ASSERT_EQ(next_change("b.test"), "10.0.0.2 ");
  ASSERT_EQ(next_change("a.test"), "10.0.0.4 ");

  DnsServer other{kLongTtl};
  other.answer("a.test", {"10.0.0.3"});
  resolver->follow({"a.test"}, {{endpoint_of(other)}});
  EXPECT_EQ(resolver->answer("a.test").addresses.size(), 1);
  EXPECT_TRUE(resolver->answer("b.test").addresses.empty());
  EXPECT_EQ(next_change("a.test"), "10.0.0.3 ");
}

TEST_F(ResolverTest, ASeedServesUntilALookupSucceeds) {
  follow({"db.test"});
  resolver->seed({.hosts = {{"db.test", {IpAddress::parse("10.0.0.7").value()}}}});
  EXPECT_EQ(next_change("db.test"), "10.0.0.7 ");
  EXPECT_EQ(next_change("db.test"), "10.0.0.7 no such name");
  dns.answer("db.test", {"10.0.0.1"});
  EXPECT_EQ(next_change("db.test"), "10.0.0.1 ");
  resolver->seed({.hosts = {{"db.test", {IpAddress::parse("10.0.0.7").value()}}}});
  EXPECT_EQ(resolver->answer("db.test").addresses.at(0).to_string(), "10.0.0.1");
}

TEST_F(ResolverTest, SaysNothingOfWhatItNoLongerFollows) {
  follow({"a.test", "pinned.test"});
  follow({"b.test"});
  resolver.reset();
  io.run_for(kMoment);
  EXPECT_TRUE(changes.empty());
}

}  // namespace
}  // namespace culvert::test
