// What the seeds of conversation.h cannot show of `close`, `set`, `reject` and `chance`.

#include <gmock/gmock.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

const std::string kCloseAtBye = "decode: line, {when: {message: bye}, close: true}, ";

TEST(CloseStep, TakesNothingAfterItsMessageAndEndsThoughTheServerDoesNot) {
  Stepped world(kCloseAtBye + "forward: {to: u}");
  world.client.send("one\nbye\ntwo\n");
  Peer& server = world.accept(kFirst);
  server.send("1\n");
  world.advance(2s);
  EXPECT_EQ(server.received, "one\n");
  EXPECT_EQ(server.end, Peer::End::fin);
  EXPECT_EQ(world.client.received, "1\n");
  EXPECT_EQ(world.client.end, Peer::End::fin);
  EXPECT_EQ(world.last_closed().ending->reason, CloseReason::close_step);
}

TEST(CloseStep, ResetsOnlyTheClient) {
  Stepped world("decode: line, {when: {message: bye}, close: reset}, forward: {to: u}");
  world.client.send("one\nbye\n");
  Peer& server = world.accept(kFirst);
  world.advance(2s);
  EXPECT_EQ(world.client.end, Peer::End::reset);
  EXPECT_EQ(server.received, "one\n");
  EXPECT_TRUE(server.is_orphaned());
}

TEST(CloseStep, WaitsForAReplyThatIsOwed) {
  for (const std::string mode : {"connection", "multiplex"}) {
    Stepped world(kCloseAtBye + "forward: {to: u, match: order, mode: " + mode + "}");
    world.client.send("one\nbye\n");
    Peer& server = world.accept(kFirst);
    world.advance(5s);
    server.send("1\n");
    world.advance(2s);
    EXPECT_EQ(world.client.received, "1\n") << mode;
    EXPECT_EQ(world.client.end, Peer::End::fin) << mode;
  }
}

TEST(CloseStep, DeliversOverASharedLinkThatAnotherWorkerHas) {
  World world(with_steps("decode: line, {when: {message: bye}, close: reset}, {when: {message: v}, forward: {to: v}}, "
                         "forward: {to: u, mode: multiplex, match: order, connections: 1}"),
              3);
  world.listen(kFirst);
  for (int count = 0; count < 3; ++count) world.connect().send("one\nbye\n");
  Peer& server = world.accept(kFirst);
  EXPECT_EQ(server.received, "one\none\none\n");
  world.upgrade();
  server.send("1\n1\n1\n");
  world.advance(2s);
  for (const Peer& client : world.peers) {
    if (&client == &server) continue;
    EXPECT_EQ(client.received, "1\n");
    EXPECT_EQ(client.end, Peer::End::reset);
  }
}

TEST(CloseStep, LetsTheServerOfACopyFinish) {
  Stepped world(kCloseAtBye + "copy: {to: v}, drop: true");
  world.client.send("one\nbye\n");
  Peer& server = accept_one_way(world, kSecond);
  world.advance(500ms);
  EXPECT_EQ(server.received, "one\n");
  EXPECT_FALSE(server.is_orphaned());
  world.advance(1s);
  EXPECT_TRUE(world.open_connections().empty());
}

TEST(CloseStep, WaitsForASlowClientToReadItsReplies) {
  Stepped world(kCloseAtBye + "forward: {to: u}");
  world.client.reads = false;
  world.client.send("one\nbye\n");
  Peer& server = world.accept(kFirst);
  server.send(std::string(2 * kMiB, 'x'));
  server.finish();
  world.advance(5s);
  world.client.reads = true;
  world.advance(1s);
  EXPECT_EQ(world.client.received.size(), 2 * kMiB);
  EXPECT_EQ(world.client.end, Peer::End::fin);
}

TEST(CloseStep, EndsThoughDelayedRepliesNeverDo) {
  Stepped world(kCloseAtBye + "forward: {to: u}", "delay: 2s");
  world.client.send("bye\n");
  Peer& server = world.accept(kFirst);
  for (int count = 0; count < 80; ++count) {
    server.send("tick\n");
    world.advance(500ms);
  }
  EXPECT_EQ(world.client.end, Peer::End::fin);
}

std::string modbus_frame(char id, char unit, const std::string& rest) {
  return std::string{0, id, 0, 0, 0, static_cast<char>(1 + rest.size()), unit} + rest;
}

TEST(SetStep, AModbusReplyGetsItsClientsUnitBack) {
  const std::string read{3, 0, 0, 0, 1};
  const std::string write{6, 0, 0, 0, 1};
  const std::string value{3, 2, 0, 7};
  for (const std::string options : {"match: order", "mode: multiplex", "mode: multiplex, max_in_flight: 8"}) {
    for (const bool upgrades : {false, true}) {
      SCOPED_TRACE(options + (upgrades ? ", with upgrades" : ""));
      Stepped world(
          "decode: modbus, set: {modbus.unit: 1}, {when: {modbus.is_write: true}, reject: true}, "
          "forward: {to: u, " +
          options + "}");
      world.client.send(modbus_frame(1, 10, write) + modbus_frame(2, 20, read) + modbus_frame(3, 30, read));
      Peer& server = world.accept(kFirst);
      for (int count = 0; count < 2; ++count) {
        if (upgrades) world.upgrade();
        const std::string request = server.received.substr(12 * count, 12);
        ASSERT_EQ(request.substr(6), '\1' + read);
        server.send(request.substr(0, 2) + modbus_frame(0, 1, value).substr(2));
        world.settle();
      }
      EXPECT_EQ(world.client.received,
                modbus_frame(1, 10, "\x86\x01") + modbus_frame(2, 20, value) + modbus_frame(3, 30, value));
    }
  }
}

// The bounds are seven standard deviations away, so any source of chance passes.
TEST(Chance, TakesItsShareAndLeavesTheRest) {
  Stepped world("decode: line, {when: {chance: 25%}, reply: a}, reply: b");
  for (int count = 0; count < 4000; ++count) world.client.send("x\n");
  world.settle();
  EXPECT_EQ(world.client.received.size(), 8000U);
  EXPECT_THAT(std::ranges::count(world.client.received, 'a'), testing::AllOf(testing::Gt(800), testing::Lt(1200)));
}

}  // namespace
}  // namespace culvert::sim
