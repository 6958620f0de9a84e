// Scripts from a client's start to its end, and through reloads and upgrades.
#include <atomic>
#include <csignal>
#include <filesystem>

#include "tests/integration/scripted.h"
#include "tests/support/certificates.h"

namespace culvert::test {
namespace {

constexpr auto kEventScript = R"(
function on_open(connection)
  culvert.log("opened")
  connection.state.name = "client " .. connection.id
  connection:send("hello")
end
function on_message(message, connection)
  if message.bytes == "bye" then connection:close() end
  if message.bytes == "fail" then error("no") end
end
function on_close(connection, reason) culvert.log(connection.state.name .. " ended: " .. reason) end)";

Socket greeted_client(const Culvert& culvert) {
  Socket client = culvert.connect();
  EXPECT_EQ(client.read_line(), "hello\n");
  return client;
}

// Clients are numbered from 1, in the order of their coming.
void expect_one_start_and_end(const Culvert& culvert, const std::vector<std::string>& reasons) {
  for (size_t index = 0; index < reasons.size(); ++index) {
    EXPECT_TRUE(culvert.logs("client " + std::to_string(index + 1) + " ended: " + reasons[index])) << index;
  }
  EXPECT_EQ(occurrences(culvert.log(), "opened"), reasons.size());
  EXPECT_EQ(occurrences(culvert.log(), "ended: "), reasons.size());
}

class ScriptEvents : public ModeTest {
 protected:
  // The one shared link makes clients move to its worker.
  ConfigParts parts(const std::string& stages) const {
    const std::string sharing = GetParam() == "multiplex" ? ", match: order, connections: 1" : "";
    return {.servers = {server.address()},
            .pipeline = "[decode: line, " + stages + ", forward: {to: pool, mode: " + GetParam() + sharing + "}]"};
  }

  const Server server{echo};
};
IN_EVERY_MODE(ScriptEvents);

TEST_P(ScriptEvents, OpenAndCloseComeOnceHoweverAClientEnds) {
  Scripted culvert(kEventScript, parts("script: test.lua"));
  std::vector<Socket> clients;
  while (clients.size() < 5) ASSERT_EQ(clients.emplace_back(greeted_client(culvert)).ask("one\n"), "one\n");
  culvert.must({"reload"});
  upgrade_fully(culvert);
  clients[0].send("last\n");
  clients[0].finish();
  EXPECT_EQ(clients[0].read_all(), "last\n");
  clients[1].reset();
  clients[2].send("bye\n");
  clients[3].send("fail\n");
  ASSERT_TRUE(culvert.settles_at(1));
  culvert.signal(SIGTERM);
  culvert.signal(SIGINT);
  EXPECT_EQ(culvert.wait_exit(), 0);
  expect_one_start_and_end(culvert, {"closed", "reset", "close_step", "script_error", "shutdown"});
}

TEST_P(ScriptEvents, NoMessageIsSeenTwiceThroughReloadsAndUpgradesUnderLoad) {
  const Scripted culvert(kNumberingScript, parts("script: test.lua, delay: 1ms"));
  std::atomic<bool> done = false;
  std::atomic<int> rounds = 0;
  const Background traffic([&] {
    in_parallel(3, [&](int) {
      Socket client = culvert.connect();
      for (size_t first = 1; !done; first += 20, ++rounds) {
        const Numbered messages(20, first);
        client.send(messages.sent);
        ASSERT_EQ(client.read(messages.passed.size()), messages.passed);
      }
    });
  });
  for (const char* command : {"upgrade", "reload", "upgrade", "reload"}) {
    EXPECT_TRUE(eventually([&, before = rounds.load()] { return rounds > before + 3; }));
    EXPECT_EQ(culvert.command({command}).status, 0);
  }
  EXPECT_TRUE(eventually([&] { return culvert.engines().size() == 1; }));
  done = true;
}

TEST(ScriptLife, OpenAndCloseComeOnceWhenTheServerRefuses) {
  const Scripted culvert(kEventScript,
                         {.servers = {free_address()}, .pipeline = lines_in_mode("connection", "script: test.lua")});
  try_connect(culvert.address());
  expect_one_start_and_end(culvert, {"connect_failed"});
}

TEST(ScriptLife, OpenWaitsForTheTlsHandshake) {
  Authority authority;
  const Certificate site = authority.server();
  const Scripted culvert(
      kEventScript, {.listener = "tls: {cert: " + site.cert + ", key: " + site.key + "}", .pipeline = kScriptedEcho});
  Socket client = culvert.connect();
  ASSERT_TRUE(client.connect_tls({.ca = authority.ca()}));
  EXPECT_EQ(client.read_line(), "hello\n");
  culvert.connect().ask("no handshake\n");
  EXPECT_EQ(culvert.close_reason(), "tls_error");
  client.send("bye\n");
  EXPECT_EQ(client.wait_end(), End::close_notify);
  expect_one_start_and_end(culvert, {"close_step"});
}

TEST(ScriptLife, AClientThatOpenTurnsAwayReachesNoServer) {
  Acceptor acceptor;
  const Scripted culvert(
      "function on_open(connection) connection:send('full') connection:close() end",
      {.servers = {acceptor.address()}, .pipeline = lines_in_mode("connection", "script: test.lua")});
  EXPECT_EQ(culvert.connect().read_all(), "full\n");
  EXPECT_EQ(culvert.close_reason(), "close_step");
  EXPECT_FALSE(acceptor.try_accept(0s));
}

constexpr auto kTickingScript = R"(
function on_message(message, connection) connection:after(0.005) end
function on_timer(connection)
  connection:send(connection.paused and "paused" or "tick")
  connection:after(0.005)
end)";

