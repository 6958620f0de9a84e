#include "core/runtime/upstream_registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/pipeline/field_set.h"
#include "core/protocol/protocol.h"

namespace culvert {
namespace {

using LimitsByUpstream = std::map<std::string, SharedLimits>;

// A client can be on one worker only, so the upstreams that it multiplexes to must have links on the same ones.
void share_homes(LimitsByUpstream& all, const std::vector<std::vector<std::string>>& groups) {
  for (auto& [name, limits] : all) limits.home = stable_hash(name);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const std::vector<std::string>& group : groups) {
      uint64_t least = UINT64_MAX;
      for (const std::string& name : group) least = std::min(least, all[name].home);
      for (const std::string& name : group) has_changed |= std::exchange(all[name].home, least) != least;
    }
  }
}

std::vector<std::string> shared_upstreams_of(const RouteSpec& route) {
  std::vector<std::string> names;
  for (const OutletSpec& outlet : route.outlets) {
    if (outlet.shares_links()) names.push_back(outlet.upstream);
  }
  return names;
}

LimitsByUpstream shared_limits_in(const Spec& spec) {
  LimitsByUpstream all;
  std::vector<std::vector<std::string>> groups;
  const auto include = [&](const ConnectionSpec& settings, const RouteSpec& route) {
    for (const OutletSpec& outlet : route.outlets) {
      if (outlet.shares_links()) all[outlet.upstream].include(settings, route, outlet);
    }
    if (auto names = shared_upstreams_of(route); names.size() > 1) groups.push_back(std::move(names));
  };
  for (const auto& listener : spec.listeners) {
    for (const RouteSpec& route : listener->routes) include(listener->connection, route);
    if (listener->fallback) include(listener->connection, *listener->fallback);
  }
  share_homes(all, groups);
  return all;
}

// Connections that still multiplex keep their limits, but no new one will use their links.
SharedLimits lapsed(SharedLimits limits) {
  limits.protocols.clear();
  return limits;
}

// A server that is not used again has no chance to show that it has recovered.
std::string current_error(const UpstreamView& view, const Server& server, TimePoint now) {
  const bool is_over = server.has_recovered || std::chrono::system_clock::now() >= server.last_error_at() + 1min;
  return is_over && !view.servers.is_down(server, now) ? std::string() : server.last_error();
}

bool keeps_keys(const UpstreamSpec& spec, const SharedLimits& limits) {
  const auto* key = spec.key ? std::get_if<std::string>(&*spec.key) : nullptr;
  const auto has_shards = [key](const WireProtocol& wire) {
    return key && wire.sessions && *key == wire.sessions->shard_key;
  };
  return spec.on_down == OnDown::wait || std::ranges::any_of(limits.protocols, has_shards);
}

}  // namespace

UpstreamRegistry::UpstreamRegistry(size_t workers, const EngineState& state) : workers_(workers) {
  for (const auto& [host, addresses] : state.hosts) answers_[host] = {.settled = true, .addresses = addresses};
  for (const auto& [name, targets] : state.services) answers_[name] = {.settled = true, .targets = targets};
  for (const auto& [name, known] : state.upstreams) {
    Entry& entry = entry_for(name);
    entry.directory.inherit(known);
    entry.failover = std::make_shared<Failover>(known.active);
  }
}

UpstreamRegistry::Entry& UpstreamRegistry::entry_for(const std::string& name) {
  Entry& entry = entries_[name];
  if (!entry.upstream) entry.upstream = std::make_shared<Upstream>(name, workers_);
  return entry;
}

