// What scripts see and do, and what a bad one costs.
#include "tests/integration/scripted.h"

namespace culvert::test {
namespace {

class ScriptInEveryMode : public ModeTest {};
IN_EVERY_MODE(ScriptInEveryMode);

TEST_P(ScriptInEveryMode, SeesEachMessageOnceWhateverWaitsAfterIt) {
  const Server server(echo);
  const Scripted culvert(kNumberingScript,
                         {.servers = {server.address()},
                          .pipeline = pipeline("script: test.lua, delay: 1ms, rate_limit: {messages: 2000}")});
  const Numbered messages(200);
  in_parallel(3, [&](int) {
    Socket client = culvert.connect();
    client.send(messages.sent);
    client.finish();
    EXPECT_EQ(client.read_all(), messages.passed);
  });
}

TEST_P(ScriptInEveryMode, SeesEachReplyOnce) {
  const Server server(echo);
  const Scripted culvert(kNumberingScript, {.servers = {server.address()},
                                            .listener = "reply_pipeline: [decode: line, script: test.lua, delay: 1ms]",
                                            .pipeline = pipeline()});
  const Numbered messages(200);
  Socket client = culvert.connect();
  client.send(messages.sent);
  client.finish();
  EXPECT_EQ(client.read_all(), messages.passed);
}

TEST(Script, SeesEachMessageOnceWhileItsServerIsAway) {
  const std::string address = free_address();
  const Scripted culvert(
      kNumberingScript,
      {.servers = {address},
       .upstream = "queue: {path: test.queue}",
       .pipeline = "[decode: line, script: test.lua, forward: {to: pool, mode: spread, match: none}]"});
  const Numbered messages(2000);
  culvert.connect().send(messages.sent);
  ASSERT_TRUE(eventually([&] { return culvert.status("/upstreams/pool/queued") == "4000"; }));
  const Sink sink(address);
  EXPECT_TRUE(eventually([&] { return sink.received() == messages.passed; }));
}

constexpr auto kAnsweringScript = R"(
function on_open(connection) connection:send("hello") end
function on_message(message, connection)
  if message.bytes == "ping" then return message:reply("pong") end
  if message.bytes == "bye" then connection:send("goodbye") return connection:close("it said bye") end
  if message.bytes == "fail" then error("it said fail") end
  connection:send("taken")
end)";

TEST(Script, AnswersTakeTheirTurnAmongTheServersReplies) {
  for (const std::string mode : {"connection", "multiplex"}) {
    Acceptor acceptor;
    const Scripted culvert(
        kAnsweringScript,
        {.servers = {acceptor.address()},
         .pipeline = "[decode: line, script: test.lua, forward: {to: pool, mode: " + mode + ", match: order}]"});
    Socket client = culvert.connect();
    client.send("one\nping\ntwo\nbye\nthree\n");
    Socket server = acceptor.accept();
    EXPECT_EQ(server.read_until("two\n"), "one\ntwo\n");
    server.send("1\n2\n");
    EXPECT_EQ(client.read_until("goodbye\n"), "hello\ntaken\n1\npong\ntaken\n2\ngoodbye\n");
    server.close();
    EXPECT_EQ(client.read_all(), "");
    EXPECT_EQ(culvert.access_entry()["detail"], "it said bye");
  }
}

TEST(Script, AnswersNeverLandInsideAReply) {
  Acceptor acceptor;
  const Scripted culvert(
      kAnsweringScript, {.servers = {acceptor.address()}, .pipeline = lines_in_mode("connection", "script: test.lua")});
  Socket client = culvert.connect();
  Socket server = acceptor.accept();
  server.send("whole\nha");
  EXPECT_EQ(client.read_until("whole\n"), "hello\nwhole\n");
  EXPECT_EQ(client.ask("ping\n"), "pong\n");
  server.send("lf\n");
  EXPECT_EQ(client.read_line(), "half\n");
}

// With two forwards, a client learns that its shared link is on another worker only when it has a message for it.
TEST(Script, WhatCameBeforeAnEndReachesALinkOnAnotherWorker) {
  const Server server(echo);
  const Scripted culvert(kAnsweringScript, {.servers = {server.address()}, .pipeline = R"([
      decode: {line: {max_length: 10}}, script: test.lua, {forward: {to: pool}, when: {message: other}},
      forward: {to: pool, mode: multiplex, match: order, connections: 1}])"});
  size_t closed = 0;
  for (const auto& [last, reason] :
       Fields{{"bye", "close_step"}, {"fail", "script_error"}, {"far too long a line", "bad_frame"}}) {
    std::array clients{culvert.connect(), culvert.connect()};
    for (Socket& client : clients) ASSERT_EQ(client.read_line(), "hello\n");
    for (Socket& client : clients) {
      client.send("one\n" + last + "\n");
      ASSERT_EQ(client.read_all(), last == "bye" ? "taken\none\ngoodbye\n" : "taken\none\n");
      EXPECT_EQ(culvert.close_reason(closed++), reason);
    }
  }
}

// Each of these words fails on the line of that number.
constexpr auto kFaultWords = std::to_array<const char*>({"error", "loop", "recursion", "memory", "pattern"});
constexpr auto kFaultyScript = R"(local function fault(word) if word == "error" then error("no") end
  while word == "loop" do pcall(function() while true do end end) end
  if word == "recursion" then local function deeper() return 1 + deeper() end deeper() end
  if word == "memory" then return ("x"):rep(1 << 30) end
  if word == "pattern" then ("a"):rep(5000):find(".-.-.-.-.-b") end
end
function on_message(message) fault(message.bytes) end
function word(bytes) fault(bytes) return bytes end
function frame_length(bytes) fault(bytes:match("%a*")) return (bytes:find("\n")) end
)";
constexpr auto kFaultyField = "fields: {word: {script: test.lua, call: word}}";

