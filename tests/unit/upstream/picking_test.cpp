// What names and `slow_start` do to the choice of a server.

#include <gtest/gtest.h>

#include "core/upstream/slow_start.h"

namespace culvert {
namespace {

constexpr size_t kKeys = 20'000;
constexpr TimePoint kReturn = TimePoint() + 1000s;

Member member_at(const std::string& address, const std::string& name = "") {
  return {.server = std::make_shared<Server>("u", Address::parse(address)), .name = name};
}

const Member& home_of(const ServerSet& servers, uint64_t key) {
  return servers[servers.hash(key, [](size_t /*member*/) { return true; }).value()];
}

TEST(ServerNames, AnOldAddressAsANameKeepsItsKeys) {
  const ServerSet before({member_at("127.0.0.1:1"), member_at("127.0.0.1:2")}, false);
  const ServerSet after({member_at("127.0.0.1:1"), member_at("127.0.0.9:9", "127.0.0.1:2")}, false);
  for (uint64_t key = 0; key < kKeys; ++key) {
    ASSERT_EQ(&home_of(before, key) == &before[0], &home_of(after, key) == &after[0]) << key;
  }
}

TEST(ServerNames, TheAddressesOfOneNameShareItsKeysAndTakeNoOthers) {
  const ServerSet one({member_at("127.0.0.1:1", "a"), member_at("127.0.0.1:2", "b")}, false);
  const ServerSet two({member_at("127.0.0.1:1", "a"), member_at("127.0.0.2:2", "b"), member_at("127.0.0.3:2", "b")},
                      false);
  size_t of_last = 0;
  for (uint64_t key = 0; key < kKeys; ++key) {
    ASSERT_EQ(home_of(one, key).name, home_of(two, key).name) << key;
    of_last += &home_of(two, key) == &two[2] ? 1 : 0;
  }
  EXPECT_NEAR(of_last, kKeys / 4.0, kKeys / 50.0);
}

class SlowStart : public testing::TestWithParam<Balance> {
 protected:
  SlowStart() { view_.servers[0].server->returned_at = kReturn; }

  size_t pick(Duration since, uint64_t key, const std::function<bool(size_t)>& accepts) {
    RotationCursor cursor(rotation_);
    return pick_with_slow_start(view_, kReturn + since, cursor, key, accepts,
                                [this](size_t member) { return loads_.at(member); });
  }

  // Of clients that all stay.
  double share_after(Duration since) {
    loads_ = {};
    for (uint64_t key = 0; key < kKeys; ++key) ++loads_.at(pick(since, key, [](size_t /*member*/) { return true; }));
    return static_cast<double>(loads_[0]) / kKeys;
  }

  UpstreamView view_{.spec = std::make_shared<UpstreamSpec>(UpstreamSpec{.balance = GetParam(), .slow_start = 100s}),
                     .servers = ServerSet({member_at("127.0.0.1:1"), member_at("127.0.0.1:2")}, false),
                     .key = nullptr,
                     .tls = nullptr,
                     .limits = {}};
  std::atomic<uint64_t> rotation_ = 0;
  std::array<size_t, 2> loads_{};
};
INSTANTIATE_TEST_SUITE_P(, SlowStart, testing::Values(Balance::round_robin, Balance::least, Balance::hash));

TEST_P(SlowStart, TheShareGrowsToTheFullOne) {
  EXPECT_LT(share_after(0s), 0.02);
  EXPECT_NEAR(share_after(20s), 0.13, 0.05);
  EXPECT_NEAR(share_after(60s), 0.34, 0.06);
  EXPECT_NEAR(share_after(100s), 0.5, 0.02);
}

TEST_P(SlowStart, TurnsNobodyAwayWhomNoOtherServerTakes) {
  for (uint64_t key = 0; key < 100; ++key) EXPECT_EQ(pick(0s, key, [](size_t member) { return member == 0; }), 0);
}

}  // namespace
}  // namespace culvert