ViewUpdates UpstreamRegistry::configure(const LoadedSpec& spec, QueueStores queues,
                                        const std::vector<std::shared_ptr<const RouteSpec>>& in_use) {
  queues_ = std::move(queues);
  earlier_groups_.clear();
  for (const auto& route : in_use) {
    if (auto group = shared_upstreams_of(*route); group.size() > 1) earlier_groups_.insert(std::move(group));
  }
  LimitsByUpstream limits = shared_limits_in(spec);
  if (!users_.empty()) std::erase_if(answers_, [this](const auto& answer) { return !users_.contains(answer.first); });
  users_.clear();
  std::set<std::string_view> names;
  ViewUpdates updates;
  for (const auto& upstream : spec.upstreams) {
    names.insert(upstream->name);
    Entry& entry = entry_for(upstream->name);
    entry.tls = upstream->tls ? spec.tls.of_upstreams.at(*upstream->tls) : nullptr;
    const std::optional<HealthSpec>& check = upstream->health;
    entry.check_tls = check && check->tls ? spec.tls.of_upstreams.at(*check->tls) : nullptr;
    const bool has_lapsed = entry.view && limits.try_emplace(upstream->name, lapsed(entry.view->limits)).second;
    entry.connections = has_lapsed ? std::nullopt : limits[upstream->name].connections;
    updates.push_back(rebuild(entry, upstream, limits[upstream->name], false));
    for (const ServerSpec& server : upstream->servers) {
      if (server.address.needs_dns()) users_[dns_name_for(server.address)].insert(upstream->name);
    }
  }
  std::erase_if(entries_, [&names](const auto& entry) {
    return !names.contains(entry.first) && entry.second.upstream.use_count() == 1;
  });
  for (auto& [name, entry] : entries_) {
    if (names.contains(name) || entry.view->removed) continue;
    updates.push_back(rebuild(entry, entry.view->spec, lapsed(entry.view->limits), true));
  }
  limit_by_address(updates);
  for (const auto& group : earlier_groups_) join_homes(group, updates);
  return updates;
}

ViewUpdates UpstreamRegistry::set_queues(QueueStores queues) {
  queues_ = std::move(queues);
  ViewUpdates updates;
  for (auto& [name, entry] : entries_) {
    if (!entry.view->spec->queue) continue;
    updates.push_back(rebuild(entry, entry.view->spec, entry.view->limits, entry.view->removed));
  }
  return updates;
}

ViewUpdates UpstreamRegistry::revive(const LoadedSpec& excerpt) {
  LimitsByUpstream limits = shared_limits_in(excerpt);
  ViewUpdates updates;
  for (const auto& upstream : excerpt.upstreams) {
    Entry& entry = entry_for(upstream->name);
    const SharedLimits& wanted = limits[upstream->name];
    if (!entry.view) {
      if (upstream->tls) entry.tls = excerpt.tls.of_upstreams.at(*upstream->tls);
      updates.push_back(rebuild(entry, upstream, lapsed(wanted), true));
    } else if (entry.view->limits.max_in_flight > wanted.max_in_flight && entry.view->limits.protocols.empty()) {
      updates.push_back(rebuild(entry, entry.view->spec, lapsed(wanted), entry.view->removed));
    }
  }
  if (auto group = shared_upstreams_of(excerpt.listeners.at(0)->fallback.value()); group.size() > 1)
    join_homes(*earlier_groups_.insert(std::move(group)).first, updates);
  return updates;
}

ViewUpdates UpstreamRegistry::resolve(const std::string& host, const Resolver::Answer& answer) {
  const auto users = users_.find(host);
  if (users == users_.end()) return {};
  const Resolver::Answer before = std::exchange(answers_[host], answer);
  if (answer.error != before.error) {
    answer.error.empty() ? log::info("{} resolves again", host)
                         : log::warn("cannot resolve {}: {}", host, answer.error);
  }
  ViewUpdates updates;
  if (before.settled == answer.settled && before.addresses == answer.addresses && before.targets == answer.targets)
    return updates;
  for (const std::string& name : users->second) {
    Entry& entry = entries_.at(name);
    updates.push_back(rebuild(entry, entry.view->spec, entry.view->limits, false));
  }
  limit_by_address(updates);
  for (const auto& group : earlier_groups_) join_homes(group, updates);
  return updates;
}

