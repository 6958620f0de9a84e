#include <nlohmann/json.hpp>

#include "tests/interop/syslog_peers.h"

namespace culvert::test {
namespace {

TEST(Recipes, SecurityLogsWaitForTheSiemWhileAllReachTheArchive) {
  const TempDir dir;
  const Syslogd archive(SyslogProgram::rsyslog);
  Syslogd siem(SyslogProgram::syslog_ng);
  siem.stop();
  const Example culvert("syslog-siem.yaml",
                        {{"ARCHIVE", archive.address()}, {"SIEM", siem.address()}, {"SIEM_QUEUE", dir / "siem.queue"}});
  const auto log = [&](const std::string& text, Command options) {
    options.insert(options.begin(), {"logger", "--tcp", "--server", "127.0.0.1", "--rfc3164", "--port",
                                     port_of(culvert.address("SYSLOG_LISTEN"))});
    output_of(options, text + "\n");
  };
  log("by facility", {"--priority", "authpriv.warning"});
  log("ordinary", {"--priority", "daemon.err", "--tag", "cron"});
  log("by app", {"--priority", "daemon.info", "--tag", "sshd", "--id=7"});
  ASSERT_TRUE(eventually([&] { return lines_of(archive.messages()).size() == 3; }));
  siem.start();
  ASSERT_TRUE(eventually([&] { return lines_of(siem.messages()).size() >= 2; }));
  EXPECT_EQ(sorted_lines(siem.messages()), sorted_lines("by app\nby facility\n"));
}

TEST(Recipes, JsonEventsKeepToTheirTenantsServer) {
  const Sink acme, one, other;
  const Example culvert("json-tenants.yaml",
                        {{"ACME", acme.address()}, {"SHARED_1", one.address()}, {"SHARED_2", other.address()}});
  std::string events =
      "{\"tenant\": \"acme\"\n{\"text\": \"acme\"}\n{\"tenant\": \"\\u0061cme\", \"source\": \"forged\"}\n";
  for (int number = 0; number < 120; ++number) events += R"({"tenant": "t)" + std::to_string(number % 40) + "\"}\n";
  culvert.connect("EVENTS_LISTEN").send(events);
  ASSERT_TRUE(eventually([&] { return acme.line_count() == 1 && one.line_count() + other.line_count() == 120; }));
  EXPECT_EQ(nlohmann::json::parse(acme.received()).at("source"), "127.0.0.1");
  for (const Sink* server : {&one, &other}) {
    Tally tenants;
    for (const std::string& line : lines_of(server->received())) ++tenants[nlohmann::json::parse(line).at("tenant")];
    EXPECT_FALSE(tenants.empty());
    for (const auto& [tenant, count] : tenants) EXPECT_EQ(count, 3) << tenant;
  }
  EXPECT_EQ(culvert.status("/listeners/events/dropped"), "2");
}

// Open vSwitch's database server speaks JSON-RPC, and its `echo` returns the parameters.
TEST(Recipes, JsonRpcClientsWithTheSameIdsShareOneConnectionToOvsdb) {
  const TempDir dir;
  const std::string address = free_address();
  const std::string schema =
      dir.write("schema", R"({"name": "test", "tables": {"t": {"columns": {"c": {"type": "string"}}}}})");
  output_of({"ovsdb-tool", "create", dir / "db", schema});
  const Peer server(
      {"ovsdb-server", dir / "db", "--remote=ptcp:" + port_of(address) + ":127.0.0.1", "--unixctl=" + dir / "ctl"},
      address);
  const Example culvert("json-rpc.yaml", {{"RPC_SERVER", address}});
  in_parallel(8, [&](int number) {
    EXPECT_CONTAINS(output_of({"ovsdb-client", "list-dbs", "tcp:" + culvert.address("RPC_LISTEN")}), "test\n");
    Socket client = culvert.connect("RPC_LISTEN");
    for (const nlohmann::json& id : {nlohmann::json(1), nlohmann::json("one")}) {
      const nlohmann::json call{{"id", id}, {"method", "echo"}, {"params", {number}}};
      const nlohmann::json reply = nlohmann::json::parse(client.ask(call.dump()));
      EXPECT_EQ(reply.at("id"), id);
      EXPECT_EQ(reply.at("result"), call.at("params"));
    }
    EXPECT_CONTAINS(client.ask("[1]"), "-32600");
  });
  EXPECT_EQ(culvert.server(address, address)["connects"], "1");
}

TEST(Recipes, RedisPingsAreAnsweredInTheirTurnAndNeverReachTheServer) {
  const TempDir dir;
  const Peer redis = start_redis(dir);
  const Example culvert("heartbeat.yaml", {{"REDIS_SERVER", redis.address}});
  const std::string& edge = culvert.address("REDIS_LISTEN");
  EXPECT_EQ(output_of(redis_cli(edge, {"ping"})), "PONG\n");
  Socket client = culvert.connect("REDIS_LISTEN");
  client.send("blpop none 0.05\r\nping\r\nincr n\r\nPING\r\n");
  EXPECT_EQ(client.read(23), "*-1\r\n+PONG\r\n:1\r\n+PONG\r\n");
  EXPECT_FALSE(contains(output_of(redis_cli(redis.address, {"info", "commandstats"})), "cmdstat_ping"));
  EXPECT_EQ(output_of(redis_cli(edge, {"ping", "x"})), "x\n");
}

TEST(Redis, APushDoesNotTakeTheTurnOfARejectedCommand) {
  const TempDir dir;
  const Peer redis = start_redis(dir);
  const Culvert culvert(config_with(
      {.servers = {redis.address},
       .pipeline = "[decode: redis, {when: {redis.command: flushall}, reject: never}, forward: {to: pool}]"}));
  Socket client = culvert.connect();
  client.send("hello 3\r\nsubscribe c\r\n");
  ASSERT_TRUE(client.read_until("c\r\n:1\r\n").ends_with("c\r\n:1\r\n"));
  client.send("publish c m\r\nflushall\r\necho end\r\n");
  const std::string replies = client.read_until("end\r\n");
  EXPECT_CONTAINS(replies, "message");
  EXPECT_LT(replies.find(":1\r\n"), replies.find("-ERR never"));
  EXPECT_CONTAINS(replies, "-ERR never");
}

TEST(Recipes, ABadLineIsSlowAndLosesSomeButKeepsTheOrder) {
  const Server server(echo);
  const Example culvert("bad-line.yaml", {{"SLOW_SERVER", server.address()}, {"RESETS", "0%"}, {"LOSS", "20%"}});
  Socket client = culvert.connect("SLOW_LISTEN");
  const TimePoint start = Clock::now();
  client.send(numbered_lines(1000));
  client.finish();
  std::string replies = client.read_some();
  EXPECT_GE(Clock::now() - start, 100ms);
  replies += client.read_all();
  std::vector<int> numbers;
  for (const std::string& line : lines_of(replies)) numbers.push_back(std::stoi(line));
  EXPECT_NEAR(numbers.size(), 800, 100);
  EXPECT_TRUE(std::ranges::is_sorted(numbers));
}

}  // namespace
}  // namespace culvert::test
