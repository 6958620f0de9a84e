#pragma once

#include <atomic>
#include <vector>

#include "core/net/leases.h"
#include "core/stats/connection_info.h"

namespace culvert {

struct MigrationBatch;

// What all workers share, and what they ask of whoever runs them. Called on any worker's thread.
class Coordinator {
 public:
  explicit Coordinator(size_t workers, int lease_file = -1) : worker_count(workers), leases(lease_file) {}
  virtual ~Coordinator() = default;

  virtual void servers_changed() = 0;  // have every worker review() soon
  virtual void memory_exceeded() = 0;  // shed the largest holders soon
  virtual void relocate(size_t worker, MigrationBatch batch) = 0;

  // Given the bytes of each holder on each worker, says how many of its largest each worker must shed.
  std::vector<size_t> pick_victims(const std::vector<std::vector<size_t>>& holdings) const;

  const size_t worker_count;
  const Leases leases;
  std::atomic<int64_t> buffered = 0;
  std::atomic<int64_t> memory_limit = INT64_MAX;
  std::atomic<void (*)(const ConnectionInfo&)> access_log = nullptr;
};

}  // namespace culvert