TEST(ScriptTimer, GoesOnAfterTheClientsHalfClose) {
  Acceptor acceptor;
  const Scripted culvert(
      kTickingScript, {.servers = {acceptor.address()}, .pipeline = lines_in_mode("connection", "script: test.lua")});
  Socket client = culvert.connect();
  client.send("start\n");
  client.finish();
  Socket server = acceptor.accept();
  ASSERT_EQ(server.read_all(), "start\n");
  server.send("ended\n");
  EXPECT_CONTAINS(client.read_until("ended\n"), "ended\n");
  EXPECT_EQ(client.read_line(), "tick\n");
  server.close();
  EXPECT_EQ(client.wait_end(), End::fin);
}

TEST(ScriptTimer, GoesOnWhileAMessageIsHeldAlsoInTheNextEngine) {
  const Scripted culvert(kTickingScript, {.pipeline = "[decode: line, script: test.lua, delay: 10m, echo]"});
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("start\n"), "paused\n");
  culvert.rewrite("function on_timer(connection) connection:send('new code') end");
  upgrade_fully(culvert);
  EXPECT_CONTAINS(client.read_until("new code\n"), "new code\n");
}

TEST(ScriptTimer, ClosesOnlyBehindTheMessagesThatAreHeld) {
  const Scripted culvert(R"(
function on_message(message, connection) message:emit("first") connection:after(0) end
function on_timer(connection) connection:close("silent") end)",
                         {.pipeline = "[decode: line, script: test.lua, delay: 50ms, echo]"});
  Socket client = culvert.connect();
  client.send("second\n");
  client.finish();
  EXPECT_EQ(client.read_all(), "first\nsecond\n");
}

// Answers with its version, and the messages of this client and of these globals. Its timer never stops, but speaks
// only when the version has changed.
std::string script_version(const std::string& version) {
  return "local version = '" + version + R"('
function on_open(connection)
  connection.state = {version = version, deep = {count = 0}}
  connection:after(0.005)
end
function on_message(message, connection)
  local deep = connection.state.deep
  deep.count, count = deep.count + 1, (count or 0) + 1
  message.bytes = version .. " " .. deep.count .. " " .. count
end
function on_timer(connection)
  if connection.state.version ~= version then connection:send("now " .. version) end
  connection.state.version = version
  connection:after(0.005)
end)";
}

class ScriptSwap : public testing::TestWithParam<std::string> {
 protected:
  Scripted culvert{script_version("one"), {.pipeline = kScriptedEcho}};
  Socket client = culvert.connect();
};
INSTANTIATE_TEST_SUITE_P(, ScriptSwap, testing::Values("reload", "upgrade"), name_of_parameter);

TEST_P(ScriptSwap, ChangesTheCodeAndClearsGlobalsButKeepsStateAndTimers) {
  ASSERT_EQ(client.ask("\n"), "one 1 1\n");
  culvert.rewrite(script_version("two"));
  ASSERT_EQ(client.ask("\n"), "one 2 2\n");
  culvert.must({GetParam()});
  EXPECT_EQ(client.read_line(), "now two\n");
  EXPECT_EQ(client.ask("\n"), "two 3 1\n");
}

TEST_P(ScriptSwap, IsRefusedForABrokenOrMissingFile) {
  ASSERT_EQ(client.ask("\n"), "one 1 1\n");
  culvert.rewrite("\nfunction on_message(");
  const Result refused = culvert.command({GetParam()});
  EXPECT_EQ(refused.status, 1);
  EXPECT_CONTAINS(refused.err, "test.lua:2: ");
  std::filesystem::remove(culvert.dir() / "test.lua");
  EXPECT_EQ(culvert.command({GetParam()}).status, 1);
  EXPECT_EQ(client.ask("\n"), "one 2 2\n");
  EXPECT_CONTAINS(culvert.connect().ask("\n"), "one 1 ");
}

TEST_P(ScriptSwap, LeavesAClientItsScriptWhenTheStepAndTheFileAreGone) {
  ASSERT_EQ(client.ask("\n"), "one 1 1\n");
  culvert.configure(config_with({.pipeline = "[echo]"}));
  std::filesystem::remove(culvert.dir() / "test.lua");
  culvert.must({GetParam()});
  EXPECT_EQ(culvert.connect().ask("plain\n"), "plain\n");
  EXPECT_CONTAINS(client.ask("\n"), "one 2 ");
}

TEST(ScriptLife, WatchFollowsTheFileAlsoPastABrokenOne) {
  const Scripted culvert(script_version("one"), {.pipeline = kScriptedEcho}, {.arguments = {"--watch"}});
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("\n"), "one 1 1\n");
  culvert.rewrite("function on_message(");
  ASSERT_TRUE(culvert.logs("reload failed"));
  culvert.rewrite(script_version("two"));
  EXPECT_EQ(client.read_line(), "now two\n");
}

TEST(ScriptLife, AnEmittedMessageThatIsHeldGoesOnInTheNextEngine) {
  // The limit lets the first one through, and holds the next for half a second.
  const Scripted culvert(R"(
function on_message(message, connection)
  connection.state.seen = (connection.state.seen or 0) + 1
  message:emit("a") message:emit("b")
  message:reply("seen " .. connection.state.seen)
end)",
                         {.pipeline = "[decode: line, script: test.lua, rate_limit: {messages: 2}, echo]"});
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("x\n"), "a\n");
  upgrade_fully(culvert);
  client.finish();
  EXPECT_EQ(sorted_lines(client.read_all()), sorted_lines("b\nseen 1\n"));
}

}  // namespace
}  // namespace culvert::test