void expect_script_error(Fields entry, size_t line = 1) {
  EXPECT_EQ(entry["reason"], "script_error");
  EXPECT_CONTAINS(entry["detail"], "test.lua:" + std::to_string(line) + ": ");
}

TEST(BadScript, CostsOneClientWhateverItsFault) {
  const Scripted culvert(
      kFaultyScript, {.pipeline = kScriptedEcho, .top = "workers: 1\nadmin: {socket: admin.sock, metrics: @metrics}"});
  Socket neighbour = culvert.connect();
  for (size_t index = 0; index < kFaultWords.size(); ++index) {
    Socket client = culvert.connect();
    client.send("before\n" + std::string(kFaultWords[index]) + "\nafter\n");
    EXPECT_EQ(neighbour.ask("here\n"), "here\n");
    EXPECT_EQ(client.read_all(), "before\n");
    expect_script_error(culvert.access_entry(index), index + 1);
  }
  Socket scraper = culvert.connect("metrics");
  scraper.send("GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
  EXPECT_CONTAINS(scraper.read_all(), R"(connections_closed_total{listener="main",reason="script_error"} 5)");
}

TEST(BadScript, CostsOneClientWhereverItRuns) {
  const Server server(echo);
  const std::string field = kFaultyField;
  const auto multiplexed = [&](const std::string& match) {
    return "[decode: line, " + field + ", forward: {to: pool, mode: multiplex, connections: 1, match: " + match + "}]";
  };
  const std::string framed_replies = "reply_pipeline: [decode: {script: test.lua}]";
  const std::vector<ConfigParts> uses{
      {.pipeline = lines_in_mode("multiplex", field + ", {drop: true, when: {word: noise}}")},
      {.upstream = "balance: hash, key: word", .pipeline = lines_in_mode("connection", field)},
      {.upstream = "balance: hash, key: word", .pipeline = multiplexed("order")},
      {.pipeline = multiplexed("{field: word, rewrite: false}")},
      {.listener = "routes: [{when: {word: here}, pipeline: " + lines_in_mode("connection", field) + "}]",
       .pipeline = ""},
      {.listener = "on_bad_frame: skip", .pipeline = "[decode: {script: test.lua}, forward: {to: pool}]"},
      {.listener = framed_replies, .pipeline = lines_in_mode("connection")},
      {.listener = framed_replies, .pipeline = lines_in_mode("spread")},
      {.pipeline = "[decode: line, " + field +
                   ", {reply: x, when: {size: 0}}, forward: {to: pool, match: order, last_reply: {word: here}}]"},
      {.pipeline = multiplexed("order, last_reply: {word: here}")},
  };
  Scripted culvert(kFaultyScript, {.pipeline = "[echo]", .top = "workers: 1"});
  size_t closed = 0;
  for (ConfigParts parts : uses) {
    parts.servers = {server.address()};
    parts.top = "workers: 1";
    SCOPED_TRACE(config_with(parts));
    culvert.reload(config_with(parts));
    Socket neighbour = culvert.connect();
    ASSERT_EQ(neighbour.ask("here\n"), "here\n");
    EXPECT_EQ(culvert.connect().ask("error\n"), "");
    expect_script_error(culvert.access_entry(closed++));
    EXPECT_EQ(neighbour.ask("here\n"), "here\n");
    neighbour.close();
    EXPECT_EQ(culvert.close_reason(closed++), "closed");
  }
}

TEST(BadScript, NeverGivesAClientAnothersReply) {
  for (const auto& [upstream, option] : Fields{{"", ", last_reply: {word: {exists: true}}"},
                                               {"link: {unsolicited: [{when: {word: tick}, drop: true}]}", ""}}) {
    Acceptor acceptor;
    const Scripted culvert(
        kFaultyScript,
        {.servers = {acceptor.address()},
         .upstream = upstream,
         .pipeline = "[decode: line, " + std::string(kFaultyField) +
                     ", forward: {to: pool, mode: multiplex, connections: 1, match: order" + option + "}]"});
    Socket first = culvert.connect(), second = culvert.connect();
    first.send("first\n");
    Socket server = acceptor.accept();
    ASSERT_EQ(server.read_line(), "first\n");
    second.send("second\n");
    ASSERT_EQ(server.read_line(), "second\n");
    server.send("error\nwhose\n");
    EXPECT_EQ(first.read_all() + second.read_all(), "");
  }
}

TEST(BadScript, CannotSendWithoutEndToAClientThatDoesNotRead) {
  const Scripted culvert(R"(
local text = ("x"):rep(1 << 19)
function on_open(connection) connection:after(0) end
function on_timer(connection) connection:send(text) connection:after(0) end)",
                         {.pipeline = kScriptedEcho, .top = "memory_limit: 256MiB"});
  const Socket client = culvert.connect();
  EXPECT_EQ(culvert.close_reason(), "slow_client");
}

