// What the seeds of changeover.h cannot show of how a reload or an upgrade reaches open connections.

#include <gtest/gtest.h>

#include "tests/simulation/fixtures.h"
#include "tests/support/files.h"

namespace culvert::sim {
namespace {

const std::string kMask = "replace: {regex: secret, with: '***'}, ";
const std::string kOrderedToU = "forward: {to: u, mode: multiplex, match: order}";
const std::string kOrderedToV = "forward: {to: v, mode: multiplex, match: order}";

std::string why_stale(World& world) { return world.open_connections().at(0).stale; }

std::string answer_to(World& world, Peer& client, const std::string& request) {
  client.send(request);
  world.settle();
  return client.take();
}

TEST(Following, AHalfReadFrameGetsTheNewSteps) {
  Stepped world("decode: line, forward: {to: u}");
  world.client.send("a secret\nanother sec");
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("decode: line, " + kMask + "forward: {to: v}"));
  world.client.send("ret\n");
  world.settle();
  EXPECT_EQ(server.received, "a secret\nanother ***\n");
  EXPECT_FALSE(world.try_accept(kSecond));
}

TEST(Following, AHeldMessageFinishesUnderTheOldStepsAndThoseBehindItGetTheNew) {
  Stepped world("decode: line, delay: 1s, set: {message: '%{message} old'}, forward: {to: u}");
  world.client.send("one\ntwo\n");
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("decode: line, set: {message: '%{message} skipped'}, forward: {to: u}"));
  world.client.send("three\n");
  world.advance(900ms);
  world.reload(with_steps("decode: line, set: {message: '%{message} new'}, forward: {to: u}"));
  world.settle();
  EXPECT_EQ(server.received, "");
  world.advance(200ms);
  EXPECT_EQ(server.received, "one old\ntwo new\nthree new\n");
}

TEST(Following, AHeldReplyDoesNotHoldUpTheRequests) {
  Stepped world("decode: line, forward: {to: u}", "delay: 1h");
  Peer& server = world.accept(kFirst);
  server.send("hello\n");
  world.settle();
  world.reload(with_steps("decode: line, " + kMask + "forward: {to: u}", "delay: 1h"));
  world.client.send("secret\n");
  world.settle();
  EXPECT_EQ(server.received, "***\n");
}

TEST(Following, AStreamOfBytesGainsAndLosesSteps) {
  Stepped world("forward: {to: u}");
  world.client.send(std::string(kMiB, 'a'));
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("mirror: {to: v}, delay: 10ms, forward: {to: u}"));
  world.client.send("bb");
  Peer& mirror = world.accept(kSecond);
  world.client.send("c");
  world.settle();
  world.reload(with_steps("forward: {to: u}"));
  world.advance(20ms);
  EXPECT_TRUE(server.received == std::string(kMiB, 'a') + "bbc");
  EXPECT_EQ(mirror.received, "bb");
  EXPECT_EQ(mirror.end, Peer::End::fin);
}

TEST(Following, ANewServerGetsRequestsWhileTheOldOneOwesReplies) {
  Stepped world("decode: line, " + kOrderedToU);
  world.client.send("one\n");
  Peer& old_server = world.accept(kFirst);
  world.reload(with_steps("decode: line, " + kOrderedToV));
  world.client.send("two\n");
  Peer& new_server = world.accept(kSecond);
  EXPECT_EQ(new_server.received, "two\n");
  new_server.send("2\n");
  world.settle();
  EXPECT_EQ(world.client.received, "");
  old_server.send("1\n");
  world.settle();
  EXPECT_EQ(world.client.received, "1\n2\n");
}

TEST(Following, ANewReplyStepDoesNotOvertakeRepliesThatAreOwed) {
  Stepped world("decode: line, " + kOrderedToU);
  world.client.send("one\n");
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("decode: line, {when: {message: ping}, reply: pong}, " + kOrderedToU));
  EXPECT_EQ(answer_to(world, world.client, "ping\n"), "");
  server.send("1\n");
  world.settle();
  EXPECT_EQ(world.client.received, "1\npong\n");
}

