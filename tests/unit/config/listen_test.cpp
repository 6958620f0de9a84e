// Lists and ranges under `listen`.
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string listening(const std::string& first, const std::string& second = "unix:b") {
  return "listeners:\n  a: {pipeline: [echo], listen: " + first + "}\n  b: {pipeline: [echo], listen: " + second +
         "}\n";
}

TEST(Listen, TakesListsAndRanges) {
  const Spec spec = load(listening("[':5-7', '[::1]:65534-65535', localhost:9-9, 'unix:a:1-2']"));
  const std::vector<AddressRange>& ranges = spec.listeners.at(0)->listen;
  EXPECT_EQ(to_string(ranges), ":5-7, [::1]:65534-65535, 127.0.0.1:9, unix:/conf/a:1-2");
  EXPECT_THAT(ranges.at(1).addresses(), ElementsAre(Address::parse("[::1]:65534"), Address::parse("[::1]:65535")));
  EXPECT_EQ(to_string(plain_proxy(":5-7", {"a:1"}).listeners.at(0)->listen), ":5-7");
}

TEST(Listen, AnOverlapNamesBothPlaces) {
  EXPECT_THAT(errors(listening("':10-20'", "127.0.0.1:20-30")),
              says("3", R"("127.0.0.1:20-30" collides with the address on line 2, ":10-20")"));
  EXPECT_THAT(errors(listening("[':1', ':1']")), says("2", "collides"));
  EXPECT_THAT(errors(listening("':10-20'") + "admin: {metrics: ':15'}"), says("4", ":10-20"));
  EXPECT_THAT(errors(listening("':10-20'", "':21-30'")), IsEmpty());
}

TEST(Listen, SaysWhatIsWrong) {
  EXPECT_THAT(errors(listening("':20-10'")), says("ends before it starts"));
  EXPECT_THAT(errors(listening("[]")), says("the list is empty"));
  EXPECT_THAT(errors(listening("':1,:2'")), says("as a list"));
  for (const std::string range : {"':0-5'", "':5-65536'", "':5-'"}) {
    EXPECT_THAT(errors(listening(range)), says("from 1 to 65535")) << range;
  }
  for (const std::string udp : {"udp:514", "udp:127.0.0.1:514", "UDP://:5-6", "udp4@:514", "':514/udp'"}) {
    EXPECT_THAT(errors(listening(udp)), says("UDP is not supported")) << udp;
  }
}

TEST(Listen, HasALimitOverAllListeners) {
  EXPECT_THAT(errors(listening("127.0.0.1:1-65535")), IsEmpty());
  EXPECT_THAT(errors(listening("127.0.0.1:1-65535", "127.0.0.2:1-2")), says("3", "at most 65536"));
}

}  // namespace
}  // namespace culvert::config