constexpr auto kHoardingScript = R"(
function on_message(message, connection)
  table.insert(connection.state, ("x"):rep(tonumber(message.bytes)))
end)";

TEST(BadScript, StateCountsTowardTheMemoryLimit) {
  const Scripted culvert(kHoardingScript, {.pipeline = kScriptedEcho, .top = "workers: 1\nmemory_limit: 4MiB"});
  Socket modest = culvert.connect(), greedy = culvert.connect();
  ASSERT_EQ(modest.ask("100\n"), "100\n");
  for (int count = 0; count < 100 && !greedy.ask("100000\n").empty();) ++count;
  EXPECT_EQ(culvert.close_reason(), "memory_limit");
  EXPECT_EQ(modest.ask("100\n"), "100\n");
}

TEST(Script, TheMemoryOfStatesComesBack) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "sanitizers keep freed memory";
  const Scripted culvert(kHoardingScript, {.pipeline = kScriptedEcho, .top = "workers: 1"});
  Socket lasting = culvert.connect();
  ASSERT_EQ(lasting.ask("1\n"), "1\n");
  const size_t before = culvert.resident_bytes();
  std::vector<Socket> clients;
  while (clients.size() < 400) ASSERT_EQ(clients.emplace_back(culvert.connect()).ask("100000\n"), "100000\n");
  // This lies above the others in the heap, so that free() alone gives nothing back.
  ASSERT_EQ(lasting.ask("110000\n"), "110000\n");
  clients.clear();
  EXPECT_TRUE(eventually([&] { return culvert.resident_bytes() < before + 16 * kMiB; })) << culvert.resident_bytes();
}

TEST(BadScript, CheckAndTryGiveItsFileAndLine) {
  const Culvert culvert;
  write_file(culvert.config_path(),
             std::string("listeners: {main: {listen: 127.0.0.1:1, pipeline: ") + kScriptedEcho + "}}");
  for (const char* script : {"\nfunction on_message(", "\nerror('at the top')"}) {
    culvert.dir().write("test.lua", script);
    const Result checked = culvert.command({"check"});
    EXPECT_EQ(checked.status, 1);
    EXPECT_CONTAINS(checked.err, "test.lua:2: ");
  }
  culvert.dir().write("test.lua", kFaultyScript);
  const Result tried = culvert.command({"try", "main"}, "before\nloop\nafter\n");
  EXPECT_EQ(tried.status, 1);
  EXPECT_EQ(tried.out, "before\n");
  EXPECT_CONTAINS(tried.err, "test.lua:2: ");
}

TEST(Script, AClientsTextStaysTextInTheLog) {
  const Scripted culvert(R"(
function on_message(message, connection)
  local text = message.bytes:gsub("|", "\n")
  culvert.log(text)
  if connection.id == 1 then error(text) else connection:close(text) end
end)",
                         {.pipeline = kScriptedEcho, .top = "log: {format: text}"});
  for (int count = 0; count < 2; ++count) EXPECT_EQ(culvert.connect().ask("{} %s \x1b[2J \xff|forged\n"), "");
  ASSERT_TRUE(eventually([&] { return occurrences(culvert.log(), "forged") == 4; }));
  const std::string log = culvert.log();
  EXPECT_EQ(occurrences(log, "{} %s"), 4);
  EXPECT_EQ(log.find_first_of("\x1b\xff"), std::string::npos);
  EXPECT_FALSE(contains(log, "\nforged"));
}

}  // namespace
}  // namespace culvert::test
