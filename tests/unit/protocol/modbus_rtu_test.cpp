#include <gmock/gmock.h>

#include "tests/unit/protocol/framing_probe.h"

namespace culvert {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

const std::string kRtuRead = "\x11\3\0\x6b\0\3"s;
const std::string kNoRtuHead(4, '\0');

const probe::Framer& rtu(Direction direction = Direction::request) {
  static const probe::Framer kRequests("modbus_rtu", Direction::request), kReplies("modbus_rtu", Direction::reply);
  return direction == Direction::request ? kRequests : kReplies;
}

std::string with_crc(const std::string& body, Direction direction = Direction::request) {
  return rtu(direction).write(kNoRtuHead + body);
}

TEST(ModbusRtu, WritesTheCrcInPlaceOfTheHeader) { EXPECT_EQ(rtu().write("ID\0\0"s + kRtuRead), kRtuRead + "\x76\x87"); }

TEST(ModbusRtu, FindsTheEndOfEachFunctionsRequestAndReply) {
  const std::vector<std::pair<std::string, std::string>> exchanges{
      {"\1\0\x13\0\x13"s, "\1\3\xcd\x6b\5"},
      {"\4\0\x08\0\1"s, "\x84\2"},
      {"\6\0\1\0\3"s, "\6\0\1\0\3"s},
      {"\7", "\7\x6d"},
      {"\x08\0\0\xa5\x37"s, "\x08\0\0\xa5\x37"s},
      {"\x0b", "\x0b\xff\xff\1\x08"},
      {"\x10\0\1\0\2\4\0\n\1\2"s, "\x10\0\1\0\2"s},
      {"\x11", "\x11\2x\xff"},
      {"\x14\7\6\0\4\0\1\0\1"s, "\x14\4\3\6\x0d\xfe"},
      {"\x16\0\4\0\xf2\0\x25"s, "\x16\0\4\0\xf2\0\x25"s},
      {"\x17\0\3\0\1\0\x0e\0\1\2\0\xff"s, "\x17\2\0\xfe"s},
      {"\x18\4\xde", "\x18\0\4\0\1\1\xb8"s},
      {"\x2b\x0e\1\0"s, "\x2b\x0e\1\1\0\0\1\0\2me"s},
      {"\x41vendor", "\x41reply"},
  };
  for (const auto& [request, reply] : exchanges) {
    for (const auto& [way, pdu] : {std::pair(Direction::request, request), {Direction::reply, reply}}) {
      const std::string frame = with_crc('\1' + pdu, way);
      EXPECT_THAT(rtu(way).cut(frame + frame), ElementsAre('\1' + pdu, '\1' + pdu));
    }
  }
}

TEST(ModbusRtu, ACrcThatEndsInZeroDoesNotCutAVendorsFrameShort) {
  for (int last = 0; last < 256; ++last) {
    const std::string body = "\1\x41"s + "data" + static_cast<char>(last);
    EXPECT_THAT(rtu().cut(with_crc(body), 99, 99), ElementsAre(body));
  }
}

TEST(ModbusRtu, SkipsWhatIsDamagedAndFindsTheNextFrame) {
  const std::string good = with_crc(kRtuRead);
  for (const std::string& noise :
       {kRtuRead + "xx", good.substr(0, 5), "\0"s, "\1\x63noise"s, std::string(700, '\xff')}) {
    EXPECT_THAT(rtu().cut(noise + good + good, 9999, 9999), ElementsAre(kRtuRead, kRtuRead)) << noise.size();
  }
}

TEST(ModbusRtu, RefusesARequestThatADeviceCouldTakeForTwo) {
  const std::string hidden = with_crc(kRtuRead) + "\2\6\0\1\0\1"s;
  for (const std::string& body : {hidden, with_crc("\1\x41") + "\2\6", "\1\3"s, "\1\x41" + std::string(253, 'x')}) {
    EXPECT_EQ(with_crc(body), describe(Refusal::not_modbus_rtu));
  }
}

}  // namespace
}  // namespace culvert
