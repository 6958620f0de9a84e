#include <gtest/gtest.h>

#include "core/protocol/protocol.h"
#include "tests/unit/protocol/field_probe.h"

namespace culvert {
namespace {

using namespace std::string_literals;

// Transaction 258 reads two holding registers of unit 17.
const std::string kReadRegisters = "\1\2\0\0\x11\3\0\x6b\0\2"s;

std::string modbus_message(const std::string& pdu) { return "\1\2\0\0\x11"s + pdu; }

struct ModbusExample {
  std::string pdu;
  Bytes is_write;
  Bytes address = "(missing)";
  Bytes count = "(missing)";
};

// Most are the specification's own.
const std::vector<ModbusExample> kModbusExamples{
    {"\1\0\x13\0\x13"s, "false", "19", "19"},
    {"\2\0\xc4\0\x16"s, "false", "196", "22"},
    {"\3\0\x6b\0\3"s, "false", "107", "3"},
    {"\4\0\x08\0\1"s, "false", "8", "1"},
    {"\5\0\xac\xff\0"s, "true", "172", "1"},
    {"\6\0\1\0\3"s, "true", "1", "1"},
    {"\7", "false"},
    {"\x08\0\0\xa5\x37"s, "false"},
    {"\x08\0\1\0\0"s, "true"},
    {"\x08\0\4\0\0"s, "true"},
    {"\x08\0\x0a\0\0"s, "true"},
    {"\x08\0\x0b\0\0"s, "false"},
    {"\x08\0\x14\0\0"s, "true"},
    {"\x0b", "false"},
    {"\x0c", "false"},
    {"\x0f\0\x13\0\x0a\2\xcd\1"s, "true", "19", "10"},
    {"\x10\0\1\0\2\4\0\x0a\1\2"s, "true", "1", "2"},
    {"\x10\0\1\0\2"s, "true", "1", "2"},
    {"\x10\0\1\0\1\4\0\x0a\1\2"s, "true"},
    {"\x11", "false"},
    {"\x14\7\6\0\4\0\1\0\2"s, "false"},
    {"\x15\x09\6\0\4\0\7\0\1\6\xaf"s, "true"},
    {"\x16\0\4\0\xf2\0\x25"s, "true", "4", "1"},
    {"\x17\0\3\0\6\0\x0e\0\1\2\0\xff"s, "true", "14", "1"},
    {"\x18\4\xde", "false", "1246"},
    {"\x2b\x0e\1\0"s, "false"},
    {"\x2b\x0d\1\0"s, "true"},
    {"\x41", "true"},
    {"\x83\2", "true"},
};

TEST(Modbus, HasFields) {
  EXPECT_EQ(probe::get("modbus.id", kReadRegisters), "258");
  EXPECT_EQ(probe::get("modbus.unit", kReadRegisters), "17");
  EXPECT_EQ(probe::get("modbus.function", kReadRegisters), "3");
  EXPECT_EQ(probe::get("modbus.function", kReadRegisters.substr(0, 5)), "(missing)");
  for (const char* unknown : {"modbus.colour", "modbus", "modbus.", "gopher.id", "kafka.id"}) {
    EXPECT_FALSE(find_field(unknown)) << unknown;
  }
}

TEST(Modbus, KnowsEachFunction) {
  for (const ModbusExample& example : kModbusExamples) {
    SCOPED_TRACE(testing::PrintToString(example.pdu));
    EXPECT_EQ(probe::get("modbus.is_write", modbus_message(example.pdu)), example.is_write);
    EXPECT_EQ(probe::get("modbus.address", modbus_message(example.pdu)), example.address);
    EXPECT_EQ(probe::get("modbus.count", modbus_message(example.pdu)), example.count);
  }
}

TEST(Modbus, WhatDoesNotParseIsAWrite) {
  for (const ModbusExample& example : kModbusExamples) {
    std::string message = modbus_message(example.pdu);
    for (size_t size = 0; size < message.size(); ++size) {
      EXPECT_EQ(probe::get("modbus.is_write", message.substr(0, size)), "true");
    }
    EXPECT_EQ(probe::get("modbus.is_write", message + '\0'), "true");
    message[3] = 1;
    EXPECT_EQ(probe::get("modbus.is_write", message), "true");
  }
}

TEST(Modbus, AFieldTakesOnlyANumberThatFits) {
  for (const char* value : {"256", "-1", "", "1x", "99999999999999999999"}) {
    EXPECT_EQ(probe::set("modbus.unit", kReadRegisters, value), "(cannot carry)") << value;
  }
  EXPECT_EQ(probe::set("modbus.unit", "\1\2", "1"), "(no place)");
  EXPECT_EQ(probe::set("modbus.unit", kReadRegisters, "255"), "\1\2\0\0\xff\3\0\x6b\0\2"s);
}

TEST(Modbus, ASetLeavesARightFrame) {
  EXPECT_EQ(probe::set("modbus.address", kReadRegisters, "65534"), modbus_message("\3\xff\xfe\0\2"s));
  EXPECT_EQ(probe::set("modbus.address", kReadRegisters, "65535"), "(cannot carry)");
  EXPECT_EQ(probe::set("modbus.address", modbus_message("\7"), "1"), "(no place)");
  EXPECT_EQ(probe::set("modbus.count", kReadRegisters, "125"), modbus_message("\3\0\x6b\0\x7d"s));
  EXPECT_EQ(probe::set("modbus.count", kReadRegisters, "126"), "(cannot carry)");
  EXPECT_EQ(probe::set("modbus.count", kReadRegisters, "0"), "(cannot carry)");
  EXPECT_EQ(probe::set("modbus.count", modbus_message("\x10\0\1\0\1\2\0\0"s), "2"), "(cannot carry)");
  EXPECT_EQ(probe::set("modbus.function", kReadRegisters, "4"), modbus_message("\4\0\x6b\0\2"s));
  EXPECT_EQ(probe::set("modbus.function", kReadRegisters, "23"), "(cannot carry)");

  std::vector<std::string> messages;
  messages.reserve(kModbusExamples.size());
  for (const ModbusExample& example : kModbusExamples) messages.push_back(modbus_message(example.pdu));
  probe::expect_sets_to_hold(messages, {{"modbus.unit", "9"}, {"modbus.address", "300"}, {"modbus.count", "1"}},
                             "\0\1\2\x10\xff"s);
}

TEST(Modbus, OnlyReadsAreSafeToRepeat) {
  for (int function = 0; function < 256; ++function) {
    std::string request = kReadRegisters;
    request[5] = static_cast<char>(function);
    EXPECT_EQ(find_protocol("modbus")->expects(request) == Expectation::idempotent, function >= 1 && function <= 4);
  }
  EXPECT_EQ(find_protocol("modbus")->expects(""), Expectation::reply);
}

TEST(Modbus, ErrorsAreExceptions) {
  using enum RequestError;
  for (const auto& [error, code] : {std::pair{refused, 0x01}, {busy, 0x06}, {no_server, 0x0a}, {no_reply, 0x0b}}) {
    std::string reply;
    EXPECT_TRUE(find_protocol("modbus")->error_reply(kReadRegisters, error, "", reply));
    EXPECT_EQ(reply, "\1\2\0\0\x11\x83"s + static_cast<char>(code));
  }
  std::string none;
  EXPECT_FALSE(find_protocol("modbus")->error_reply("\1\2\0\0\x11"s, refused, "", none));
}

}  // namespace
}  // namespace culvert
