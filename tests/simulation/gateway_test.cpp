#include <gmock/gmock.h>

#include <boost/crc.hpp>

#include "tests/simulation/fixtures.h"

// Requests that fail, where the protocol has errors of its own: Modbus and DNS.
namespace culvert::sim {
namespace {

using namespace std::string_literals;

const std::string kReadPdu{3, 0, 0, 0, 1};
const std::string kWritePdu{6, 0, 0, 0, 1};
const std::string kValuePdu{3, 2, 0, 7};
const std::string kToDevice = "decode: modbus, forward: {to: u, mode: multiplex}";
const std::string kNoWrites = "{when: {modbus.function: 5}, reject: true}, ";
const std::string kCoilPdu{5, 0, 0, 0, 0};

std::string mbap(char id, char unit, const std::string& pdu) {
  return std::string{0, id, 0, 0, 0, static_cast<char>(1 + pdu.size()), unit} + pdu;
}

std::string serial(char unit, const std::string& pdu) {
  const std::string body = unit + pdu;
  const unsigned crc = boost::crc<16, 0x8005, 0xffff, 0, true, true>(body.data(), body.size());
  return body + static_cast<char>(crc) + static_cast<char>(crc >> 8);
}

// Answers the request that the device has last received.
void answer_with(World& world, Peer& device, const std::string& pdu) {
  world.settle();
  const std::string request = device.take();
  ASSERT_EQ(request.size(), 12U);
  device.send(request.substr(0, 2) + mbap(0, request[6], pdu).substr(2));
  world.settle();
}

// Nothing comes to the peer for so long, and then this does.
void expect_after(World& world, Duration wait, Peer& peer, const std::string& bytes) {
  world.advance(wait - 20ms);
  EXPECT_EQ(peer.take(), "");
  world.advance(40ms);
  EXPECT_EQ(peer.take(), bytes);
}

TEST(Gateway, ASilentUnitCostsItsClientAnExceptionAndOthersOnlyTime) {
  Stepped world(kToDevice);
  Peer& other = world.connect();
  world.client.send(mbap(1, 9, kWritePdu));
  const std::string lost = world.accept(kFirst).received;
  other.send(mbap(1, 1, kReadPdu));
  world.upgrade();
  expect_after(world, 3s, world.client, mbap(1, 9, "\x86\x0b"));
  Peer& device = world.accept(kFirst);
  EXPECT_NE(device.received.substr(0, 2), lost.substr(0, 2));
  answer_with(world, device, kValuePdu);
  EXPECT_EQ(other.received, mbap(1, 1, kValuePdu));
  EXPECT_EQ(world.client.end, Peer::End::open);
}

TEST(Gateway, WithNoServerEachRequestGetsAnException) {
  for (const auto& [options, wait] : {std::pair("", 3s), {", queue_timeout: 1s", 1s}}) {
    World world(with_steps("decode: modbus, forward: {to: u, mode: multiplex"s + options + "}"));
    Peer& client = world.connect();
    client.send(mbap(1, 1, kReadPdu) + mbap(2, 1, kWritePdu));
    expect_after(world, wait, client, mbap(1, 1, "\x83\x0a") + mbap(2, 1, "\x86\x0a"));
    EXPECT_EQ(client.end, Peer::End::open);
  }
}

TEST(Gateway, BehindSilentUnitsARequestIsBusyThoughTheLinkIsOftenDown) {
  World world("upstreams: {u: {servers: [" + kFirst + "], connect_delay: 600ms}}\n" +
              "listeners: {main: {listen: 127.0.0.1:9000, pipeline: [" + kToDevice + "]}}");
  world.listen(kFirst);
  for (int count = 0; count < 4; ++count) world.connect().send(mbap(1, 9, kReadPdu));
  world.settle();
  Peer& last = world.connect();
  last.send(mbap(5, 1, kReadPdu));
  expect_after(world, 10s, last, mbap(5, 1, "\x83\x06"));
}

TEST(Gateway, AWriteToUnitZeroPausesTheLinkAndMayGoUnanswered) {
  for (const bool is_answered : {false, true}) {
    Stepped world(kToDevice);
    world.client.send(mbap(1, 0, kWritePdu) + mbap(2, 1, kReadPdu));
    Peer& device = world.accept(kFirst);
    const std::string broadcast = device.take();
    world.upgrade();
    world.advance(190ms);
    EXPECT_EQ(device.received, "");
    world.advance(20ms);
    answer_with(world, device, kValuePdu);
    if (is_answered) device.send(broadcast);
    world.advance(5s);
    EXPECT_EQ(world.client.received, mbap(2, 1, kValuePdu) + (is_answered ? mbap(1, 0, kWritePdu) : ""));
    EXPECT_EQ(device.end, Peer::End::open);
  }
}

TEST(Gateway, ARequestIsNotSentLongAfterItsClientHasLeft) {
  for (const Duration busy : {900ms, 1100ms}) {
    Stepped world(kToDevice);
    world.client.send(mbap(1, 1, kReadPdu));
    Peer& device = world.accept(kFirst);
    Peer& leaver = world.connect();
    leaver.send(mbap(1, 1, kWritePdu));
    world.settle();
    leaver.finish();
    world.advance(500ms);
    world.upgrade();
    world.advance(busy - 500ms);
    answer_with(world, device, kValuePdu);
    EXPECT_EQ(device.received.empty(), busy > 1s);
    EXPECT_EQ(leaver.saw_fin(), busy > 1s);
    EXPECT_EQ(lost_to(world, LossReason::client_closed), busy > 1s ? 1U : 0U);
  }
}

TEST(Gateway, AMiscountedReplyCostsOnlyItsOwnRequest) {
  for (const char length : {2, 9}) {
    Stepped world(kToDevice);
    world.client.send(mbap(1, 1, kReadPdu));
    Peer* device = &world.accept(kFirst);
    device->send(device->take().substr(0, 5) + length + "\1\x83\2");
    world.advance(4s);
    EXPECT_THAT(world.client.take(), testing::HasSubstr("\1\x83"));
    world.client.send(mbap(2, 1, kReadPdu));
    if (length == 9) device = &world.accept(kFirst);
    answer_with(world, *device, kValuePdu);
    EXPECT_EQ(world.client.received, mbap(2, 1, kValuePdu));
  }
}

TEST(Gateway, WhenALinkEndsAWriteFailsAndAReadIsRetriedUnlessThatWouldReorderThem) {
  for (const std::string match : {"id", "order"}) {
    Stepped world("decode: modbus, forward: {to: u, mode: multiplex, max_in_flight: 8, match: " + match + "}");
    world.client.send(mbap(1, 1, kReadPdu) + mbap(2, 1, kWritePdu));
    world.accept(kFirst).close(true);
    world.advance(1s);
    EXPECT_EQ(world.client.take(), (match == "id" ? "" : mbap(1, 1, "\x83\x0b")) + mbap(2, 1, "\x86\x0b"));
    if (match == "order") continue;
    answer_with(world, world.accept(kFirst), kValuePdu);
    EXPECT_EQ(world.client.received, mbap(1, 1, kValuePdu));
  }
}

TEST(Gateway, RepliesFromASerialLineGetTheirIdsAndUnitsBack) {
  for (const std::string forward :
       {"forward: {to: u, mode: multiplex, encode: modbus_rtu}", "forward: {to: u}, encode: modbus_rtu"}) {
    Stepped world("decode: modbus, " + kNoWrites + "{when: {modbus.unit: 7}, set: {modbus.unit: 1}}, " + forward);
    world.client.send(mbap(1, 0, kWritePdu) + mbap(2, 1, kCoilPdu) + mbap(3, 7, kReadPdu) + mbap(4, 9, kReadPdu));
    Peer& line = world.accept(kFirst);
    EXPECT_EQ(line.take(), serial(0, kWritePdu));
    world.upgrade();
    expect_after(world, 200ms, line, serial(1, kReadPdu));
    line.send(serial(2, kValuePdu) + serial(1, kValuePdu) + '\0');
    world.upgrade();
    EXPECT_EQ(world.client.take(), mbap(2, 1, "\x85\1") + mbap(3, 7, kValuePdu));
    expect_after(world, 3s, world.client, mbap(4, 9, "\x83\x0b"));
  }
}

TEST(Gateway, AfterABadCrcASerialLineMustBeSilentForASecond) {
  Stepped world("decode: modbus, forward: {to: u, mode: multiplex, encode: modbus_rtu}");
  world.client.send(mbap(1, 1, kReadPdu) + mbap(2, 1, kReadPdu));
  Peer& line = world.accept(kFirst);
  line.take();
  line.send('\1' + kValuePdu + "xx");
  expect_after(world, 3s, world.client, mbap(1, 1, "\x83\x0b"));
  world.upgrade();
  world.advance(800ms);
  line.send(serial(1, {3, 2, 6, 6}) + "\1\3");
  expect_after(world, 1s, line, serial(1, kReadPdu));
  line.send(serial(1, kValuePdu));
  world.settle();
  EXPECT_EQ(world.client.received, mbap(2, 1, kValuePdu));
}

TEST(Gateway, ALateReplyOverASerialLinesNextConnectionIsDiscarded) {
  Stepped world("decode: modbus_rtu, forward: {to: u, mode: multiplex}");
  world.client.send(serial(1, kWritePdu) + serial(1, kWritePdu));
  world.accept(kFirst).close(true);
  world.advance(900ms);
  Peer& line = world.accept(kFirst);
  line.send(serial(1, kWritePdu));
  expect_after(world, 1s, line, serial(1, kWritePdu));
  EXPECT_EQ(world.client.received, serial(1, "\x86\x0b"));
}

TEST(Gateway, ARequestThatASerialServerHasNotAcknowledgedEndsWithItsTimeout) {
  Stepped world("decode: modbus_rtu, forward: {to: u, mode: multiplex}");
  world.client.send(serial(1, kReadPdu));
  Peer& line = world.accept(kFirst);
  line.send(serial(1, kValuePdu));
  world.settle();
  line.vanish();
  world.client.send(serial(1, kWritePdu) + serial(1, kReadPdu));
  world.advance(5s);
  EXPECT_EQ(world.accept(kFirst).received, serial(1, kReadPdu));
}

TEST(Gateway, ASerialReplyMustSuitItsRequest) {
  Stepped world("decode: modbus_rtu, forward: {to: u, mode: multiplex}");
  world.client.send(serial(1, kReadPdu) + serial(1, kWritePdu));
  Peer& line = world.accept(kFirst);
  line.send(serial(1, {3, 4, 0, 1, 0, 2}) + serial(1, kValuePdu));
  world.settle();
  line.send(serial(1, {6, 0, 9, 0, 1}) + serial(1, kWritePdu));
  world.settle();
  EXPECT_EQ(world.client.received, serial(1, kValuePdu) + serial(1, kWritePdu));
}

TEST(Gateway, AWriteBehindACutSerialRequestIsNotRunMuchLater) {
  Stepped world("decode: modbus_rtu, forward: {to: u, mode: multiplex}");
  world.client.send("\1\x10\0\0\0\x08\x10"s + serial(1, kWritePdu));
  world.advance(4s);
  world.client.send(serial(1, kReadPdu));
  EXPECT_EQ(world.accept(kFirst).received, serial(1, kReadPdu));
}

TEST(Gateway, ARequestWithNoFunctionDoesNotReachTheDevice) {
  Stepped world(kToDevice);
  world.client.send(mbap(1, 1, kReadPdu) + mbap(2, 1, ""));
  EXPECT_EQ(world.accept(kFirst).received.size(), mbap(1, 1, kReadPdu).size());
}

TEST(Gateway, ASerialClientGetsItsRepliesInOrder) {
  Stepped world("decode: modbus_rtu, " + kNoWrites +
                "forward: {to: u, mode: multiplex, max_in_flight: 8, encode: modbus}");
  world.client.send('\1' + kReadPdu + "xx" + serial(0, kWritePdu) + serial(1, kReadPdu) + serial(9, kReadPdu) +
                    serial(1, kCoilPdu));
  Peer& device = world.accept(kFirst);
  EXPECT_EQ(device.take().substr(2), mbap(0, 0, kWritePdu).substr(2));
  world.advance(210ms);
  answer_with(world, device, kValuePdu);
  world.advance(4s);
  EXPECT_EQ(world.client.received, serial(1, kValuePdu) + serial(9, "\x83\x0b") + serial(1, "\x85\1"));
}

// The flags of a query are 0x0100, and those of an answer here 0x81 and its code.
std::string dns_frame(const std::string& id, char name, std::optional<char> code = {}, char type = 1) {
  return "\0\x13"s + id + (code ? "\x81"s + *code : "\1\0"s) + "\0\1\0\0\0\0\0\0\1"s + name + '\0' + '\0' + type +
         "\0\1"s;
}

TEST(Gateway, ADnsReplyMustHaveItsQuestionOrElseTheQueryFails) {
  Stepped world("decode: dns, forward: {to: u, mode: multiplex, reply_timeout: 1s}");
  world.client.send(dns_frame("#1", 'a') + dns_frame("#2", 'b'));
  Peer& resolver = world.accept(kFirst);
  const std::string first = resolver.received.substr(2, 2), second = resolver.received.substr(23, 2);
  world.upgrade();
  resolver.send(dns_frame(first, 'b', 0) + dns_frame(first, 'A', 0) + dns_frame(second, 'b', 0, 28));
  world.settle();
  EXPECT_EQ(world.client.take(), dns_frame("#1", 'A', 0));
  expect_after(world, 1s, world.client, dns_frame("#2", 'b', 2));
  EXPECT_EQ(world.client.end, Peer::End::open);
}

TEST(Gateway, AResolversCapOnAConnectionFailsNoQuery) {
  constexpr size_t kQuery = 21, kCap = 3;
  Stepped world("decode: dns, forward: {to: u, mode: multiplex}");
  std::string queries;
  for (char name = 'a'; name < 'm'; ++name) queries += dns_frame({'#', name}, name);
  world.client.send(queries);
  for (int link = 0; link < 4; ++link) {
    Peer& resolver = world.accept(kFirst);
    EXPECT_EQ(resolver.received.size(), link == 0 ? queries.size() : kCap * kQuery);
    resolver.send(resolver.received.substr(0, kCap * kQuery));
    world.settle();
    resolver.close();
    world.advance(100ms);
  }
  EXPECT_EQ(world.client.received, queries);
}

}  // namespace
}  // namespace culvert::sim
