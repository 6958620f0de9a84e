#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/runtime/worker_group.h"
#include "core/stats/report.h"

namespace culvert {

// The figures that each worker published last. A worker publishes only when asked, so counting takes no lock and an
// idle worker never wakes for it. It is for the control thread, and must outlive the workers' threads.
class WorkerSnapshots {
 public:
  struct Subjects {
    std::vector<std::shared_ptr<Listener>> listeners;
    std::vector<std::shared_ptr<Upstream>> upstreams;
  };

  explicit WorkerSnapshots(WorkerGroup& workers) : workers_(workers), latest_(workers.worker_count) {}

  // Asks the workers to publish their shares of these counters, and returns. One that is stalled is left alone.
  void request(Subjects subjects);
  // Lists the workers in `report`, and adds their latest figures to its listeners and upstreams.
  void add_to(Report& report) const;

 private:
  struct Snapshot {
    size_t connections = 0;
    Duration cpu_time{};
    std::map<std::string, ListenerCounters> listeners{};
    std::map<std::string, UpstreamCounters> upstreams{};
  };
  struct Slot {
    mutable std::mutex mutex;
    std::shared_ptr<const Snapshot> snapshot = std::make_shared<Snapshot>();
  };

  WorkerGroup& workers_;
  std::vector<Slot> latest_;
};

}  // namespace culvert
