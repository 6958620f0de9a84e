#include "tests/support/dns_server.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class Dns : public ModeTest {
 protected:
  void start(const std::string& host, const std::string& settings = "") { start_with(host + port_, settings); }

  void start_with(const std::string& server, const std::string& settings = "") {
    culvert_.configure(
        config_with({.servers = {server}, .pipeline = pipeline(), .top = "dns: {servers: [@dns], " + settings + "}"}),
        {{"dns", dns_.address()}});
    culvert_.start();
  }

  bool comes_to(const Tally& counts) {
    return eventually([&] { return tally(culvert_, 4) == counts; });
  }

  const std::string port_ = free_address("");
  Server a_{answer_as("a"), "127.0.0.1" + port_}, b_{answer_as("b"), "127.0.0.2" + port_};
  DnsServer dns_;
  Culvert culvert_;
};
IN_EVERY_MODE(Dns);

TEST_P(Dns, StartsWithNoAnswerFollowsEachChangeAndKeepsTheLastGoodOne) {
  start("db.test");
  ASSERT_TRUE(eventually([&] { return dns_.lookups("db.test") > 0; }));
  dns_.answer("db.test", {"127.0.0.1"});
  ASSERT_TRUE(comes_to({{"a", 4}}));
  dns_.answer("db.test", {"127.0.0.2"});
  ASSERT_TRUE(comes_to({{"b", 4}}));
  dns_.answer("db.test", {"127.0.0.3", "127.0.0.1"});
  ASSERT_TRUE(comes_to({{"a", 4}}));
  EXPECT_NE(culvert_.server("pool", "127.0.0.3" + port_), Fields{});

  dns_.fall_silent();
  const size_t before = dns_.lookups("db.test");
  ASSERT_TRUE(eventually([&] { return dns_.lookups("db.test") > before; }));
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"a", 4}}));
}

TEST_P(Dns, EveryAddressIsAServerAndOutlastsNoSuchName) {
  dns_.answer("db.test", {"127.0.0.1", "127.0.0.2"});
  start("db.test");
  EXPECT_EQ(tally(culvert_, 8).size(), 2);
  dns_.remove("db.test");
  ASSERT_TRUE(culvert_.logs("cannot resolve"));
  const Tally counts = tally(culvert_, 100);
  EXPECT_TRUE(counts.size() == 2 && !counts.contains(""));
  EXPECT_LT(dns_.lookups("db.test"), 25) << "clients cause no lookups";
}

TEST_P(Dns, AnAddressThatLeavesIsDrained) {
  dns_.answer("db.test", {"127.0.0.1"});
  start("db.test");
  Socket client = culvert_.connect();
  ASSERT_EQ(who_answers(client), "a");
  dns_.answer("db.test", {"127.0.0.2"});
  ASSERT_TRUE(comes_to({{"b", 4}}));
  EXPECT_EQ(who_answers(client), GetParam() == "connection" ? "a" : "b");
  client.close();
  EXPECT_TRUE(eventually([&] { return a_.open() == 0; }));
}

TEST_P(Dns, ALongTtlEndsWhenAllServersFail) {
  dns_.set_ttl(600);
  dns_.answer("db.test", {"127.0.0.3"});
  start("db.test", "max_ttl: 10m");
  ASSERT_TRUE(culvert_.becomes("pool", "127.0.0.3" + port_, "up"));
  dns_.answer("db.test", {"127.0.0.2"});
  EXPECT_TRUE(comes_to({{"b", 4}}));
}

TEST_P(Dns, MaxTtlCutsALongTtlAndEndsANameThatIsGone) {
  dns_.set_ttl(600);
  dns_.answer("db.test", {"127.0.0.1"});
  start("db.test", "max_ttl: 1s");
  ASSERT_EQ(who_answers(culvert_), "a");
  dns_.remove("db.test");
  EXPECT_TRUE(eventually([&] { return culvert_.status("/upstreams/pool/servers") == "[]"; }));
}

TEST_P(Dns, SrvRecordsGiveWeightsAndBackupsAndOutlastAnUpgradeWithNoDns) {
  const Server c(answer_as("c")), spare(answer_as("spare"));
  const auto port = [](const Server& server) { return static_cast<uint16_t>(std::stoi(port_of(server.address()))); };
  dns_.answer("one.test", {"127.0.0.1"});
  dns_.answer_srv("_db._tcp.test",
                  {{"one.test", port(a_), 1, 30}, {"one.test", port(c), 1, 10}, {"one.test", port(spare), 2}});
  start_with("srv:_db._tcp.test");
  EXPECT_EQ(tally(culvert_, 8), (Tally{{"a", 6}, {"c", 2}}));
  dns_.fall_silent();
  upgrade_fully(culvert_);
  EXPECT_EQ(tally(culvert_, 8), (Tally{{"a", 6}, {"c", 2}}));
  a_.stop();
  culvert_.must({"drain", "pool", "one.test:" + port_of(c.address())});
  EXPECT_TRUE(comes_to({{"spare", 4}}));
}

TEST_P(Dns, TheHostsFileIsRead) {
  start("localhost");
  EXPECT_EQ(tally(culvert_, 4), (Tally{{"a", 4}}));
}

TEST_P(Dns, ASilentResolverHoldsUpNeitherControlNorTheStop) {
  dns_.fall_silent();
  start("db.test");
  culvert_.must({"reload"});
  EXPECT_EQ(culvert_.stop(), 0);
}

}  // namespace
}  // namespace culvert::test
