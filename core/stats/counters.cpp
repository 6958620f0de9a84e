#include "core/stats/counters.h"

#include <algorithm>

namespace culvert {
namespace {

template <class Array>
void add_each(Array& sum, const Array& more) {
  for (size_t index = 0; index < sum.size(); ++index) sum[index] += more[index];
}

}  // namespace

FlowCounters& FlowCounters::operator+=(const FlowCounters& other) {
  bytes += other.bytes;
  messages += other.messages;
  bad_frames += other.bad_frames;
  dropped += other.dropped;
  answered += other.answered;
  unset += other.unset;
  keyless += other.keyless;
  stray_bytes += other.stray_bytes;
  mirror_dropped += other.mirror_dropped;
  add_each(pauses, other.pauses);
  sizes += other.sizes;
  return *this;
}

ListenerCounters& ListenerCounters::operator+=(const ListenerCounters& other) {
  accepted += other.accepted;
  add_each(flows, other.flows);
  add_each(closed, other.closed);
  return *this;
}

void UpstreamCounters::add_lost(LossReason reason, uint64_t messages, std::chrono::system_clock::time_point time) {
  if (messages == 0) return;
  lost[static_cast<size_t>(reason)] += messages;
  last_lost_at = std::max(last_lost_at, time);
}

UpstreamCounters& UpstreamCounters::operator+=(const UpstreamCounters& other) {
  connect_time += other.connect_time;
  reply_time += other.reply_time;
  unmatched_replies += other.unmatched_replies;
  add_each(lost, other.lost);
  retried += other.retried;
  last_lost_at = std::max(last_lost_at, other.last_lost_at);
  return *this;
}

}  // namespace culvert
