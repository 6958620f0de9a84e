#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/time.h"
#include "core/stats/counters.h"
#include "core/stats/route_stats.h"
#include "core/stats/server_stats.h"
#include "core/stats/tally.h"
#include "core/tls/tls_context.h"

// The state of the runtime at one moment, for `status` and the metrics.
namespace culvert {

struct WorkerReport {
  std::optional<int> cpu{};
  size_t connections = 0;
  Duration cpu_time{};
};

struct ListenerReport {
  std::string name{};
  std::string listen{};
  size_t connections = 0;
  ListenerCounters counters{};
  size_t stale = 0;  // of its connections, those that keep the steps of an earlier configuration
  std::vector<RouteReport> routes{};
};

struct ServerReport {
  std::string address{};
  std::string host{};        // the name that resolved to it, if any
  std::string_view state{};  // up, down or draining
  uint32_t weight = 1;
  bool backup = false;
  size_t connections = 0;
  uint64_t connects = 0;
  uint64_t connect_failures = 0;
  std::string last_error{};
  std::string name{};  // unique in its upstream; the address, if it was given none
  std::optional<uint32_t> max_connections{};
  std::optional<bool> active{};  // with `balance: failover`, whether it is the one in use
  std::chrono::system_clock::time_point last_error_at{};
  ServerTraffic traffic{};
};

struct UpstreamReport {
  std::string name{};
  std::vector<ServerReport> servers{};
  std::string dns_error{};
  UpstreamCounters counters{};
  uint64_t queued = 0;         // messages in its disk queue
  size_t waiting_clients = 0;  // for a server that is at `max_connections`, or down under `on_down: wait`
  uint64_t waiting = 0;        // messages in memory that no server has yet
};

struct Report {
  std::vector<WorkerReport> workers{};
  std::vector<ListenerReport> listeners{};
  std::vector<UpstreamReport> upstreams{};
  std::vector<CertificateInfo> certificates{};
  size_t buffered_bytes = 0;
  size_t memory_limit = 0;
  std::vector<Counted> counted{};
  size_t stale = 0;  // of all listeners, and of those that are gone
};

}  // namespace culvert