TEST(Following, AClientThatKeepsItsServerStaysUnderThatUpstream) {
  Stepped world("forward: {to: u}");
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("forward: {to: v}"));
  world.upgrade();
  world.client.send("still");
  world.settle();
  EXPECT_EQ(server.received, "still");
  world.set_drain("u", kFirst, Drain::closing);
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::drained);
}

TEST(Following, AClientThatHasNoServerYetDialsTheNewOne) {
  World world(with_steps("forward: {to: u}"));
  world.kernel.set_port(kFirst, FakeKernel::Port::silent);
  world.listen(kSecond);
  world.connect().send("hello");
  world.settle();
  world.reload(with_steps("forward: {to: v}"));
  EXPECT_EQ(world.accept(kSecond).received, "hello");
}

std::string senders_to(const std::string& main, const std::string& other, const std::string& step) {
  const auto listener = [&step](int port, const std::string& to) {
    return fmt::format(
        "{{listen: 127.0.0.1:{}, pipeline: [decode: line, {}: {{to: '{}', mode: spread, match: none}}{}]}}", port, step,
        to, step == "copy" ? ", drop: true" : "");
  };
  return fmt::format("listeners: {{main: {}, other: {}}}", listener(9000, main), listener(9001, other));
}

TEST(Following, TheBacklogOfADeadAddressGoesToTheNewOneFirst) {
  for (const std::string step : {"forward", "copy"}) {
    World world(senders_to(kFirst, kFirst, step));
    world.listen(kSecond);
    Peer& client = world.connect();
    for (const char* line : {"1\n", "2\n", "3\n"}) {
      client.send(line);
      world.advance(1s);
    }
    world.reload(senders_to(kSecond, kSecond, step));
    client.send("4\n");
    EXPECT_EQ(accept_one_way(world, kSecond).received, "1\n2\n3\n4\n") << step;
  }
}

TEST(Following, ABacklogThatListenersSharedStaysWhenTheyPartWays) {
  World world(senders_to(kFirst, kFirst, "forward"));
  world.listen(kSecond);
  world.connect("other").send("of the other\n");
  world.advance(1s);
  for (int count = 0; count < 2; ++count) world.reload(senders_to("127.0.0.1:7003", kSecond, "forward"));
  world.listen(kFirst);
  world.advance(20s);
  EXPECT_EQ(gather(world, kSecond), "");
  EXPECT_EQ(gather(world, kFirst), "of the other\n");
}

TEST(Following, ASpreadThatBecomesOneWayFollows) {
  Stepped world("decode: syslog, forward: {to: u, mode: spread, match: any}");
  world.client.send("<14>one\n");
  Peer& own = world.accept(kFirst);
  world.reload(with_steps("decode: syslog, " + kMask + "forward: {to: u, mode: spread}"));
  world.client.send("<14>secret\n");
  world.advance(100ms);
  EXPECT_EQ(accept_one_way(world, kFirst).received, "<14>***\n");
  EXPECT_EQ(own.received, "<14>one\n");
  EXPECT_EQ(own.end, Peer::End::fin);
}

TEST(Following, AModbusReplyInFlightStillGetsItsUnitBack) {
  const auto frame = [](char id, char unit) { return std::string{0, id, 0, 0, 0, 6, unit, 6, 0, 0, 0, 1}; };
  Stepped world("decode: modbus, set: {modbus.unit: 1}, forward: {to: u, mode: multiplex}");
  world.client.send(frame(1, 10));
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("decode: modbus, forward: {to: u, mode: multiplex}"));
  world.client.send(frame(2, 20));
  world.settle();
  for (const char unit : {1, 20}) {
    ASSERT_EQ(server.received.substr(2), frame(0, unit).substr(2));
    server.send(server.take());
    world.advance(20ms);
  }
  EXPECT_EQ(world.client.received, frame(1, 10) + frame(2, 20));
}

