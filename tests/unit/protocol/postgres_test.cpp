#include <gtest/gtest.h>

#include "core/protocol/starttls.h"

namespace culvert {
namespace {

TEST(Postgres, OnlyAWholePacketOfTheRightSizeIsARequest) {
  using Kind = StartTls::Opening::Kind;
  const auto kind_of = [](size_t size, char code, size_t missing = 0) {
    std::string packet{0, 0, static_cast<char>(size >> 8), static_cast<char>(size), 4, '\xd2', 0x16, code};
    packet.resize(std::max<size_t>(size, 8) - missing);
    return find_starttls("postgres")->read(packet).kind;
  };
  EXPECT_EQ(kind_of(8, 0x2f), Kind::request);
  EXPECT_EQ(kind_of(8, 0x2f, 1), Kind::incomplete);
  EXPECT_EQ(kind_of(8, 0x30), Kind::other_request);
  for (const size_t size : {0, 7, 9}) EXPECT_EQ(kind_of(size, 0x2f), Kind::plain) << size;
  for (const size_t size : {16, 44, 268}) EXPECT_EQ(kind_of(size, 0x2e), Kind::broadcast) << size;
  for (const size_t size : {15, 269}) EXPECT_EQ(kind_of(size, 0x2e), Kind::plain) << size;
  EXPECT_EQ(kind_of(10'004, 0, 1), Kind::incomplete);
  EXPECT_EQ(kind_of(10'005, 0, 1), Kind::plain);
}

}  // namespace
}  // namespace culvert
