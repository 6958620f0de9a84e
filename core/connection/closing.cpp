#include "core/connection/closing.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr Duration kLastReplies = 1s;
constexpr Duration kLastHeldReplies = 30s;  // a server may go on talking after our FIN

// A server of `spread` that replies after we have closed is reset, with whatever it has not yet read. So it gets a FIN
// first. Returns whether each has answered that with its own.
bool finish_own_links(const OutletSet& outlets) {
  bool all = true;
  outlets.each([&all](Outlet& outlet) {
    if (!outlet.config().traits.merges || outlet.config().traits.shares_links) return;
    outlet.finish(true);
    all = all && outlet.has_replied();
  });
  return all;
}

// The same holds for the server of a `copy`.
bool has_open_copy(const OutletSet& outlets) {
  bool any = false;
  outlets.each([&any](const Outlet& outlet) {
    any = any || (outlet.config().spec.role == OutletSpec::Role::copy && !outlet.has_replied());
  });
  return any;
}

}  // namespace

bool Closing::escalate(bool reset, Duration stall_timeout, TimePoint now) {
  reset_ |= reset;
  if (stall_timeout >= stall_timeout_) return false;
  stall_timeout_ = stall_timeout;
  deadline_ = std::min(deadline_, now + stall_timeout);
  return true;
}

// An end that is nobody's fault does not count the time for which the client or a step keeps replies waiting.
bool Closing::awaits_replies(const Channel& client, const Relay& relay) const {
  if (cause_.reason != CloseReason::close_step && cause_.reason != CloseReason::closed) return false;
  if (cause_.reason == CloseReason::close_step && relay.is_owed_replies()) return true;
  const bool are_held = relay.flow(Direction::reply).is_due() || client.backlog() > 0;
  return are_held && client.actor().now() < began_ + kLastHeldReplies;
}

// A close discards what the kernel has not delivered, and the kernel sends no event for that, so this looks again after
// a wait that grows.
bool Closing::advance(Channel& client, Relay& relay) {
  if (is_immediate()) return true;
  const TimePoint now = client.actor().now();
  const bool requests_are_over = relay.flow(Direction::request).over();
  // A shutdown has its own time limit. What it leaves unread is counted, and the sender should find it refused.
  const bool is_shutdown = cause_.reason == CloseReason::shutdown;
  if (requests_are_over && !is_shutdown && !client.failed()) client.discard();

  const bool awaits_fin = requests_are_over && client.failed() && !finish_own_links(relay.outlets());
  const size_t for_server = relay.outlets().undelivered();
  const size_t for_client = client.undelivered();
  const bool has_delivered_requests = requests_are_over && for_server == 0;
  if (has_delivered_requests && !reset_ && !is_shutdown)
    replies_until_ = awaits_replies(client, relay) ? kNever : std::min(replies_until_, now + kLastReplies);
  if (now >= replies_until_) relay.stop(Direction::reply);
  const bool awaits_copy = !reset_ && !is_shutdown && now < replies_until_ && has_open_copy(relay.outlets());
  if (has_delivered_requests && relay.flow(Direction::reply).over() && for_client == 0 && !awaits_fin && !awaits_copy)
    return true;

  const Traffic& traffic = relay.traffic(has_delivered_requests ? Direction::reply : Direction::request);
  const std::array<uint64_t, 2> progress{has_delivered_requests ? for_client : for_server,
                                         traffic.bytes + traffic.messages};
  if (std::exchange(progress_, progress) != progress) deadline_ = after(now, stall_timeout_);
  if (now >= deadline_) {
    reset_ = true;
    return true;
  }
  client.actor().wake_at(now + std::clamp<Duration>((now - began_) / 4, 1ms, 100ms));
  return false;
}

}  // namespace culvert