TEST(Following, ANewIdleTimeoutHoldsAndAnOldOneDoesNot) {
  World world(lines_to(kFirst, "", "", "idle_timeout: 10s"));
  world.listen(kFirst);
  Peer& client = world.connect();
  world.settle();
  world.reload(lines_to(kFirst, "", "", "idle_timeout: 1h"));
  world.advance(20s);
  EXPECT_EQ(client.end, Peer::End::open);
  world.reload(lines_to(kFirst, "", "", "idle_timeout: 30s"));
  world.advance(11s);
  EXPECT_EQ(client.end, Peer::End::fin);
}

const std::string kPong = "{when: {message: ping}, reply: pong}, ";

TEST(Following, AClientWhoseRepliesAreCutGainsAndLosesAStepThatAnswers) {
  for (const bool answers_first : {false, true}) {
    SCOPED_TRACE(answers_first);
    const auto steps = [](bool answers) { return "decode: line, " + (answers ? kPong : "") + "forward: {to: u}"; };
    const std::string replies = "decode: line, " + kMask;
    Stepped world(steps(answers_first), replies);
    Peer& server = world.accept(kFirst);
    for (const bool answers : {!answers_first, answers_first, !answers_first}) {
      server.send("a sec");
      world.settle();
      world.reload(with_steps(steps(answers), replies));
      world.settle();
      world.upgrade();
      EXPECT_EQ(answer_to(world, world.client, "ping\n"), answers ? "pong\n" : "");
      EXPECT_EQ(server.take(), answers ? "" : "ping\n");
      server.send("ret\n");
      world.settle();
      EXPECT_EQ(world.client.take(), "a ***\n");
    }
  }
}

TEST(Following, ARemovedStepsAnswerKeepsItsTurn) {
  const std::string forward = "forward: {to: u, match: order}";
  Stepped world("decode: line, " + kPong + forward, "decode: line");
  Peer& server = world.accept(kFirst);
  ASSERT_EQ(answer_to(world, world.client, "one\nping\n"), "");
  world.reload(with_steps("decode: line, " + forward, "decode: line"));
  ASSERT_EQ(answer_to(world, world.client, "ping\n"), "");
  EXPECT_EQ(server.received, "one\nping\n");
  server.send("1\n2\n");
  world.settle();
  EXPECT_EQ(world.client.received, "1\npong\n2\n");
}

TEST(Following, AOneWaySenderWithItsOwnServerGainsASecondForwardAndAStepThatAnswers) {
  const std::string forward = "forward: {to: u, match: none}";
  Stepped world("decode: line, " + forward);
  Peer& server = world.accept(kFirst);
  world.reload(with_steps("decode: line, {when: {message: audit}, forward: {to: v, match: none}}, " + kPong + forward));
  server.send("unwanted\n");
  EXPECT_EQ(answer_to(world, world.client, "audit\nping\nother\n"), "pong\n");
  EXPECT_EQ(world.accept(kSecond).received, "audit\n");
  EXPECT_EQ(server.received, "other\n");
}

// Stale connections.

TEST(Stale, AServerWhoseRepliesTheClientReadsItselfGetsNoRival) {
  Stepped world("decode: line, forward: {to: u}", "decode: line");
  world.accept(kFirst);
  world.reload(with_steps("decode: line, {when: {message: x}, forward: {to: v}}, forward: {to: u}", "decode: line"));
  EXPECT_EQ(why_stale(world), "whether replies are cut has changed");
}

