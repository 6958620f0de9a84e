#include "core/runtime/machine.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "core/base/affinity.h"

namespace culvert {
namespace {

// A file that is missing, or says "max" or -1, sets no limit.
void apply_cgroup(Machine& machine, const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota > 0 && period > 0) machine.cpu_quota = std::min(machine.cpu_quota.value_or(HUGE_VAL), quota / period);
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (size_t bytes = 0; std::ifstream(group / file) >> bytes) machine.memory = std::min(machine.memory, bytes);
  }
}

}  // namespace

Machine Machine::inspect() {
  Machine machine{.cpus = allowed_cpus()};
  machine.memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  machine.descriptors = limit.rlim_cur;
  machine.apply_cgroups("/");
  return machine;
}

// Each line is ID:CONTROLLERS:PATH. In a container the mount may begin below PATH, where the walk up then ends.
void Machine::apply_cgroups(const std::filesystem::path& root) {
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string name;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, name)) {
    for (auto path = std::filesystem::path(name).relative_path();; path = path.parent_path()) {
      apply_cgroup(*this, root / "sys/fs/cgroup" / controllers / path);
      if (path.empty()) break;
    }
  }
}

size_t Machine::usable_cpus() const {
  return cpu_quota ? std::min(cpus.size(), static_cast<size_t>(std::ceil(*cpu_quota))) : cpus.size();
}

WorkerPlan plan_workers(const Machine& machine, std::optional<size_t> workers, Pinning pinning) {
  const size_t cpus = machine.cpus.size();
  const size_t count = workers.value_or(machine.usable_cpus());
  const bool pins = pinning == Pinning::always || (pinning == Pinning::automatic && count == cpus);

  WorkerPlan plan{.leaves_busy_cpus = pins && pinning == Pinning::automatic && cpus > 1};
  for (size_t worker = 0; worker < count; ++worker) {
    plan.cpus.push_back(pins ? std::optional(machine.cpus[worker % cpus]) : std::nullopt);
  }
  plan.reason = fmt::format("{} worker{}", count, count == 1 ? "" : "s");
  if (!workers && count < cpus) plan.reason += fmt::format(" for a cgroup quota of {:g} CPUs", *machine.cpu_quota);
  plan.reason += pins ? ", pinned" : ", not pinned";
  if (!pins && pinning == Pinning::automatic) plan.reason += fmt::format(", since the affinity mask has {} CPUs", cpus);
  return plan;
}

}  // namespace culvert