// `connections` is a limit of the server's, so the lowest holds for all upstreams that lead to its address.
void UpstreamRegistry::limit_by_address(ViewUpdates& updates) {
  std::unordered_map<uint64_t, uint32_t> lowest;  // by Server::hash
  for (const auto& [name, entry] : entries_) {
    if (!entry.connections || entry.view->removed) continue;
    for (const Member& member : entry.view->servers.members()) {
      uint32_t& limit = lowest.try_emplace(member.server->hash, UINT32_MAX).first->second;
      limit = std::min(limit, *entry.connections);
    }
  }
  if (lowest.empty()) return;
  // Their pools pass links between them, and so must be on the same workers.
  std::map<uint64_t, std::vector<std::string>> by_address;
  std::map<uint64_t, std::vector<std::string>> by_home;
  for (const auto& [name, entry] : entries_) {
    if (entry.view->limits.protocols.empty()) continue;
    by_home[entry.view->limits.home].push_back(name);
    for (const Member& member : entry.view->servers.members()) {
      if (lowest.contains(member.server->hash)) by_address[member.server->hash].push_back(name);
    }
  }
  LimitsByUpstream homes;
  std::vector<std::vector<std::string>> groups;
  for (auto* all : {&by_home, &by_address}) {
    for (auto& [key, names] : *all) {
      for (const std::string& name : names) homes.try_emplace(name);
      groups.push_back(std::move(names));
    }
  }
  share_homes(homes, groups);
  for (auto& [name, entry] : entries_) {
    if (entry.view->limits.protocols.empty()) continue;
    SharedLimits limits = entry.view->limits;
    limits.connections = entry.connections;
    for (const Member& member : entry.view->servers.members()) {
      const auto found = lowest.find(member.server->hash);
      if (found != lowest.end()) limits.connections = std::min(limits.connections.value_or(UINT32_MAX), found->second);
    }
    limits.home = homes.at(name).home;
    if (limits.connections == entry.view->limits.connections && limits.home == entry.view->limits.home) continue;
    updates.push_back(rebuild(entry, entry.view->spec, std::move(limits), false));
  }
}

// A stale connection needs one worker that is a home to all of its upstreams, whatever the file now says of them. Each
// takes along those that it shares its homes with.
void UpstreamRegistry::join_homes(const std::vector<std::string>& group, ViewUpdates& updates) {
  std::set<uint64_t> homes;
  for (const std::string& name : group) {
    if (const auto found = entries_.find(name); found != entries_.end()) homes.insert(found->second.view->limits.home);
  }
  if (homes.size() < 2) return;
  const uint64_t least = homes.extract(homes.begin()).value();
  for (auto& [name, entry] : entries_) {
    if (!homes.contains(entry.view->limits.home)) continue;
    SharedLimits limits = entry.view->limits;
    limits.home = least;
    updates.push_back(rebuild(entry, entry.view->spec, std::move(limits), entry.view->removed));
  }
}

std::vector<std::string> UpstreamRegistry::hosts() const {
  std::vector<std::string> all;
  for (const auto& entry : users_) all.push_back(entry.first);
  return all;
}

std::set<std::string> UpstreamRegistry::failing_names(TimePoint now) const {
  std::set<std::string> failing;
  for (const auto& [name, entry] : entries_) {
    const ServerSet& servers = entry.view->servers;
    std::map<std::string_view, bool> has_one_up;
    for (const Member& member : servers.members()) {
      if (member.host.empty()) continue;
      const Server& server = *member.server;
      has_one_up[entry.directory.dns_name_of(server)] |= !servers.is_down(server, now) || servers.is_undecided(server);
    }
    for (const auto& [dns_name, is_up] : has_one_up) {
      if (!is_up && !entry.view->removed) failing.emplace(dns_name);
    }
  }
  return failing;
}

