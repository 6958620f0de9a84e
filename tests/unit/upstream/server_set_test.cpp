#include "core/upstream/server_set.h"

#include <gtest/gtest.h>

#include "core/base/hash.h"

namespace culvert {
namespace {

constexpr auto kAny = [](size_t) { return true; };
const TimePoint kNow(1h);

std::vector<Member> members_weighing(const std::vector<uint32_t>& weights) {
  std::vector<Member> members;
  for (const uint32_t weight : weights) {
    const auto address = Address::parse("127.0.0.1:" + std::to_string(7001 + members.size()));
    members.push_back({std::make_shared<Server>("u", address), weight});
  }
  return members;
}

TEST(ServerSet, RoundRobinSpreadsAHeavyServersTurns) {
  const ServerSet servers(members_weighing({5, 1, 1}), false);
  std::atomic<uint64_t> rotation = 0;
  std::string order;
  for (int pick = 0; pick < 14; ++pick) {
    RotationCursor turns(rotation);
    order += static_cast<char>('a' + *servers.round_robin(turns, kAny));
  }
  EXPECT_EQ(order, "aabacaaaabacaa");
}

TEST(ServerSet, RoundRobinSharesOutTheTurnsOfAServerThatIsPassedOver) {
  const ServerSet servers(members_weighing({1, 1, 1}), false);
  std::atomic<uint64_t> rotation = 0;
  RotationCursor turns(rotation, 100);
  std::array<int, 3> picks{};
  for (int pick = 0; pick < 100; ++pick) ++picks[*servers.round_robin(turns, [](size_t index) { return index != 1; })];
  EXPECT_EQ(picks, (std::array{50, 0, 50}));
  EXPECT_EQ(servers.round_robin(turns, [](size_t) { return false; }), std::nullopt);
}

TEST(ServerSet, LeastFillsServersByWeight) {
  const ServerSet servers(members_weighing({1, 3}), false);
  std::atomic<uint64_t> rotation = 0;
  RotationCursor turns(rotation);
  std::array<size_t, 2> load{};
  for (int pick = 0; pick < 40; ++pick) ++load[*servers.least(turns, kAny, [&](size_t index) { return load[index]; })];
  EXPECT_EQ(load, (std::array<size_t, 2>{10, 30}));
}

TEST(ServerSet, AServerThatLeavesMovesOnlyItsOwnKeys) {
  for (const size_t count : {3, 17, 300}) {
    std::vector<Member> members = members_weighing(std::vector<uint32_t>(count, 1));
    const ServerSet before(members, false);
    members.erase(members.begin() + 1);
    const ServerSet after(members, false);
    size_t moved = 0;
    for (uint64_t key = 0; key < 3000; ++key) {
      const size_t old_index = *before.hash(mix(key), kAny);
      const bool has_moved = before[old_index].server != after[*after.hash(mix(key), kAny)].server;
      EXPECT_EQ(has_moved, old_index == 1);
      moved += has_moved ? 1 : 0;
    }
    EXPECT_NEAR(static_cast<double>(moved), 3000.0 / count, 1000.0 / count + 10);
  }
}

TEST(ServerSet, HashFollowsWeights) {
  const ServerSet servers(members_weighing({1, 3}), false);
  size_t heavy = 0;
  for (uint64_t key = 0; key < 4000; ++key) heavy += *servers.hash(mix(key), kAny);
  EXPECT_NEAR(static_cast<double>(heavy), 3000, 150);
}

TEST(ServerSet, ABackupServesOnlyWhileAllOthersAreDown) {
  std::vector<Member> members = members_weighing({1, 1});
  members[1].backup = true;
  const ServerSet servers(members, false);
  EXPECT_EQ(servers.tier(kNow, [](size_t) { return false; }), Tier::primary);
  members[0].server->down_until = kNow + 1s;
  EXPECT_EQ(servers.tier(kNow, [](size_t) { return false; }), Tier::backup);
  members[1].server->down_until = kNow + 1s;
  EXPECT_EQ(servers.tier(kNow, [](size_t) { return false; }), Tier::last_resort);
  EXPECT_EQ(servers.tier(kNow + 1s, [](size_t) { return false; }), Tier::primary);
}

TEST(ServerSet, WithChecksOnlyTheyDecide) {
  const ServerSet servers(members_weighing({1}), true);
  EXPECT_EQ(servers.tier(kNow, [](size_t) { return false; }), Tier::undecided);
  servers[0].server->health = Health::failing;
  EXPECT_EQ(servers.tier(kNow, [](size_t) { return false; }), Tier::none);
  servers[0].server->health = Health::passing;
  servers[0].server->down_until = kNow + 1s;
  EXPECT_EQ(servers.tier(kNow, [](size_t) { return false; }), Tier::primary);
}

TEST(HealthStreak, OnlyAnUnbrokenRunChangesTheVerdict) {
  HealthStreak streak;
  Health health = Health::unchecked;
  std::string verdicts;
  for (const char result : std::string("+--+---+-++")) {
    health = streak.next(health, result == '+', 2, 3);
    verdicts += health == Health::passing ? 'U' : 'd';
  }
  EXPECT_EQ(verdicts, "UUUUUUddddU");
}

}  // namespace
}  // namespace culvert
