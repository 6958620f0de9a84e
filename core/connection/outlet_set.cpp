#include "core/connection/outlet_set.h"

#include "core/outlet/factory.h"

namespace culvert {
namespace {

bool copies_replies(const Outlet& outlet) {
  return outlet.config().spec.source == Direction::reply && outlet.config().spec.role == OutletSpec::Role::copy;
}

}  // namespace

OutletSet::Rest& OutletSet::rest() {
  if (!rest_) rest_ = std::make_unique<Rest>();
  return *rest_;
}

Outlet& OutletSet::get_other(OutletClient& client, const OutletConfig& config) {
  if (!first_) return *(first_ = make_outlet(client, config));
  auto& outlets = rest().outlets;
  if (const auto found = outlets.find(config.index); found != outlets.end()) return *found->second;
  return *outlets.emplace(config.index, make_outlet(client, config)).first->second;
}

void OutletSet::finish(Direction ended, bool close_notify) const {
  each([&](Outlet& outlet) {
    if (copies_replies(outlet) == (ended == Direction::reply)) outlet.finish(close_notify);
  });
}

Pause OutletSet::blocked() const {
  Pause reason = sequencer() && sequencer()->is_full() ? Pause::in_flight : Pause::none;
  each([&reason](const Outlet& outlet) {
    if (reason == Pause::none) reason = outlet.blocked();
  });
  return reason;
}

Pause OutletSet::reply_copies_blocked() const {
  Pause reason = Pause::none;
  each([&reason](const Outlet& outlet) {
    if (reason == Pause::none && copies_replies(outlet)) reason = outlet.blocked();
  });
  return reason;
}

bool OutletSet::await_server() const {
  bool any = false;
  each([&any](const Outlet& outlet) { any = any || (outlet.config().traits.answers && outlet.awaits_server()); });
  return any;
}

bool OutletSet::have_replied() const {
  bool all = true;
  each([&all](const Outlet& outlet) { all = all && (!outlet.config().traits.answers || outlet.has_replied()); });
  return all;
}

bool OutletSet::have_delivered() const {
  bool all = true;
  each([&all](Outlet& outlet) {
    const Channel* channel = outlet.channel();
    all = all && (channel ? channel->backlog() == 0 && !channel->failed() : outlet.has_replied());
  });
  return all;
}

size_t OutletSet::undelivered() const {
  size_t bytes = 0;
  each([&bytes](const Outlet& outlet) { bytes += outlet.undelivered(); });
  return bytes;
}

size_t OutletSet::held() const {
  size_t bytes = sequencer() ? sequencer()->held() : 0;
  each([&bytes](const Outlet& outlet) { bytes += outlet.held(); });
  return bytes;
}

Placement OutletSet::placement() const {
  Placement all;
  each([&all](const Outlet& outlet) {
    const Placement one = outlet.placement();
    all = {std::max(all.mobility, one.mobility), all.is_attached || one.is_attached, all.home ? all.home : one.home};
  });
  return all;
}

}  // namespace culvert
