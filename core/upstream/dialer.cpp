#include "core/upstream/dialer.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr Duration kShortageRetry = 20ms;

}  // namespace

std::optional<CloseCause> Dialer::advance(Link& link) {
  Actor& actor = link.channel.actor();
  const UpstreamView& view = *upstream_.view(actor.context.worker);
  for (;;) {
    if (!link.is_opening()) {
      const Tier tier = view.tier(actor.now(), failed_);
      if (tier == Tier::undecided && wait(actor, view, kOff)) return std::nullopt;
      if (!dial_next(link, view, tier)) {
        return last_failure_.value_or(CloseCause{CloseReason::no_server, Party::culvert,
                                                 fmt::format("upstream {} has no server up", upstream_.name)});
      }
    }
    const Server* server = link.server();
    const std::string name = server->name;
    std::optional<Link::Failure> failure = link.advance_opening();
    if (!failure) return std::nullopt;
    if (failure->passes && wait(actor, view, kShortageRetry)) return std::nullopt;
    failed_.insert(std::ranges::lower_bound(failed_, server), server);
    last_failure_ = std::move(failure->ending);
    last_failure_->detail.insert(0, name + ": ");
  }
}

bool Dialer::dial_next(Link& link, const UpstreamView& view, Tier tier) {
  const TimePoint now = link.channel.actor().now();
  const auto accepts = [&](size_t index) {
    return view.servers.serves(index, tier, now) &&
           !std::ranges::binary_search(failed_, view.servers[index].server.get());
  };
  const auto load = [&](size_t index) { return view.servers[index].server->connections.load(); };
  RotationCursor turns(upstream_.rotation);
  const std::optional<size_t> member = view.pick(turns, origin_.key, accepts, load);
  if (member) link.dial(upstream_, *member, origin_.proxied, keepalive_);
  return member.has_value();
}

// Whether there is still time to wait. A change of servers wakes the actor too.
bool Dialer::wait(Actor& actor, const UpstreamView& view, Duration retry) {
  waiting_since_ = std::min(waiting_since_, actor.now());
  const Duration first_check = view.spec->health ? view.spec->health->timeout : Duration::zero();
  const TimePoint deadline = after(after(waiting_since_, first_check), view.spec->connect_timeout);
  if (actor.now() >= deadline) return false;
  actor.wake_at(std::min(deadline, after(actor.now(), retry)));
  return true;
}

}  // namespace culvert