ViewUpdates::value_type UpstreamRegistry::rebuild(Entry& entry, std::shared_ptr<const UpstreamSpec> spec,
                                                  SharedLimits limits, bool removed) {
  entry.directory.forget_unused();
  if (removed && spec->health) {
    // Nothing checks it any more, so its last verdicts must not stand for ever.
    auto unchecked = std::make_shared<UpstreamSpec>(*spec);
    unchecked->health.reset();
    spec = std::move(unchecked);
  }
  std::vector<Member> members;
  const auto add = [&](const ServerSpec& server, const LocatedServer& place) {
    members.push_back(entry.directory.member_for(*entry.upstream, server, place));
    Server& added = *members.back().server;
    const bool was_checked = entry.view && entry.view->spec->health && entry.view->servers.index_of(added);
    if (spec->health && !was_checked) added.health = Health::unchecked;
    entry.directory.restore(added);
  };
  std::set<Address> seen;
  bool resolving = false;
  for (const ServerSpec& server : spec->servers) {
    static const DnsAnswer kNotNeeded{.settled = true};
    const DnsAnswer& answer = server.address.needs_dns() ? answers_[dns_name_for(server.address)] : kNotNeeded;
    resolving |= !answer.settled && answer.is_empty() && !removed;
    const size_t before = members.size();
    for (const LocatedServer& place : locate(server, answer)) {
      if (spec->source_ip && spec->source_ip->is_v4() != place.address.ip.is_v4()) continue;
      if (seen.insert(place.address).second) add(server, place);
    }
    // It stays as a server that is down, as while its pod restarts, or else its keys would move.
    const bool has_no_address = members.size() == before && answer.settled && server.address.needs_dns();
    if (has_no_address && !server.name.empty() && keeps_keys(*spec, limits)) {
      add(server, {server.address, server.address.name, server.weight, server.backup ? 1U : 0U});
    }
  }
  entry.directory.label(members);
  note_changes(entry, members);
  uint32_t lowest = UINT32_MAX;
  for (const Member& member : members) lowest = std::min(lowest, member.max_connections.value_or(UINT32_MAX));
  const bool is_checked = spec->health.has_value();
  const auto is_unchecked = [](const Member& member) { return member.server->health == Health::unchecked; };
  if (is_checked && std::ranges::all_of(members, is_unchecked)) {
    for (const Member& member : members) member.server->is_awaited = true;
  }
  FieldPointer key = spec->key ? FieldSet().find_key(*spec->key) : nullptr;
  const auto queue = queues_.find(spec->name);
  if (spec->balance != Balance::failover) {
    entry.failover.reset();
  } else if (!entry.failover) {
    entry.failover = std::make_shared<Failover>("");
  }
  entry.view.reset(new UpstreamView{
      std::move(spec), ServerSet(std::move(members), is_checked), std::move(key), entry.tls, std::move(limits),
      resolving, removed, queue == queues_.end() ? nullptr : queue->second, entry.failover, entry.check_tls, lowest});
  entry.view->elect(Clock::now());
  return {entry.upstream, entry.view};
}

// A new server starts slowly, and a named one that has only moved stays the active one.
void UpstreamRegistry::note_changes(Entry& entry, const std::vector<Member>& members) {
  if (!entry.view || entry.view->resolving) return;
  const ServerSet& before = entry.view->servers;
  const auto is_active = [&entry](const Member& member) {
    return entry.failover && entry.failover->is_active(*member.server);
  };
  const auto active = std::ranges::find_if(before.members(), is_active);
  if (active != before.members().end() && !active->name.empty() && std::ranges::none_of(members, is_active)) {
    const auto moved = std::ranges::find(members, active->name, &Member::name);
    if (moved != members.end()) entry.failover->move(*moved->server);
  }
  for (const Member& member : members) {
    if (!before.members().empty() && !before.index_of(*member.server)) member.server->returned_at = Clock::now();
  }
}

UpstreamRegistry::Entry& UpstreamRegistry::current(const std::string& upstream) {
  const auto found = entries_.find(upstream);
  if (found == entries_.end()) throw std::invalid_argument(fmt::format("no upstream is named {}", printable(upstream)));
  return found->second;
}

void UpstreamRegistry::set_drain(const std::string& upstream, const std::string& server, Drain drain) {
  Entry& entry = current(upstream);
  entry.directory.set_drain(*entry.view->spec, server, drain);
  entry.view->elect(Clock::now());
}

