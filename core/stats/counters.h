#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "core/base/direction.h"
#include "core/stats/close_reason.h"
#include "core/stats/histogram.h"
#include "core/stats/loss_reason.h"

// Totals since the service started. Each worker keeps its own, which are summed when read.
namespace culvert {

// Why a flow is not reading.
enum class Pause : uint8_t { none, connecting, backlog, in_flight, rate, memory };
inline constexpr auto kPauseNames =
    std::to_array<std::string_view>({"none", "connecting", "backlog", "in_flight", "rate", "memory"});

struct FlowCounters {
  uint64_t bytes = 0;     // as read
  uint64_t messages = 0;  // that left the stages
  uint64_t bad_frames = 0;
  uint64_t stray_bytes = 0;     // passed over between frames
  uint64_t dropped = 0;         // by stages
  uint64_t answered = 0;        // by stages, or with a gateway's error
  uint64_t unset = 0;           // messages that had no place for a field that a stage sets
  uint64_t keyless = 0;         // messages that lacked their upstream's key
  uint64_t mirror_dropped = 0;  // messages; without `decode`, mirrors that were cut off
  std::array<uint64_t, kPauseNames.size()> pauses{};
  Histogram sizes{};  // of frames as they leave, in bytes

  FlowCounters& operator+=(const FlowCounters& other);
};

struct ListenerCounters {
  uint64_t accepted = 0;
  std::array<FlowCounters, kDirectionNames.size()> flows{};
  std::array<uint64_t, kCloseReasonNames.size()> closed{};

  FlowCounters& flow(Direction direction) { return flows[static_cast<size_t>(direction)]; }
  ListenerCounters& operator+=(const ListenerCounters& other);
};

struct UpstreamCounters {
  Histogram connect_time{};                              // in microseconds
  Histogram reply_time{};                                // of multiplexed requests, in microseconds
  uint64_t unmatched_replies = 0;                        // late, or never asked for
  std::array<uint64_t, kLossReasonNames.size()> lost{};  // messages
  uint64_t retried = 0;  // messages that were sent once more, and so may have arrived twice
  std::chrono::system_clock::time_point last_lost_at{};

  void add_lost(LossReason reason, uint64_t messages, std::chrono::system_clock::time_point time);
  UpstreamCounters& operator+=(const UpstreamCounters& other);
};

}  // namespace culvert
