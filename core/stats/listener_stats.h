#pragma once

#include <memory>
#include <vector>

#include "core/base/log.h"
#include "core/stats/counters.h"
#include "core/stats/tap.h"

namespace culvert {

// Each worker's counters and taps for one listener. A worker's part is made on first use, and is for its thread alone.
class ListenerStats {
 public:
  struct PerWorker {
    ListenerCounters counters;
    std::vector<std::shared_ptr<Tap>> taps;
    log::Throttle keyless_warnings;
  };

  explicit ListenerStats(size_t workers) : parts_(workers) {}

  PerWorker& of(size_t worker) {
    if (!parts_[worker]) parts_[worker] = std::make_unique<PerWorker>();
    return *parts_[worker];
  }
  const PerWorker* if_used(size_t worker) const { return parts_[worker].get(); }

 private:
  std::vector<std::unique_ptr<PerWorker>> parts_;
};

}  // namespace culvert