TEST(Stale, KeepsOneWorkerForUpstreamsThatTheFileHasParted) {
  const auto to = [](const std::string& server) {
    return "{to: '" + server + "', mode: multiplex, match: none, connections: 1}";
  };
  const auto listener = [](const std::string& name, int port, const std::string& steps) {
    return fmt::format("{}: {{listen: 127.0.0.1:{}, pipeline: [decode: line, {}]}}, ", name, port, steps);
  };
  // With one number of workers or another, the two have different homes of their own.
  for (const size_t workers : {2U, 3U, 5U}) {
    for (const bool upgrades : {false, true}) {
      SCOPED_TRACE(fmt::format("{} workers, upgrade: {}", workers, upgrades));
      World world("listeners: {" + listener("main", 9000, "copy: " + to(kFirst) + ", forward: " + to(kSecond)) + "}",
                  workers);
      world.listen(kFirst);
      world.listen(kSecond);
      Peer& client = world.connect();
      client.send("one\n");
      world.advance(1s);
      const std::string parted = "listeners: {" + listener("a", 9001, "forward: " + to(kFirst)) +
                                 listener("b", 9002, "forward: " + to(kSecond)) + "}";
      world.edit(parted);
      upgrades ? world.upgrade() : world.reload(parted);
      world.advance(1s);
      world.reload(parted);
      client.send("two\n");
      world.advance(1s);
      EXPECT_EQ(why_stale(world), "its listener is gone");
      EXPECT_EQ(gather(world, kFirst), "one\ntwo\n");
      EXPECT_EQ(gather(world, kSecond), "one\ntwo\n");
    }
  }
}

TEST(Stale, SaysWhyKeepsItsStepsAndFollowsOnceItCan) {
  const std::vector<std::pair<std::string, std::string>> changes{
      {with_steps("decode: json, forward: {to: u}"), "a framing has changed"},
      {with_steps("decode: line, " + kMask + "forward: {to: u, mode: spread}"), "a mode has changed"},
      {with_steps("decode: line, " + kMask + "echo"), "a mode has changed"},
      {with_steps("decode: line, {when: {message: secret}, reply: nope}, forward: {to: u}"),
       "whether replies are cut has changed"},
      {"listeners: {other: {listen: 127.0.0.1:9000, pipeline: [echo]}}", "its listener is gone"},
      {"listeners: {main: {listen: 127.0.0.1:9000, routes: [{prefix: x, pipeline: [echo]}]}}", "its route is gone"},
  };
  for (const auto& [config, reason] : changes) {
    SCOPED_TRACE(config);
    Stepped world("decode: line, forward: {to: u}");
    Peer& server = world.accept(kFirst);
    world.reload(config);
    EXPECT_EQ(why_stale(world), reason);
    world.upgrade();
    EXPECT_EQ(why_stale(world), reason);
    world.client.send("secret\n");
    world.settle();
    world.reload(with_steps("decode: line, " + kMask + "forward: {to: u}"));
    EXPECT_EQ(why_stale(world), "");
    world.client.send("secret\n");
    world.settle();
    EXPECT_EQ(server.received, "secret\n***\n");
  }
}

// Routes.

std::string with_routes(const std::string& routes) {
  return "listeners: {main: {listen: 127.0.0.1:9000, pipeline: [decode: line, reply: default], routes: [" + routes +
         "]}}";
}

std::string route_that_replies(const std::string& conditions, const std::string& reply) {
  return "{" + conditions + ", pipeline: [decode: line, reply: " + reply + "]}, ";
}

TEST(Following, ARouteIsKnownByItsConditionsWhereverItStands) {
  for (const bool upgrades : {false, true}) {
    World world(with_routes(route_that_replies("prefix: [a, b], when: {size: {max: 9}}", "old")));
    Peer& routed = world.connect();
    Peer& other = world.connect();
    ASSERT_EQ(answer_to(world, routed, "a\n"), "old\n");
    ASSERT_EQ(answer_to(world, other, "c\n"), "default\n");
    const std::string next = with_routes(route_that_replies("prefix: [a, b, c]", "wider") +
                                         route_that_replies("when: {size: {max: 9}}, prefix: [b, a]", "new"));
    world.edit(next);
    upgrades ? world.upgrade() : world.reload(next);
    EXPECT_EQ(answer_to(world, routed, "z\n"), "new\n");
    EXPECT_EQ(answer_to(world, other, "c\n"), "default\n");
    EXPECT_EQ(world.open_connections().at(0).route, "2");
  }
}

