#include "core/connection/idle_timer.h"

namespace culvert {

std::optional<CloseCause> IdleTimer::check(const Channel& client, const Relay& relay) {
  if (relay.route()->settings.idle_timeout == kOff) return sides_.check(client, relay);
  return has_expired(client, relay) ? std::optional(CloseCause{CloseReason::idle_timeout}) : std::nullopt;
}

bool IdleTimer::has_expired(const Channel& client, const Relay& relay) {
  Actor& actor = client.actor();
  const TimePoint now = actor.now();
  const Duration timeout = relay.route()->settings.idle_timeout;
  if (const TimePoint look = std::max(next_look_, after(actor.active, timeout / 8)); now < look) {
    actor.wake_at(look);
    return false;
  }
  const size_t undelivered = client.undelivered() + relay.outlets().undelivered();
  const bool is_held_back = relay.flow(Direction::request).is_held_back() ||
                            relay.flow(Direction::reply).is_held_back() || relay.outlets().await_server();
  if (std::exchange(undelivered_, undelivered) != undelivered || is_held_back) actor.active = now;
  const TimePoint deadline = after(actor.active, timeout);
  if (now >= deadline) return true;
  next_look_ = undelivered > 0 ? std::min(deadline, after(now, timeout / 8)) : deadline;
  actor.wake_at(next_look_);
  return false;
}

bool IdleTimer::cuts_stream(const Channel& client, const Relay& relay) {
  return client.undelivered() + relay.outlets().undelivered() > 0 || relay.flow(Direction::request).is_due() ||
         relay.flow(Direction::reply).is_due();
}

}  // namespace culvert
