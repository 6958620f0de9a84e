#include "core/connection/outlet_set.h"

#include "core/connection/route_change.h"
#include "core/outlet/factory.h"

namespace culvert {
namespace {

bool copies_replies(const Outlet& outlet) {
  return outlet.config().spec.source == Direction::reply && outlet.config().spec.role == OutletSpec::Role::copy;
}

bool has_like_outlet(const Route& route, const OutletConfig& config) {
  return std::ranges::any_of(route.outlets, [&config](const OutletConfig& other) {
    return other.upstream == config.upstream && other.spec.role == config.spec.role &&
           other.spec.source == config.spec.source;
  });
}

bool can_become(const Outlet& outlet, const OutletConfig& next) {
  const OutletConfig& config = outlet.config();
  if (config.keeps_server() && config.cutter.has_value() != next.cutter.has_value()) return false;  // another class
  return next.upstream == config.upstream || !outlet.is_tied_to_server();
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

void OutletSet::expect_owed_replies(uint32_t number) {
  const Outlet* outlet = find(number);
  const size_t owed = outlet ? outlet->replies_owed().value_or(0) : 0;
  if (owed == 0) return;
  order_replies();
  sequencer()->expect_in_all(number, owed);
}

uint32_t OutletSet::first_unused_number() const {
  uint32_t number = kFirstRetired;
  if (!rest_) return number;
  for (const Earlier& one : rest_->earlier) number = std::max(number, one.number + 1);
  return sequencer() ? std::max(number, sequencer()->first_unused_source()) : number;
}

void OutletSet::follow(const RouteChange& change) {
  const auto renumber = [&change, unused = first_unused_number()](uint32_t number) {
    if (number >= change.outlets.size()) return number;
    return change.outlets[number] == RouteChange::kRetired ? unused + number : change.outlets[number];
  };
  std::vector<Earlier> earlier;
  const auto carry = [&](Outlet& outlet) {
    const OutletConfig& config = outlet.config();
    const uint32_t number = renumber(number_of(config));
    const OutletConfig* next = is_retired(number) ? nullptr : &change.next->outlets[number];
    if (next && can_become(outlet, *next)) {
      outlet.follow(*next);
    } else {
      earlier.push_back({config.route.lock(), &config, number});
    }
    return number;
  };

  Outlets others;
  if (const uint32_t number = first_ ? carry(*first_) : 0; is_retired(number))
    others.emplace(number, std::move(first_));
  if (!rest_ && earlier.empty()) return;
  for (auto& entry : rest().outlets) {
    const uint32_t number = carry(*entry.second);
    others.emplace(number, std::move(entry.second));
  }
  rest_->outlets = std::move(others);
  rest_->earlier = std::move(earlier);
  if (sequencer()) sequencer()->renumber(renumber);
}

bool OutletSet::wind_down(const Route& route) {
  rest_->awaits_retired = false;
  for (size_t index = rest_->earlier.size(); index-- > 0;) {
    const uint32_t number = rest_->earlier[index].number;
    if (!is_retired(number)) continue;
    Outlet& outlet = *find(number);
    // Some servers drop their replies at a FIN.
    if (!sequencer() || !sequencer()->awaits(number)) outlet.finish(true);
    // A pool delivers one-way messages without their client.
    if (!outlet.config().wire.one_way && !outlet.has_replied()) {
      const bool must_move = outlet.placement().home.has_value();
      rest_->awaits_retired |= must_move || (has_like_outlet(route, outlet.config()) && outlet.undelivered() > 0);
      continue;
    }
    outlet.close({}, false);
    rest_->outlets.erase(number);
    rest_->earlier.erase(rest_->earlier.begin() + static_cast<ptrdiff_t>(index));
  }
  if (!route.orders_replies && sequencer() && sequencer()->empty()) rest_->sequencer.reset();
  if (rest_->outlets.empty() && rest_->earlier.empty() && !sequencer()) rest_.reset();
  return rest_ && rest_->awaits_retired;
}

void OutletSet::save(ConnectionRecord& record) const {
  if (sequencer()) record.sequencer = sequencer()->save();
  each([&](Outlet& outlet) {
    OutletRecord& saved = record.outlets.emplace_back(OutletRecord{.index = outlet.config().index});
    if (const Earlier* earlier = find_earlier(outlet.config())) {
      saved.route = earlier->route;
      saved.number = earlier->number;
    }
    outlet.save(saved);
  });
}

void OutletSet::restore(OutletClient& client, const Route& route, ConnectionRecord& record) {
  if (route.orders_replies || !record.sequencer.order.empty()) order_replies();
  if (sequencer()) sequencer()->restore(record.sequencer);
  for (OutletRecord& saved : record.outlets) {
    if (!saved.route) {
      get(client, route.outlets[saved.index]).restore(saved);
      continue;
    }
    const OutletConfig& config = saved.route->outlets[saved.index];
    rest().earlier.push_back({saved.route, &config, saved.number});
    add(saved.number, make_outlet(client, config)).restore(saved);
  }
}

}  // namespace culvert
