#include "core/connection/read_timer.h"

#include <fmt/core.h>

#include <algorithm>

namespace culvert {
namespace {

// The connection is run when such a pause ends.
bool is_flow_paused(Direction direction, const Channel& client, const Relay& relay) {
  const Flow& flow = relay.flow(direction);
  if (flow.is_paused() || flow.is_due()) return true;
  return direction == Direction::reply && (client.backlog() > 0 || relay.outlets().blocked() == Pause::connecting);
}

// These come and go with each message, and may end with no run, so they count only when the time would be up.
bool is_sink_blocked(Direction direction, const OutletSet& outlets) {
  if (direction == Direction::reply) return outlets.reply_copies_blocked() != Pause::none;
  return outlets.blocked() != Pause::none || outlets.await_server();
}

}  // namespace

std::optional<CloseCause> ReadTimer::check(const Channel& client, const Relay& relay) {
  Actor& actor = client.actor();
  const TimePoint now = actor.now();
  const Route& route = *relay.route();
  for (const Direction direction : kDirections) {
    const Duration timeout = route.settings.read_timeouts[direction];
    if (timeout == kOff) continue;
    if (direction == Direction::reply && std::ranges::none_of(route.spec.outlets, &OutletSpec::answers)) continue;

    Side& side = sides_[direction];
    const uint64_t bytes = relay.traffic(direction).bytes;
    const bool has_spoken =
        std::exchange(side.bytes, bytes) != bytes && (direction == Direction::request || relay.outlets().channel());
    const bool was_paused = std::exchange(side.is_paused, is_flow_paused(direction, client, relay));
    if (!side.heard || has_spoken || was_paused || side.is_paused) side.heard = now;
    // A side that has ended has nothing more to say, and may be waiting for the other.
    if (relay.flow(direction).over()) side.heard = std::max(*side.heard, actor.active);
    if (now >= after(*side.heard, timeout) && is_sink_blocked(direction, relay.outlets())) {
      side = {now, bytes, true};
    }

    const TimePoint deadline = after(*side.heard, timeout);
    if (now >= deadline) {
      return CloseCause{CloseReason::idle_timeout, Party::culvert,
                        fmt::format("nothing was read from the {} for {:g}s",
                                    direction == Direction::request ? "client" : "server", to_seconds(timeout))};
    }
    actor.wake_at(deadline);
  }
  return std::nullopt;
}

void ReadTimer::save(ConnectionRecord& record, TimePoint now) const {
  const auto heard = [now](const Side& side) { return side.is_paused ? now : side.heard; };
  record.requests.heard = heard(sides_[Direction::request]);
  record.replies.heard = heard(sides_[Direction::reply]);
}

void ReadTimer::restore(const ConnectionRecord& record) {
  sides_ = {{Side{record.requests.heard, record.request_traffic.bytes},
             Side{record.replies.heard, record.reply_traffic.bytes}}};
}

}  // namespace culvert
