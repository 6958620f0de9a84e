#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace culvert {

enum class Party : uint8_t { client, server, culvert };

// Why a connection ended. docs/troubleshooting.md explains each.
enum class CloseReason : uint8_t {
  closed,     // both directions ended in order
  reset,      // a peer reset it, or its socket failed
  truncated,  // a TLS peer sent FIN with no close_notify
  dead_peer,  // keep-alive or retransmission gave up
  idle_timeout,
  frame_timeout,
  handshake_timeout,
  queue_timeout,
  reply_timeout,
  bad_frame,
  bad_proxy_header,
  bad_client_hello,
  tls_error,
  denied,        // by allow, deny or proxy_protocol.trusted
  client_limit,  // max_connections_per_client
  no_route,
  no_server,  // every server is down or draining, or there is none
  connect_failed,
  local_error,         // no descriptor, port or memory on this machine
  shared_link_failed,  // a multiplexed connection ended with this client's requests on it
  slow_client,         // too many multiplexed replies unread
  memory_limit,
  server_down,  // on_down: close
  drained,      // drain --close
  admin,        // connections --close
  close_step,   // a `close` in the pipeline, or a script's
  script_error,
  shutdown,
};

inline constexpr auto kCloseReasonNames = std::to_array<std::string_view>({
    "closed",        "reset",          "truncated",         "dead_peer",
    "idle_timeout",  "frame_timeout",  "handshake_timeout", "queue_timeout",
    "reply_timeout", "bad_frame",      "bad_proxy_header",  "bad_client_hello",
    "tls_error",     "denied",         "client_limit",      "no_route",
    "no_server",     "connect_failed", "local_error",       "shared_link_failed",
    "slow_client",   "memory_limit",   "server_down",       "drained",
    "admin",         "close_step",     "script_error",      "shutdown",
});
static_assert(kCloseReasonNames.size() == static_cast<size_t>(CloseReason::shutdown) + 1);

inline constexpr auto kPartyNames = std::to_array<std::string_view>({"client", "server", "culvert"});

constexpr std::string_view name_of(CloseReason reason) { return kCloseReasonNames[static_cast<size_t>(reason)]; }
constexpr std::string_view name_of(Party party) { return kPartyNames[static_cast<size_t>(party)]; }

}  // namespace culvert