TEST(Following, AClientWithNoRouteYetIsRoutedByTheNewFile) {
  World world(with_routes(route_that_replies("prefix: abc", "old")));
  Peer& client = world.connect();
  ASSERT_EQ(answer_to(world, client, "ab"), "");
  world.reload(with_routes(route_that_replies("prefix: abd", "new")));
  EXPECT_EQ(answer_to(world, client, "d\n"), "new\n");
}

// Scripts.

TEST(Following, StateAndTimersStayWithTheirScriptAndANewOneIsOpened) {
  const test::TempDir folder;
  const auto script = [&folder](const std::string& name) {
    const std::string path = folder.write(name + ".lua", "local name = '" + name + R"('
function on_open(connection) connection.state.count = 0 connection:after(10) end
function on_timer(connection) connection:send("timer of " .. name) end
function on_message(message, connection)
  connection.state.count = connection.state.count + 1
  message.bytes = message.bytes .. " " .. name .. connection.state.count
end)");
    return "script: " + path + ", ";
  };
  Stepped world("decode: line, " + script("a") + script("b") + "echo");
  ASSERT_EQ(answer_to(world, world.client, "x\n"), "x a1 b1\n");
  world.advance(5s);
  world.reload(with_steps("decode: line, rate_limit: {messages: 100}, " + script("c") + script("a") + "echo"));
  EXPECT_EQ(answer_to(world, world.client, "x\n"), "x c1 a2\n");
  world.advance(6s);
  EXPECT_EQ(world.client.take(), "timer of a\n");
  world.upgrade();
  world.advance(5s);
  EXPECT_EQ(answer_to(world, world.client, "x\n"), "timer of c\nx c2 a3\n");
}

// Redis.

const std::string kSelect = "*2\r\n$6\r\nSELECT\r\n$1\r\n5\r\n";
const std::string kGet = "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n";

// Answers OK to all that comes to a server, over however many connections, and returns what came.
std::string serve_redis(World& world, const std::string& address, std::vector<Peer*>& links) {
  std::string all;
  for (int round = 0; round < 6; ++round) {
    world.advance(20ms);
    while (Peer* link = world.try_accept(address)) links.push_back(link);
    for (Peer* link : links) {
      const std::string requests = link->take();
      for (auto count = std::ranges::count(requests, '*'); count > 0; --count) link->send("+OK\r\n");
      all += requests;
    }
  }
  return all;
}

TEST(Following, ARedisClientTakesItsLoginToANewUpstream) {
  Stepped world("decode: redis, forward: {to: u, mode: multiplex}");
  std::vector<Peer*> first, second;
  world.client.send(kSelect);
  serve_redis(world, kFirst, first);
  world.reload(
      with_steps("decode: redis, {when: {redis.is_write: true}, reject: true}, forward: {to: v, mode: multiplex}"));
  world.client.send(kGet + "DEL k\r\n");
  EXPECT_EQ(serve_redis(world, kSecond, second), kSelect + kGet);
  EXPECT_TRUE(world.client.received.starts_with("+OK\r\n+OK\r\n-ERR")) << world.client.received;
}

TEST(Stale, ARedisClientWithALoginIsNotSplitAmongForwards) {
  Stepped world("decode: redis, forward: {to: u, mode: multiplex}");
  Peer& plain = world.connect();
  std::vector<Peer*> first, second;
  world.client.send(kSelect);
  serve_redis(world, kFirst, first);
  world.reload(
      with_steps("decode: redis, {when: {redis.is_write: false}, forward: {to: v, mode: multiplex}}, "
                 "forward: {to: u, mode: multiplex}"));
  EXPECT_NE(why_stale(world), "");
  world.client.send(kGet);
  plain.send(kGet);
  EXPECT_EQ(serve_redis(world, kFirst, first), kGet);
  EXPECT_EQ(serve_redis(world, kSecond, second), kGet);
}

}  // namespace
}  // namespace culvert::sim
