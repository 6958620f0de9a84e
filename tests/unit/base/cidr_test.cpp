#include "core/base/cidr.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace culvert {
namespace {

bool holds(std::initializer_list<Bytes> texts, Bytes ip) {
  std::vector<Cidr> ranges;
  for (const Bytes text : texts) ranges.push_back(Cidr::parse(text));
  return CidrSet(ranges).contains(IpAddress::parse(ip).value());
}

std::string bounds(Bytes text) {
  return Cidr::parse(text).first.to_string() + " " + Cidr::parse(text).last.to_string();
}

TEST(Cidr, FindsTheBounds) {
  EXPECT_EQ(bounds("10.0.0.0/9"), "10.0.0.0 10.127.255.255");
  EXPECT_EQ(bounds("10.1.2.3/24"), "10.1.2.0 10.1.2.255");
  EXPECT_EQ(bounds("10.1.2.3"), "10.1.2.3 10.1.2.3");
  EXPECT_EQ(bounds("0.0.0.0/0"), "0.0.0.0 255.255.255.255");
  EXPECT_EQ(bounds("[FD00::]/120"), "fd00:: fd00::ff");
  EXPECT_EQ(bounds("::ffff:10.0.0.0/104"), "10.0.0.0 10.255.255.255");
}

TEST(Cidr, NamesTheFault) {
  using testing::HasSubstr, testing::ThrowsMessage;
  for (const Bytes text : {"10.0.0.0/33", "10.0.0.0/", "10.0.0.0/-1", "10.0.0.0/8x", "10.0.0.0/255.0.0.0"}) {
    EXPECT_THAT([&] { Cidr::parse(text); }, ThrowsMessage<std::invalid_argument>(HasSubstr("from 0 to 32"))) << text;
  }
  EXPECT_THAT([] { Cidr::parse("::/129"); }, ThrowsMessage<std::invalid_argument>(HasSubstr("from 0 to 128")));
  for (const Bytes text : {"", "/8", "10/8", "a.test", "10.0.0.1:80", "["}) {
    EXPECT_THAT([&] { Cidr::parse(text); }, ThrowsMessage<std::invalid_argument>(HasSubstr("an IP address"))) << text;
  }
}

TEST(CidrSet, KeepsTheFamiliesApart) {
  EXPECT_TRUE(holds({"::/0"}, "2001:db8::1"));
  EXPECT_FALSE(holds({"::/0"}, "10.0.0.1"));
  EXPECT_FALSE(holds({"::/80"}, "10.0.0.1"));
  EXPECT_FALSE(holds({"0.0.0.0/0"}, "::1"));
  EXPECT_TRUE(holds({"::/0", "10.0.0.0/8"}, "::ffff:10.0.0.1"));
  EXPECT_FALSE(holds({}, "10.0.0.1"));
}

TEST(CidrSet, AgreesWithASearchOfEveryRange) {
  std::mt19937 random(1);
  const auto address = [&] { return fmt::format("10.0.{}.{}", random() % 16, random() % 256); };
  for (int round = 0; round < 50; ++round) {
    std::vector<Cidr> ranges(round);
    for (Cidr& range : ranges) range = Cidr::parse(fmt::format("{}/{}", address(), 23 + random() % 10));
    const CidrSet set(ranges);
    EXPECT_EQ(set.empty(), ranges.empty());
    for (int i = 0; i < 200; ++i) {
      const IpAddress ip = IpAddress::parse(address()).value();
      const auto has_it = [&](const Cidr& range) { return range.first <= ip && ip <= range.last; };
      ASSERT_EQ(set.contains(ip), std::ranges::any_of(ranges, has_it)) << ip.to_string();
    }
  }
}

}  // namespace
}  // namespace culvert
