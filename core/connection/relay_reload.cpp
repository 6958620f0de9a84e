// How a Relay follows a reload or an upgrade. A message goes through the steps of one route only, so a direction whose
// steps change first finishes the message that it holds, and takes no other until the switch.

#include "core/connection/relay.h"
#include "core/connection/route_change.h"

namespace culvert {
namespace {

// A request may never be answered.
constexpr Duration kLongestWaitToRestore = 3s;
constexpr Duration kSettleCheck = 10ms;

}  // namespace

Relay::~Relay() { set_stale(false); }

const RouteChange* Relay::change() const { return route_->succession(owner().context.worker).change.get(); }

void Relay::set_stale(bool is_stale) {
  if (is_stale == is_stale_) return;
  is_stale_ = is_stale;
  is_stale ? ++route_->listener->stale : --route_->listener->stale;
}

std::string_view Relay::why_stale() const {
  if (!is_stale_) return {};
  return change()->obstacle.empty() ? change()->obstacle_for(outlets_) : change()->obstacle;
}

void Relay::note_change() {
  const RouteChange* const next = change();
  if (!next) return;
  may_follow_ = next->obstacle.empty();
  set_stale(!may_follow_ || !next->obstacle_for(outlets_).empty());
  requests_wait_ = !is_stale_ && (next->stages[Direction::request] || next->needs_settled_outlets);
  replies_wait_ = !is_stale_ && next->stages[Direction::reply];
}

bool Relay::take_reload() {
  const bool was_following = may_follow_;
  note_change();
  if (may_follow_ && !is_stale_ && change()->is_trivial) switch_route(*change());
  return may_follow_ || was_following;
}

bool Relay::follow() {
  note_change();
  if (is_stale_) return false;
  const RouteChange& next = *change();
  if (awaits_replies(next)) {
    replies_wait_ = false;
    owner().wake_at(owner().now() + kSettleCheck);
    return false;
  }
  if (is_finishing_old_steps()) return false;
  switch_route(next);
  return true;
}

bool Relay::is_finishing_old_steps() const {
  return std::ranges::any_of(kDirections,
                             [this](Direction way) { return awaits_new_steps(way) && flows_[way].holds_message(); });
}

bool Relay::awaits_replies(const RouteChange& change) const {
  bool is_unsettled = false;
  if (change.needs_settled_outlets) {
    outlets_.each([&](const Outlet& outlet) {
      const bool matters = outlet.config().is_ordered && !outlets_.has_retired(outlet);
      is_unsettled = is_unsettled || (matters && !outlet.replies_owed());
    });
  }
  if (is_unsettled || !change.ends_restoring) return is_unsettled;
  // RestoreSpec makes the stage that notes the requests the first.
  const PipelineState* requests = flows_[Direction::request].pipeline_state();
  if (!requests || requests->stages.empty() || requests->stages.front().save().empty()) return false;
  TimePoint& since = route_->succession(owner().context.worker).waits_since;
  since = std::min(since, owner().now());
  return owner().now() < since + kLongestWaitToRestore;
}

void Relay::switch_route(const RouteChange& change) {
  // It owns `change`, and the configurations of the outlets.
  const std::shared_ptr<const Route> old = std::exchange(route_, change.next);
  may_follow_ = requests_wait_ = replies_wait_ = false;
  if (change.uncounted) outlets_.expect_owed_replies(*change.uncounted);
  outlets_.follow(change);
  if (change.is_trivial) return;

  if (route_->orders_replies) outlets_.order_replies();
  if (route_->settings.keepalive != old->settings.keepalive) client_.channel.keep_alive(route_->settings.keepalive);
  client_.admission.reserve(route_->descriptors);
  review();
  for (const Direction direction : kDirections) {
    if (change.stages[direction]) flows_[direction].follow(*change.stages[direction], route_->pipelines[direction]);
  }
  for (const Direction direction : kDirections) {
    if (!change.stages[direction] || change.stages[direction]->added().empty()) continue;
    notify(direction, {.kind = StreamEvent::Kind::open, .only_for = change.stages[direction]->added()});
  }
  open_first_outlets();
}

}  // namespace culvert
