#include "core/runtime/machine.h"

#include <gmock/gmock.h>

#include <numeric>

#include "tests/support/files.h"

namespace culvert {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Machine large_host_with(const std::vector<std::pair<std::string, std::string>>& files) {
  const test::TempDir root;
  for (const auto& [name, content] : files) root.write(name, content);
  Machine machine{.cpus = std::vector<int>(64), .memory = 1024 * kMiB};
  std::iota(machine.cpus.begin(), machine.cpus.end(), 0);
  machine.apply_cgroups(root.path());
  return machine;
}

TEST(Machine, AQuotaGivesFewWorkersThatAreNotPinned) {
  const Machine machine =
      large_host_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}});
  const WorkerPlan plan = plan_workers(machine, std::nullopt, Pinning::automatic);
  EXPECT_THAT(plan.cpus, ElementsAre(std::nullopt, std::nullopt));
  EXPECT_THAT(plan.reason, HasSubstr("quota of 1.5 CPUs, not pinned"));
}

TEST(Machine, TheStrictestAncestorCounts) {
  const Machine machine = large_host_with({{"proc/self/cgroup", "0::/a/b\n"},
                                           {"sys/fs/cgroup/a/cpu.max", "300000 100000\n"},
                                           {"sys/fs/cgroup/a/memory.max", "max\n"},
                                           {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                                           {"sys/fs/cgroup/a/b/memory.max", "1048576\n"}});
  EXPECT_EQ(machine.cpu_quota, 3);
  EXPECT_EQ(machine.memory, kMiB);
}

TEST(Machine, TheLimitAtWhichTheKernelThrottlesCountsToo) {
  const Machine machine = large_host_with({{"proc/self/cgroup", "0::/a\n"},
                                           {"sys/fs/cgroup/memory.high", "max\n"},
                                           {"sys/fs/cgroup/a/memory.high", "1048576\n"},
                                           {"sys/fs/cgroup/a/memory.max", "2097152\n"}});
  EXPECT_EQ(machine.memory, kMiB);
}

TEST(Machine, ReadsVersionOneAsAContainerMountsIt) {
  const Machine machine = large_host_with({{"proc/self/cgroup", "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n"},
                                           {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                                           {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                                           {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}});
  EXPECT_EQ(machine.cpu_quota, 0.5);
  EXPECT_EQ(machine.memory, 1024 * kMiB);
}

TEST(Machine, MinusOneIsNoQuota) {
  const Machine machine = large_host_with({{"proc/self/cgroup", "4:cpu:/\n"},
                                           {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                                           {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(machine.cpu_quota, std::nullopt);
}

TEST(Machine, PinsWithinTheAffinityMask) {
  const Machine machine{.cpus = {2, 5}};
  EXPECT_THAT(plan_workers(machine, std::nullopt, Pinning::automatic).cpus, ElementsAre(2, 5));
  EXPECT_THAT(plan_workers(machine, 1, Pinning::automatic).cpus, ElementsAre(std::nullopt));
  EXPECT_THAT(plan_workers(machine, 3, Pinning::always).cpus, ElementsAre(2, 5, 2));
  EXPECT_THAT(plan_workers(machine, 2, Pinning::never).cpus, ElementsAre(std::nullopt, std::nullopt));
}

}  // namespace
}  // namespace culvert
