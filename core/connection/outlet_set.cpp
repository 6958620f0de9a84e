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

Outlet* OutletSet::find(uint32_t number) const {
  if (first_ && number_of(first_->config()) == number) return first_.get();
  if (!rest_) return nullptr;
  const auto found = rest_->outlets.find(number);
  return found == rest_->outlets.end() ? nullptr : found->second.get();
}

Outlet& OutletSet::get_other(OutletClient& client, const OutletConfig& config) {
  Outlet* const found = find(config.index);
  return found ? *found : add(config.index, make_outlet(client, config));
}

Outlet& OutletSet::add(uint32_t number, std::unique_ptr<Outlet> outlet) {
  if (first_ && outlet->channel()) {
    const uint32_t its_number = number_of(first_->config());
    rest().outlets.emplace(its_number, std::move(first_));
  }
  if (!first_ && !is_retired(number)) return *(first_ = std::move(outlet));
  return *rest().outlets.emplace(number, std::move(outlet)).first->second;
}

void OutletSet::finish(Direction ended, bool close_notify) const {
  each([&](Outlet& outlet) {
    if (copies_replies(outlet) == (ended == Direction::reply)) outlet.finish(close_notify);
  });
}

Pause OutletSet::blocked() const {
  Pause reason = sequencer() && sequencer()->is_full() ? Pause::in_flight : Pause::none;
  if (rest_ && rest_->awaits_retired) reason = Pause::backlog;
  each([&](const Outlet& outlet) {
    if (reason == Pause::none && !has_retired(outlet)) reason = outlet.blocked();
  });
  return reason;
}

Pause OutletSet::reply_copies_blocked() const {
  Pause reason = Pause::none;
  each([&](const Outlet& outlet) {
    if (reason == Pause::none && copies_replies(outlet) && !has_retired(outlet)) reason = outlet.blocked();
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
  // A retired outlet may have another home than the rest, and finishes there first.
  std::optional<Placement> oldest;
  each([&](const Outlet& outlet) {
    Placement one = outlet.placement();
    if (outlet.config().traits.shares_links && has_retired(outlet)) {
      if (one.is_attached) one.mobility = std::max(one.mobility, Mobility::soon);
      if (!oldest) oldest = one;
    }
    all = {std::max(all.mobility, one.mobility), all.is_attached || one.is_attached, all.home ? all.home : one.home};
  });
  if (oldest) all.home = oldest->home;
  return all;
}

}  // namespace culvert
