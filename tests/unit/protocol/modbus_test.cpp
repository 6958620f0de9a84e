#include <gtest/gtest.h>

#include "core/protocol/protocol.h"

namespace culvert {
namespace {

using namespace std::string_literals;

// Transaction 258 reads two holding registers of unit 17.
const std::string kReadRegisters = "\1\2\0\0\x11\3\0\x6b\0\2"s;

TEST(Modbus, HasFields) {
  std::string scratch;
  EXPECT_EQ(find_field("modbus.id")->get(kReadRegisters, scratch), "258");
  EXPECT_EQ(find_field("modbus.unit")->get(kReadRegisters, scratch), "17");
  EXPECT_EQ(find_field("modbus.function")->get(kReadRegisters, scratch), "3");
  EXPECT_EQ(find_field("modbus.function")->get(kReadRegisters.substr(0, 5), scratch), std::nullopt);
  for (const char* unknown : {"modbus.colour", "modbus", "modbus.", "gopher.id", "kafka.id"}) {
    EXPECT_FALSE(find_field(unknown)) << unknown;
  }
}

TEST(Modbus, AFieldTakesOnlyANumberThatFits) {
  const auto unit = find_field("modbus.unit");
  std::string out;
  for (const char* value : {"256", "-1", "", "1x", "99999999999999999999"}) {
    EXPECT_FALSE(unit->set(kReadRegisters, value, out)) << value;
  }
  EXPECT_FALSE(unit->set("\1\2", "1", out));
  EXPECT_TRUE(unit->set(kReadRegisters, "255", out));
  EXPECT_EQ(out, "\1\2\0\0\xff\3\0\x6b\0\2"s);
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
    EXPECT_TRUE(find_protocol("modbus")->error_reply(kReadRegisters, error, reply));
    EXPECT_EQ(reply, "\1\2\0\0\x11\x83"s + static_cast<char>(code));
  }
  std::string none;
  EXPECT_FALSE(find_protocol("modbus")->error_reply("\1\2\0\0\x11"s, refused, none));
}

}  // namespace
}  // namespace culvert