size_t UpstreamRegistry::connections_to(const std::string& upstream, const std::string& server) {
  const Entry& entry = current(upstream);
  return entry.directory.connections_to(*entry.view->spec, server);
}

std::vector<std::shared_ptr<Upstream>> UpstreamRegistry::configured() const {
  std::vector<std::shared_ptr<Upstream>> all;
  for (const auto& [name, entry] : entries_) {
    if (!entry.view->removed) all.push_back(entry.upstream);
  }
  return all;
}

std::vector<UpstreamReport> UpstreamRegistry::report(TimePoint now) const {
  std::vector<UpstreamReport> reports;
  for (const auto& [name, entry] : entries_) {
    const UpstreamView& view = *entry.view;
    if (view.removed) continue;
    UpstreamReport& report = reports.emplace_back(UpstreamReport{.name = name, .counters = entry.earlier});
    report.waiting = entry.upstream->waiting_messages();
    report.waiting_clients = entry.upstream->line->waiting_clients();
    const auto add = [&](const Member& member, std::string_view state) {
      const Server& server = *member.server;
      report.servers.push_back({server.name, member.host, state, member.weight, member.backup, server.connections,
                                server.connects, server.connect_failures, current_error(view, server, now),
                                server.label(), member.max_connections});
      if (view.failover) report.servers.back().active = view.failover->is_active(server);
      report.servers.back().last_error_at = server.last_error_at();
      report.servers.back().traffic = server.stats.report(now);
    };
    for (const Member& member : view.servers.members()) {
      const Server& server = *member.server;
      add(member, server.drain != Drain::no ? "draining" : view.servers.is_down(server, now) ? "down" : "up");
    }
    for (const Member& known : entry.directory.all()) {
      if (known.server->connections > 0 && !view.servers.index_of(*known.server)) add(known, "draining");
    }
    for (const ServerSpec& server : view.spec->servers) {
      const auto answer = answers_.find(dns_name_for(server.address));
      if (answer != answers_.end() && !answer->second.error.empty()) {
        report.dns_error = fmt::format("{}: {}", answer->first, answer->second.error);
      }
    }
  }
  return reports;
}

void UpstreamRegistry::save(EngineState& state) const {
  for (const auto& [host, answer] : answers_) {
    if (!answer.addresses.empty()) state.hosts[host] = answer.addresses;
    if (!answer.targets.empty()) state.services[host] = answer.targets;
  }
  for (const auto& [name, entry] : entries_) {
    UpstreamState& known = state.upstreams[name];
    known.drained = entry.directory.drained();
    for (const Member& member : entry.view->servers.members()) {
      const Server& server = *member.server;
      if (entry.failover && entry.failover->is_active(server)) known.active = server.name;
      known.servers[server.name] = {.checked = entry.view->spec->health && server.health != Health::unchecked,
                                    .healthy = server.health == Health::passing,
                                    .down_until = server.down_until,
                                    .last_error = current_error(*entry.view, server, Clock::now()),
                                    .strikes = server.strikes,
                                    .ejected_until = server.ejected_until,
                                    .last_error_at = server.last_error_at(),
                                    .returned_at = server.returned_at,
                                    .places = entry.upstream->line->share_places(member)};
    }
  }
}

void UpstreamRegistry::end_sharing() {
  for (auto& [name, entry] : entries_) {
    entry.directory.forget_inherited();  // a server that a later reload brings back starts afresh
    for (const Member& known : entry.directory.all()) {
      if (known.server->reserved.exchange(0) > 0) entry.upstream->line->note_free_place(*known.server);
    }
  }
}

std::map<std::string, ServerTotals> UpstreamRegistry::server_totals(const std::string& upstream) const {
  return entries_.at(upstream).directory.totals();
}

void UpstreamRegistry::add_totals(const std::map<std::string, UpstreamTotals>& totals) {
  end_sharing();
  for (const auto& [name, sums] : totals) {
    const auto entry = entries_.find(name);
    if (entry == entries_.end()) continue;
    entry->second.earlier += sums.counters;
    entry->second.directory.add_totals(sums.servers);
  }
}

}  // namespace culvert
