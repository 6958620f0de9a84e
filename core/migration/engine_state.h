#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/ip.h"
#include "core/base/time.h"
#include "core/migration/service_target.h"
#include "core/stats/counters.h"
#include "core/stats/recent_times.h"
#include "core/stats/route_stats.h"
#include "core/stats/tally.h"

// What one engine tells the next, besides its connections.
namespace culvert {

struct ServerState {
  bool checked = false;  // a health check has had its say
  bool healthy = false;
  TimePoint down_until{};  // after a failed connect
  std::string last_error{};
  uint32_t strikes = 0;
  TimePoint ejected_until{};
  std::optional<std::chrono::system_clock::time_point> last_error_at{};
  TimePoint returned_at{};  // from which `slow_start` counts
  uint32_t places = 0;      // within `max_connections`, that the old engine has filled or may fill
};

struct UpstreamState {
  std::map<std::string, ServerState> servers{};  // by address
  std::vector<std::string> drained{};            // addresses and HOST:PORT names
  std::string active{};                          // the address that `balance: failover` uses
};

// Needed before the first connection is served.
struct EngineState {
  uint64_t next_connection_id = 1;
  std::map<std::string, UpstreamState> upstreams{};
  std::map<std::string, std::vector<IpAddress>> hosts{};
  std::vector<std::string> socket_files{};                       // the Unix sockets that culvert made, and so removes
  std::map<std::string, std::vector<ServiceTarget>> services{};  // by srv:NAME
};

struct ServerTotals {
  uint64_t connects = 0;
  uint64_t connect_failures = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  std::vector<TimeCount> reply_times{};  // the recent ones
};

struct UpstreamTotals {
  UpstreamCounters counters{};
  std::map<std::string, ServerTotals> servers{};
};

// Sent last, when the old engine has stopped counting.
struct Totals {
  std::map<std::string, ListenerCounters> listeners{};
  std::map<std::string, UpstreamTotals> upstreams{};
  std::vector<Counted> counted{};
  std::map<std::string, std::vector<KeyedStepTotal>> steps{};  // by listener
};

}  // namespace culvert
