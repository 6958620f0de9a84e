#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/spec/spec.h"

namespace culvert {

// What this process may use.
struct Machine {
  std::vector<int> cpus{};            // the affinity mask
  std::optional<double> cpu_quota{};  // in CPUs
  size_t memory = 0;
  size_t descriptors = 0;

  static Machine inspect();
  size_t usable_cpus() const;  // those of the mask, as far as the quota allows
  // Lowers the figures to the limits of this process's cgroups, v1 and v2, and of their ancestors.
  void apply_cgroups(const std::filesystem::path& root);
};

struct WorkerPlan {
  std::vector<std::optional<int>> cpus{};  // one for each worker
  bool leaves_busy_cpus = false;           // as PinPolicy says
  std::string reason{};                    // for the log
};

WorkerPlan plan_workers(const Machine& machine, std::optional<size_t> workers, Pinning pinning);

}  // namespace culvert
