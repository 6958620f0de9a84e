#pragma once

#include "core/stream/worker_context.h"
#include "core/upstream/upstream.h"

// Finds the servers that accept connections, and may pass their checks, but take no traffic. Such a server is ejected:
// it is down for 3 s, and for twice as long after each further strike, up to 30 s.
namespace culvert {

enum class Strike : uint8_t {
  early_close,          // it closed a new connection without taking its traffic
  silence,              // it replied to nothing for a whole timeout
  refused_certificate,  // this one ejects it at once
};

inline constexpr const char* kClosedEarly = "it closed a new connection without taking its traffic";

void add_strike(WorkerContext& context, const UpstreamView& view, Server& server, Strike strike,
                const std::string& detail);

// The server has taken traffic.
inline void clear_strikes(Server& server) {
  if (server.strikes.load(std::memory_order_relaxed) == 0) return;
  server.strikes = 0;
  server.closes_early = false;
}

}  // namespace culvert
