#include "core/framing/client_hello.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/unit/framing/hello_bytes.h"

namespace culvert::hello_bytes {
namespace {

using Status = ClientHello::Status;

TEST(ClientHello, IsTheSameAtEverySplitOfReadsAndRecords) {
  const std::string hello = message(padding(2048) + alpn({"h2", "http/1.1"}) + sni("A.Db.Test."));
  for (const size_t record_size : {1, 2, 3, 5, 100, 16384}) {
    const std::string wire = records(hello, record_size);
    HelloProgress progress;
    for (size_t size = 0; size < wire.size(); ++size) {
      ASSERT_EQ(parse_client_hello(Bytes(wire).substr(0, size), &progress).status, Status::incomplete) << size;
    }
    EXPECT_GE(progress.offset + 5 + record_size, wire.size()) << "only the last record is left to walk";
    for (const ClientHello& parsed : {parse_client_hello(wire, &progress), parse_client_hello(wire, &progress),
                                      parse_client_hello(wire + "\x17 early data")}) {
      EXPECT_EQ(parsed.status, Status::complete);
      EXPECT_EQ(parsed.server_name, "a.db.test");
      EXPECT_THAT(parsed.alpn, testing::ElementsAre("h2", "http/1.1"));
    }
  }
}

TEST(ClientHello, MayHaveNoName) {
  for (const std::string& hello : {message(padding(3)), message(""), message_ending("")}) {
    const ClientHello parsed = parse_client_hello(records(hello));
    EXPECT_EQ(parsed.status, Status::complete);
    EXPECT_EQ(parsed.server_name, "");
  }
}

TEST(ClientHello, KnowsOtherProtocolsByTwoBytes) {
  for (const Bytes input : {"G", "\x16\x16", "\x17\x03"}) EXPECT_EQ(parse_client_hello(input).status, Status::not_tls);
}

TEST(ClientHello, HasAStatedSize) {
  const size_t room = 64 * kKiB - message(padding(0)).size();
  EXPECT_EQ(parse_client_hello(records(message(padding(room)))).status, Status::complete);
  EXPECT_EQ(parse_client_hello(records(message(padding(room + 1))).substr(0, 9)).error,
            "the ClientHello is larger than 64 KiB");
  const std::string tiny_records = records(message(padding(30'000)), 1);
  EXPECT_EQ(parse_client_hello(tiny_records.substr(0, 128 * kKiB - 1)).status, Status::incomplete);
  EXPECT_EQ(parse_client_hello(tiny_records).error, "the ClientHello's records pass 128 KiB");
}

TEST(ClientHello, NamesEachFault) {
  const std::string good = message(sni("a.test"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {records('\x02' + good.substr(1)), "not a ClientHello"},
      {records(good.substr(0, 10)) + "\x17", "interrupts"},
      {"\x16\x03\x01" + counted(2, ""), "empty"},
      {"\x16\x03\x01\x40\x01", "larger than 16 KiB"},
      {records('\x01' + counted(3, "")), "do not add up"},
      {records(message_ending(counted(2, "") + "x")), "do not add up"},
      {records(message(sni("a.test").substr(0, 8))), "runs past"},
      {records(message(sni(""))), "server name"},
      {records(message(sni(std::string(256, 'a')))), "server name"},
      {records(message(sni(std::string("a.test\0b", 8)))), "server name"},
      {records(message(sni("a.test") + sni("b.test"))), "repeated server name"},
      {records(message(alpn({}))), "ALPN"},
      {records(message(alpn({"h2", ""}))), "ALPN"},
      {records(message(alpn({"a"}) + alpn({"b"}))), "repeated ALPN"},
  };
  for (const auto& [input, cause] : cases) {
    const ClientHello parsed = parse_client_hello(input);
    EXPECT_EQ(parsed.status, Status::invalid) << cause;
    EXPECT_THAT(std::string(parsed.error), testing::HasSubstr(cause));
  }
}

TEST(ClientHello, DamageGivesOneVerdictHoweverItArrives) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string wire = records(message(sni("a.test") + alpn({"h2"})), 1 + random() % 80);
    wire[random() % wire.size()] = static_cast<char>(random() % 32);
    HelloProgress progress;
    ClientHello trickled;
    for (size_t size = 1; size <= wire.size() && trickled.status == Status::incomplete; ++size) {
      trickled = parse_client_hello(Bytes(wire).substr(0, size), &progress);
    }
    const ClientHello whole = parse_client_hello(wire);
    ASSERT_EQ(trickled.status, whole.status) << round;
    ASSERT_EQ(trickled.server_name, whole.server_name) << round;
  }
}

}  // namespace
}  // namespace culvert::hello_bytes
