#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "core/base/bytes.h"
#include "core/net/leases.h"
#include "core/stats/connection_info.h"

namespace culvert {

struct MigrationBatch;

// Memory that `memory_limit` could free. The greatest goes first.
struct Holding {
  enum class Harm : uint8_t { to_a_small_client, to_many_clients, to_a_large_client, none };

  // Of one client. To close one that holds little would free little.
  static Holding of_client(size_t bytes) {
    return {bytes >= 64 * kKiB ? Harm::to_a_large_client : Harm::to_a_small_client, bytes};
  }

  auto operator<=>(const Holding&) const = default;

  Harm harm = Harm::none;
  size_t bytes = 0;
};

// What all workers share, and what they ask of whoever runs them. Called on any worker's thread.
class Coordinator {
 public:
  explicit Coordinator(size_t workers, int lease_file = -1) : worker_count(workers), leases(lease_file) {}
  virtual ~Coordinator() = default;

  virtual void servers_changed() = 0;  // have every worker review() soon
  virtual void memory_exceeded() = 0;  // shed the largest holders soon
  virtual void relocate(size_t worker, MigrationBatch batch) = 0;
  virtual void post(size_t worker, std::function<void()> task) = 0;

  // Follows each change that may make a server count as down.
  void note_server_down() {
    if (awaits_server_down && awaits_server_down.exchange(false)) server_down();
  }

  // Given the holdings on each worker, says how many of its greatest each worker must shed.
  std::vector<size_t> pick_victims(const std::vector<std::vector<Holding>>& holdings) const;

  const size_t worker_count;
  const Leases leases;
  std::atomic<int64_t> buffered = 0;
  std::atomic<int64_t> memory_limit = INT64_MAX;
  std::atomic<uint64_t> lost_messages = 0;    // of all upstreams
  std::atomic<uint64_t> abandoned_bytes = 0;  // that a shutdown has left unread or undelivered
  std::atomic<void (*)(const ConnectionInfo&)> access_log = nullptr;
  std::atomic<bool> awaits_server_down = false;  // the next worker to find one down calls `server_down`
  std::function<void()> server_down;
};

}  // namespace culvert
