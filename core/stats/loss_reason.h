#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace culvert {

// Why culvert cannot vouch for a message. docs/delivery.md explains each.
enum class LossReason : uint8_t {
  server_reset,   // its connection was reset, and it may have been unread
  dead_peer,      // the same, with a server that stopped answering TCP
  link_closed,    // we ended its connection: on_down: close, drain --close, a reply that was bad or overdue
  queue_timeout,  // no server took it in time
  client_closed,  // its client was closed before a server took it
  mirror,
  memory_limit,
  shutdown,
  disk_queue,  // the file was damaged, or could not take it at a stop
};

inline constexpr auto kLossReasonNames =
    std::to_array<std::string_view>({"server_reset", "dead_peer", "link_closed", "queue_timeout", "client_closed",
                                     "mirror", "memory_limit", "shutdown", "disk_queue"});
static_assert(kLossReasonNames.size() == static_cast<size_t>(LossReason::disk_queue) + 1);

constexpr std::string_view name_of(LossReason reason) { return kLossReasonNames[static_cast<size_t>(reason)]; }

}  // namespace culvert
