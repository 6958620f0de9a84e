#include <csignal>

#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

TEST(Dnsmasq, AnswersManyDigsOnOneConnection) {
  constexpr int kClients = 8;
  Command records;
  for (int number = 0; number < kClients; ++number) {
    records.push_back("--host-record=host" + std::to_string(number) + ".test,192.0.2." + std::to_string(number));
  }
  const Peer dnsmasq = start_dnsmasq(records);
  const Example culvert("dns-multiplex.yaml", {{"DNS_SERVER", dnsmasq.address}});
  in_parallel(kClients, [&](int number) {
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(output_of({"dig", "-r", "+tcp", "+short", "+qid=7", "+tries=1", "@127.0.0.1", "-p",
                           port_of(culvert.address("DNS_LISTEN")), "host" + std::to_string(number) + ".test"}),
                "192.0.2." + std::to_string(number) + "\n");
    }
  });
  EXPECT_EQ(culvert.server(dnsmasq.address, dnsmasq.address)["connects"], "1");
}

// It closes a connection after 100 queries.
TEST(Dnsmasq, AnswersEveryQueryOfClientsThatPipeline) {
  constexpr int kQueries = 300;
  const Peer dnsmasq = start_dnsmasq({"--address=/test/192.0.2.1"});
  const Example culvert("dns-multiplex.yaml", {{"DNS_SERVER", dnsmasq.address}});
  const std::string query = prefixed(std::string("ID\1\0\0\1\0\0\0\0\0\0\4test\0\0\1\0\1", 22));
  in_parallel(4, [&](int /*number*/) {
    Socket client = culvert.connect("DNS_LISTEN");
    for (int count = 0; count < kQueries; ++count) client.send(query);
    for (int count = 0; count < kQueries; ++count) {
      const std::string length = client.read(2);
      ASSERT_EQ(length.size(), 2U);
      ASSERT_TRUE(client.read(length[1]).ends_with(std::string("\xc0\0\2\1", 4))) << count;
    }
  });
}

TEST(Dnsmasq, AsTheResolverGivesEveryAddressThroughASearchDomainAndAnAlias) {
  const std::string port = free_address("");
  const Server a(answer_as("a"), "127.0.0.1" + port), b(answer_as("b"), "127.0.0.2" + port);
  const TempDir dir;
  const std::string hosts = dir.write("hosts", "127.0.0.1 pods.svc.test\n127.0.0.2 pods.svc.test\n");
  Peer dnsmasq =
      start_dnsmasq({"--addn-hosts=" + hosts, "--cname=db.svc.test,pods.svc.test", "--local=/#/", "--local-ttl=1"});
  Culvert culvert;
  culvert.configure(config_with({.servers = {"db" + port}, .top = "dns: {servers: [" + dnsmasq.address + "]}"}));
  culvert.start({.wrapper = {"env", "LOCALDOMAIN=svc.test"}});
  EXPECT_EQ(tally(culvert, 4), (Tally{{"a", 2}, {"b", 2}}));

  dir.write("hosts", "127.0.0.2 pods.svc.test\n");
  dnsmasq.signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return tally(culvert, 4) == Tally{{"b", 4}}; }));
}

// It sends the targets' addresses with the SRV records.
TEST(Dnsmasq, AsTheResolverGivesSrvRecordsByPriority) {
  Server first(answer_as("first")), second(answer_as("second"), free_address("127.0.0.2")), third(answer_as("third"));
  const auto record = [](const std::string& target, const Server& server, const std::string& priority) {
    return "--srv-host=_db._tcp.svc.test," + target + "," + port_of(server.address()) + "," + priority + ",5";
  };
  const Peer dnsmasq =
      start_dnsmasq({"--local=/#/", "--log-queries", "--local-ttl=600", "--host-record=one.test,127.0.0.1",
                     "--host-record=two.test,127.0.0.2", record("one.test", third, "30"),
                     record("two.test", second, "20"), record("one.test", first, "10")});
  Culvert culvert;
  culvert.configure(config_with({.servers = {"srv:_db._tcp"}, .top = "dns: {servers: [" + dnsmasq.address + "]}"}));
  culvert.start({.wrapper = {"env", "LOCALDOMAIN=other.test svc.test"}});
  EXPECT_EQ(tally(culvert, 4), (Tally{{"first", 4}}));
  first.stop();
  EXPECT_EQ(tally(culvert, 4), (Tally{{"second", 4}}));
  second.stop();
  EXPECT_EQ(tally(culvert, 4), (Tally{{"third", 4}}));
  EXPECT_CONTAINS(dnsmasq.err(), "query[SRV] _db._tcp.svc.test");
  EXPECT_FALSE(contains(dnsmasq.err(), "query[A]"));
}

}  // namespace
}  // namespace culvert::test
