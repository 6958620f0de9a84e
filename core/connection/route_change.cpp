#include "core/connection/route_change.h"

#include <algorithm>
#include <set>

#include "core/connection/outlet_set.h"

namespace culvert {
namespace {

using OutletRole = OutletSpec::Role;

constexpr std::string_view kFramingChanged = "a framing has changed";
constexpr std::string_view kModeChanged = "a mode has changed";
constexpr std::string_view kCuttingChanged = "whether replies are cut has changed";
constexpr std::string_view kSessionIsBound = "its login or own connection cannot follow the new forward steps";

// Finding the route.

std::set<std::string_view> forwarded_to(const Route& route) {
  std::set<std::string_view> upstreams;
  for (const OutletSpec& outlet : route.spec.outlets) {
    if (outlet.role == OutletRole::forward) upstreams.insert(outlet.upstream);
  }
  return upstreams;
}

template <class Suits>
std::shared_ptr<const Route> only_route(const Frontend& frontend, const Suits& suits) {
  std::shared_ptr<const Route> found;
  for (const auto& entry : frontend.routes_by_key) {
    if (suits(*entry.second) && std::exchange(found, entry.second)) return nullptr;
  }
  return found;
}

// An engine that hands over no conditions leaves only the steps to go by.
std::shared_ptr<const Route> guess_successor(const Route& old, const Frontend& frontend) {
  if (frontend.routes.empty()) return frontend.fallback;
  if (auto same = only_route(frontend, [&](const Route& one) { return one.spec.source == old.spec.source; }))
    return same;
  return only_route(frontend,
                    [upstreams = forwarded_to(old)](const Route& one) { return forwarded_to(one) == upstreams; });
}

std::shared_ptr<const Route> successor_of(const Route& old, const Frontend& frontend) {
  if (old.key.empty()) return guess_successor(old, frontend);
  const auto found = frontend.routes_by_key.find(old.key);
  return found == frontend.routes_by_key.end() ? nullptr : found->second;
}

// Pairing the outlets.

size_t count_forwards(const RouteSpec& route) {
  return std::ranges::count(route.outlets, OutletRole::forward, &OutletSpec::role);
}

// For each outlet, the `when` of the first step that forwards to it.
std::vector<const ConditionSpec*> forward_conditions(const RouteSpec& route) {
  static const ConditionSpec kAlways;
  std::vector<const ConditionSpec*> conditions(route.outlets.size(), &kAlways);
  for (auto step = route.requests.stages.rbegin(); step != route.requests.stages.rend(); ++step) {
    const auto* forward = std::get_if<ForwardSpec>(&step->stage);
    if (forward && (forward->outlet > 0 || route.requests.last_step == 0)) conditions[forward->outlet] = &step->when;
  }
  return conditions;
}

// By their upstreams, and then as steps whose `to` has changed.
std::vector<uint32_t> pair_outlets(const RouteSpec& old, const RouteSpec& next) {
  Pairing pairing(old.outlets.size(), next.outlets.size());
  const auto pair_by_upstream = [&](const auto& also) {
    pairing.pair_where([&](size_t from, size_t to) {
      const OutletSpec& before = old.outlets[from];
      const OutletSpec& after = next.outlets[to];
      return before.upstream == after.upstream && before.role == after.role && before.source == after.source &&
             also(before, after);
    });
  };
  pair_by_upstream(std::equal_to());
  pair_by_upstream([](const OutletSpec& before, const OutletSpec& after) { return before.mode == after.mode; });
  pair_by_upstream([](const OutletSpec& before, const OutletSpec&) { return before.role != OutletRole::mirror; });
  pairing.pair_where([&, before = forward_conditions(old), after = forward_conditions(next)](size_t from, size_t to) {
    return old.outlets[from].role == OutletRole::forward && next.outlets[to].role == OutletRole::forward &&
           *before[from] == *after[to];
  });
  pairing.pair_where([&, same = ByDirection<bool>{{old.requests == next.requests, old.replies == next.replies}}](
                         size_t from, size_t to) {
    const OutletSpec& before = old.outlets[from];
    const OutletSpec& after = next.outlets[to];
    return from == to && same[before.source] && before.source == after.source && before.role == after.role &&
           before.mode == after.mode;
  });
  if (count_forwards(old) == 1 && count_forwards(next) == 1) {
    pairing.pair_where([&](size_t from, size_t to) {
      return old.outlets[from].role == OutletRole::forward && next.outlets[to].role == OutletRole::forward;
    });
  }
  return pairing.partners();
}

// The client's own flow reads its replies, as they come.
bool is_uncut(const OutletConfig& outlet) { return outlet.keeps_server() && !outlet.cutter; }

bool cut_alike(const OutletConfig& old, const OutletConfig& next) {
  return old.cutter && next.cutter ? old.cutter->spec() == next.cutter->spec() : !old.cutter && !next.cutter;
}

// Whether an outlet that is open for the one can go on as the other.
bool can_go_on(const OutletConfig& old, const OutletConfig& next) {
  if (old.keeps_server()) return true;
  const auto kind = [](const OutletSpec& spec) {
    return std::tuple(spec.mode, spec.match, spec.has_own_links, spec.has_sessions, spec.is_gateway,
                      spec.answers_in_turn, spec.keeps_ids, spec.replies_as_encoded);
  };
  // A session takes its login along, as it does when its upstream's servers change.
  return (old.upstream == next.upstream || old.spec.has_sessions) && kind(old.spec) == kind(next.spec) &&
         old.wire == next.wire && cut_alike(old, next);
}

// What stands in the way.

// A `spread` that has become one-way, as that of syslog does in an upgrade from 0.1.0, has no use for the cutting.
bool discards_spread_replies(const Route& old, const Route& next) {
  const auto is_spread = [](const OutletSpec& one) {
    return one.role != OutletRole::forward || one.mode == Mode::spread;
  };
  return next.is_one_way && count_forwards(next.spec) > 0 && std::ranges::all_of(old.spec.outlets, is_spread);
}

std::string_view obstacle_in_framings(const Route& old, const Route& next) {
  const auto are_alike = [&](Direction direction) {
    const PipelineSpec& before = old.spec.pipeline(direction);
    const PipelineSpec& after = next.spec.pipeline(direction);
    return before.decode == after.decode && before.output() == after.output();
  };
  if (!are_alike(Direction::request)) return kFramingChanged;
  if (are_alike(Direction::reply) || discards_spread_replies(old, next)) return {};
  return old.spec.replies.decode && next.spec.replies.decode ? kFramingChanged : kCuttingChanged;
}

bool frame_alike(const Route& old, uint32_t from, const Route& next, uint32_t to) {
  return old.spec.requests_of(old.spec.outlets[from]) == next.spec.requests_of(next.spec.outlets[to]);
}

std::string_view find_obstacle(const Route& old, const Route& next, const std::vector<uint32_t>& partners) {
  for (const OutletConfig& from : old.outlets) {
    const uint32_t to = partners[from.index];
    if (to != Pairing::kNone && from.spec.mode != next.outlets[to].spec.mode) return kModeChanged;
  }
  if (const std::string_view obstacle = obstacle_in_framings(old, next); !obstacle.empty()) return obstacle;
  for (const OutletConfig& from : old.outlets) {
    const uint32_t to = partners[from.index];
    if (from.spec.role != OutletRole::forward) continue;
    // Only a shared link counts the replies that are owed.
    const bool is_uncountable = from.is_ordered && !from.traits.shares_links && !old.orders_replies;
    if (is_uncountable && next.orders_replies) return kCuttingChanged;
    if (to != Pairing::kNone && !frame_alike(old, from.index, next, to)) return kFramingChanged;
  }
  return {};
}

// Whether a client's own connection to a server can go on reading its replies in the way that it has so far.
bool suits_replies(const OutletConfig& open, const Route& route, const OutletConfig& next) {
  if (cut_alike(open, next)) return true;
  if (open.spec.match != next.spec.match || open.spec.replies_as_encoded || next.spec.replies_as_encoded) return false;
  if (open.cutter) return !next.cutter;
  if (std::ranges::none_of(route.spec.outlets, &OutletSpec::answers)) return true;
  // The client's flow passes on only whole frames, so a step's answers fit between them. Another server's would not.
  return count_forwards(route.spec) == 1 && !route.orders_replies;
}

// The way there.

void map_outlets(RouteChange& change, const Route& old) {
  const Route& next = *change.next;
  change.splits_sessions = next.spec.requests.has<SessionGuardSpec>() && !old.spec.requests.has<SessionGuardSpec>();
  for (const OutletConfig& from : old.outlets) {
    uint32_t& to = change.outlets[from.index];
    if (to != RouteChange::kRetired && !(frame_alike(old, from.index, next, to) && can_go_on(from, next.outlets[to])))
      to = RouteChange::kRetired;
    const bool is_retired = to == RouteChange::kRetired;
    if (from.is_ordered && from.traits.shares_links && !old.orders_replies && (is_retired || next.orders_replies))
      change.uncounted = from.index;
    if (from.spec.has_sessions && (is_retired || change.splits_sessions || from.upstream != next.outlets[to].upstream))
      change.needs_settled_outlets = true;
  }
  change.needs_settled_outlets |= change.uncounted.has_value();
}

void map_stages(RouteChange& change, const Route& old) {
  const Route& next = *change.next;
  for (const Direction direction : kDirections) {
    const auto stays = [&](const OutletConfig& outlet) {
      return outlet.spec.source != direction || change.outlets[outlet.index] == outlet.index;
    };
    if (old.spec.pipeline(direction) != next.spec.pipeline(direction) || !std::ranges::all_of(old.outlets, stays))
      change.stages[direction].emplace(old.pipelines[direction], next.pipelines[direction]);
  }
  change.ends_restoring = old.spec.requests.has<RestoreSpec>() && !next.spec.requests.has<RestoreSpec>();
}

}  // namespace

RouteChange RouteChange::of(const Route& old, const Frontend* frontend) {
  if (!frontend) return {.obstacle = "its listener is gone"};
  RouteChange change{.next = successor_of(old, *frontend)};
  if (!change.next) return {.obstacle = old.key.empty() ? "its route is not known" : "its route is gone"};
  std::vector<uint32_t> partners = pair_outlets(old.spec, change.next->spec);
  change.obstacle = find_obstacle(old, *change.next, partners);
  if (!change.obstacle.empty()) return change;
  change.outlets = partners;
  change.partners = std::move(partners);
  map_outlets(change, old);
  map_stages(change, old);
  change.is_trivial = !change.stages[Direction::request] && !change.stages[Direction::reply] &&
                      old.spec.outlets == change.next->spec.outlets &&
                      old.settings.source == change.next->settings.source;
  return change;
}

std::string_view RouteChange::obstacle_for(const OutletSet& open) const {
  const auto uncut = std::ranges::find_if(next->outlets, is_uncut);
  bool has_uncut = false;  // or the outlet that stands for it
  bool has_source = false;
  std::string_view found;
  open.each([&](const Outlet& outlet) {
    const OutletConfig& config = outlet.config();
    has_source = has_source || (config.traits.answers && !config.spec.is_one_way());
    if (open.has_retired(outlet)) return;
    const uint32_t to = outlets[open.number_of(config)];
    // Its next commands would run in another database, or as another user.
    if ((splits_sessions || to == kRetired) && outlet.has_session_state()) found = kSessionIsBound;
    if (!config.keeps_server()) return;
    if (to == kRetired ? is_uncut(config) : !suits_replies(config, *next, next->outlets[to])) found = kCuttingChanged;
    has_uncut = has_uncut || (uncut != next->outlets.end() && to == uncut->index);
  });
  // A new one would have the client's flow to itself, while the others still feed it.
  return found.empty() && uncut != next->outlets.end() && !has_uncut && has_source ? kCuttingChanged : found;
}

void RouteChanges::add(const std::shared_ptr<const Route>& old, std::shared_ptr<const RouteChange> change,
                       bool was_current) {
  for (const OutletConfig& outlet : old->outlets) {
    if (!outlet.wire.one_way) continue;
    const uint32_t partner = change->obstacle.empty() ? change->partners[outlet.index] : Pairing::kNone;
    std::shared_ptr<const OutletConfig> heir;
    if (partner != Pairing::kNone && change->next->outlets[partner].upstream != outlet.upstream)
      heir = {change->next, &change->next->outlets[partner]};
    std::shared_ptr<const OutletConfig>& known =
        heirs.try_emplace(outlet.upstream, was_current ? heir : nullptr).first->second;
    if (known && (!heir || heir->upstream != known->upstream)) known.reset();
  }
  routes.emplace_back(old, std::move(change));
}

}  // namespace culvert
