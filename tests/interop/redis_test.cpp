#include <csignal>

#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

int counter_at(const Peer& redis) { return std::atoi(output_of(redis_cli(redis.address, {"get", "n"})).c_str()); }

Command benchmark(const Culvert& culvert, const std::string& requests) {
  return {"redis-benchmark", "-p", port_of(culvert.address()), "-c", "8", "-n", requests, "-q", "incr", "n"};
}

TEST(Redis, WhenAServerIsKilledUnderABenchmarkTheOtherTakesEveryClient) {
  const TempDir dir;
  Peer doomed = start_redis(dir);
  const Peer survivor = start_redis(dir);
  const Culvert culvert(
      config_with({.servers = {doomed.address, survivor.address},
                   .upstream = R"(health: {interval: 50ms, timeout: 5s, send: "PING\r\n", expect: +PONG})"}));
  ASSERT_TRUE(culvert.becomes("pool", doomed.address, "up") && culvert.becomes("pool", survivor.address, "up"));
  {
    // It gives up at its first lost connection.
    Process load(benchmark(culvert, "5000000"));
    ASSERT_TRUE(eventually([&] { return counter_at(doomed) > 100 && counter_at(survivor) > 100; }));
    doomed.signal(SIGKILL);
    ASSERT_TRUE(load.wait());
  }
  ASSERT_TRUE(culvert.settles_at(0));
  const int before = counter_at(survivor);
  output_of(benchmark(culvert, "2000"));
  EXPECT_EQ(counter_at(survivor) - before, 2000);
  EXPECT_TRUE(culvert.becomes("pool", doomed.address, "down"));

  const Peer revived = start_redis(dir, doomed.address);
  ASSERT_TRUE(culvert.becomes("pool", revived.address, "up"));
  output_of(benchmark(culvert, "200"));
  EXPECT_GT(counter_at(revived), 0);
}

TEST(Redis, ClientsFollowThePrimaryThroughAFailover) {
  const TempDir dir;
  const Peer first = start_redis(dir), second = start_redis(dir);
  const auto follow = [](const Peer& replica, const Peer& primary) {
    output_of(redis_cli(replica.address, {"replicaof", "127.0.0.1", primary.port}));
  };
  follow(second, first);
  const Example culvert("redis-health.yaml", {{"REDIS_1", first.address}, {"REDIS_2", second.address}});
  const auto reaches = [&](const Peer& redis) {
    return contains(run(redis_cli(culvert.address("REDIS_LISTEN"), {"config", "get", "port"})).out, redis.port);
  };
  ASSERT_TRUE(culvert.becomes("primary", first.address, "up"));
  EXPECT_TRUE(reaches(first) && reaches(first));
  Socket client = culvert.connect("REDIS_LISTEN");
  ASSERT_EQ(client.ask("PING\r\n"), "+PONG\r\n");

  output_of(redis_cli(second.address, {"replicaof", "no", "one"}));
  follow(first, second);
  EXPECT_NE(client.wait_end(), End::open);
  ASSERT_TRUE(culvert.becomes("primary", second.address, "up"));
  EXPECT_TRUE(reaches(second) && reaches(second));

  // As after a restart, before Sentinel has noticed.
  output_of(redis_cli(first.address, {"replicaof", "no", "one"}));
  ASSERT_TRUE(culvert.becomes("primary", first.address, "up"));
  EXPECT_TRUE(reaches(second) && reaches(second));
}

TEST(Redis, ASubscriberLivesThroughAnUpgrade) {
  const TempDir dir;
  const Peer redis = start_redis(dir);
  const Culvert culvert(config_with({.servers = {redis.address}}));
  const Process subscriber(redis_cli(culvert.address(), {"subscribe", "news"}));
  ASSERT_TRUE(eventually([&] { return contains(subscriber.out(), "news"); }));
  const pid_t old_engine = culvert.engine();
  culvert.must({"upgrade"});
  ASSERT_NE(culvert.engine(), old_engine);
  EXPECT_EQ(output_of(redis_cli(culvert.address(), {"publish", "news", "still here"})), "1\n");
  EXPECT_TRUE(eventually([&] { return contains(subscriber.out(), "still here"); }));
}

}  // namespace
}  // namespace culvert::test
