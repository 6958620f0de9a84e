#include <gtest/gtest.h>

#include "core/base/hash.h"
#include "core/base/host_name.h"
#include "core/base/ip.h"
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/stats/histogram.h"

namespace culvert {
namespace {

TEST(Ip, AMappedAddressIsItsIPv4Address) {
  const IpAddress mapped = IpAddress::parse("::FFFF:10.1.2.3").value();
  EXPECT_EQ(mapped, IpAddress::parse("10.1.2.3"));
  EXPECT_EQ(mapped.to_string(), "10.1.2.3");
  EXPECT_EQ(mapped.bytes(), "\x0a\x01\x02\x03");
}

TEST(Ip, RefusesWhatIsNotPlainlyAnAddress) {
  for (const Bytes text : {"", "1.2.3", "1.2.3.256", "010.0.0.1", "1.2.3.4 ", "[::1]", "a.test"}) {
    EXPECT_FALSE(IpAddress::parse(text)) << text;
  }
  EXPECT_FALSE(IpAddress::parse(Bytes("1.2.3.4\0x", 9)));
}

TEST(Ip, EndpointsPrintAsTheyAreWritten) {
  EXPECT_EQ((Endpoint{IpAddress::parse("1.2.3.4").value(), 5}.to_string()), "1.2.3.4:5");
  EXPECT_EQ((Endpoint{IpAddress::parse("0::1").value(), 5}.to_string()), "[::1]:5");
  EXPECT_EQ(Endpoint{}.to_string(), "unix");
}

TEST(Text, PrintableEscapesAllThatCouldForgeALine) {
  EXPECT_EQ(printable("caf\xc3\xa9"), "caf\xc3\xa9");
  EXPECT_EQ(printable("a\r\n\x1b[0m\xff"), R"(a\r\n\x1b[0m\xff)");
  EXPECT_EQ(printable(Bytes("\0", 1)), R"(\x00)");
}

TEST(Text, HostNamesIgnoreCaseAndAFinalDot) { EXPECT_EQ(canonical_host_name("DB-1.Test."), "db-1.test"); }

TEST(Time, ATimeoutThatIsOffNeverComes) {
  EXPECT_EQ(after(TimePoint(1h), kOff), kNever);
  EXPECT_EQ(after(TimePoint(1h), 1s), TimePoint(1h + 1s));
}

// Replicas of different versions must send a key to the same server. These are FNV-1a's published values.
TEST(Hash, NeverChanges) {
  EXPECT_EQ(stable_hash("foobar"), mix(0x85944171f73967e8));
  EXPECT_EQ(mix(0x9e3779b97f4a7c15), 0xe220a8397b1dcdaf);
}

TEST(Histogram, EachBoundBelongsToItsOwnBucket) {
  for (size_t bucket = 0; bucket + 1 < Histogram::kBuckets; ++bucket) {
    Histogram histogram;
    histogram.add(Histogram::upper_bound(bucket), 2);
    histogram.add(Histogram::upper_bound(bucket) + 1);
    EXPECT_EQ(histogram.counts[bucket], 2);
    EXPECT_EQ(histogram.counts[bucket + 1], 1);
  }
}

TEST(Histogram, SumsTheExtremes) {
  Histogram small, large;
  small.add(0);
  large.add(uint64_t{1} << 60);
  small += large;
  EXPECT_EQ(small.counts.front(), 1);
  EXPECT_EQ(small.counts.back(), 1);
  EXPECT_EQ(small.sum, uint64_t{1} << 60);
}

TEST(Log, PassesOnLinesAtOrAboveTheLevel) {
  static std::string written;
  written.clear();
  log::set_backend([](log::Level, std::string_view message) { written += message; });
  log::set_level(log::Level::warn);
  log::info("dropped");
  log::warn("kept {}", 1);
  log::set_backend(nullptr);
  log::error("nowhere to go");
  EXPECT_EQ(written, "kept 1");
}

TEST(Log, AThrottleAllowsOneLineInTenSeconds) {
  log::Throttle throttle;
  EXPECT_TRUE(throttle.allows(TimePoint(1s)));
  EXPECT_FALSE(throttle.allows(TimePoint(10s)));
  EXPECT_TRUE(throttle.allows(TimePoint(11s)));
}

}  // namespace
}  // namespace culvert
