#include "core/runtime/listener_registry.h"

#include <algorithm>

#include "core/connection/route_key.h"

namespace culvert {

std::shared_ptr<Listener> ListenerRegistry::listener_for(const std::string& name) {
  std::weak_ptr<Listener>& known = listeners_[name];
  std::shared_ptr<Listener> listener = known.lock();
  if (!listener) known = listener = std::make_shared<Listener>(name, workers_, budget_);
  return listener;
}

RouteChanges ListenerRegistry::configure(const LoadedSpec& spec) {
  const std::shared_ptr<const Frontends> previous = frontends_;
  auto frontends = std::make_shared<Frontends>();
  for (const auto& listener : spec.listeners) frontends->emplace(listener->name, make_frontend(listener, spec.tls));
  frontends_ = std::move(frontends);
  for (const auto& [name, frontend] : *frontends_) {
    std::vector<std::shared_ptr<RouteStats>> routes;
    for (const auto& route : frontend->routes) routes.push_back(route->stats);
    frontend->listener->steps().configure(std::move(routes), frontend->fallback ? frontend->fallback->stats : nullptr);
  }
  std::erase_if(listeners_, [](const auto& entry) { return entry.second.expired(); });
  std::erase_if(earlier_, [this](const auto& entry) { return !frontends_->contains(entry.first); });
  return changes_since(*previous);
}

RouteChanges ListenerRegistry::changes_since(const Frontends& previous) {
  RouteChanges changes;
  const std::vector<std::weak_ptr<const Route>> older = std::exchange(earlier_routes_, {});
  const auto add = [&](const std::shared_ptr<const Route>& route, bool was_current) {
    changes.add(route, change_of(*route), was_current);
    earlier_routes_.push_back(route);
  };
  for (const auto& frontend : previous) {
    for (const auto& entry : frontend.second->routes_by_key) add(entry.second, true);
  }
  for (const auto& earlier : older) {
    if (const auto route = earlier.lock()) add(route, false);
  }
  return changes;
}

void ListenerRegistry::forget_unused_routes() {
  std::erase_if(earlier_routes_, [](const auto& route) { return route.expired(); });
  for (const auto& entry : *frontends_) entry.second->listener->steps().forget_unused_routes();
}

std::vector<std::shared_ptr<const RouteSpec>> ListenerRegistry::routes_in_use() const {
  std::vector<std::shared_ptr<const RouteSpec>> all;
  for (const auto& frontend : *frontends_) {
    for (const auto& entry : frontend.second->routes_by_key) all.emplace_back(entry.second, &entry.second->spec);
  }
  for (const auto& earlier : earlier_routes_) {
    if (const auto route = earlier.lock()) all.emplace_back(route, &route->spec);
  }
  return all;
}

std::shared_ptr<const RouteChange> ListenerRegistry::change_of(const Route& earlier) const {
  const auto found = frontends_->find(earlier.listener->name());
  return std::make_shared<RouteChange>(
      RouteChange::of(earlier, found == frontends_->end() ? nullptr : found->second.get()));
}

std::shared_ptr<const Route> ListenerRegistry::revive(const Spec& excerpt, const std::string& key) {
  const ListenerSpec& spec = *excerpt.listeners.at(0);
  auto route = make_route(listener_for(spec.name), spec.connection, spec.fallback.value(), {}, key);
  std::ranges::fill(route->successions, Succession{change_of(*route)});  // no worker has it yet
  earlier_routes_.push_back(route);
  return route;
}

std::shared_ptr<const Frontend> ListenerRegistry::make_frontend(const std::shared_ptr<const ListenerSpec>& spec,
                                                                const TlsContexts& tls) {
  auto frontend = std::make_shared<Frontend>(Frontend{.listener = listener_for(spec->name),
                                                      .spec = spec,
                                                      .tls = spec->tls ? tls.of_listeners.at(*spec->tls) : nullptr,
                                                      .table = RouteTable(spec->conditions),
                                                      .descriptors = 1});
  frontend->listener->forget_unused_buckets();
  const std::vector<std::string> keys = route_keys(*spec);
  const auto route_for = [&](const RouteSpec& route, const std::string& label, const std::string& key,
                             const RouteConditions* conditions) {
    auto made = make_route(frontend->listener, spec->connection, route, label, key,
                           std::make_shared<RouteStats>(route, conditions, workers_));
    frontend->descriptors = std::max(frontend->descriptors, made->descriptors);
    frontend->routes_by_key.emplace(made->key, made);
    return made;
  };
  for (size_t index = 0; index < spec->routes.size(); ++index) {
    frontend->routes.push_back(
        route_for(spec->routes[index], std::to_string(index + 1), keys[index], &spec->conditions[index]));
    const ConditionSpec& when = spec->conditions[index].when;
    if (!when.empty()) frontend->first_message_tests.try_emplace(index, when, spec->routes[index].requests);
  }
  if (spec->fallback)
    frontend->fallback = route_for(*spec->fallback, spec->routes.empty() ? "" : "default", keys.back(), nullptr);
  return frontend;
}

std::shared_ptr<const Route> ListenerRegistry::make_route(const std::shared_ptr<Listener>& listener,
                                                          const ConnectionSpec& settings, const RouteSpec& spec,
                                                          const std::string& label, const std::string& key,
                                                          std::shared_ptr<RouteStats> stats) {
  const auto find = [this](const std::string& name) {
    return std::pair(upstreams_.upstream(name), upstreams_.spec_of(name));
  };
  return Route::make(settings, spec, {listener, workers_, find, compile_, &tallies_, label, key, std::move(stats)});
}

void ListenerRegistry::admit_all(MigrationBatch& batch) {
  for (ConnectionRecord& record : batch.connections) {
    if (record.admission) continue;
    record.admission =
        std::make_shared<Admission>(listener_for(record.listener), record.route ? record.route->descriptors : 2);
    const auto frontend = frontends_->find(record.listener);
    const bool counts_clients = frontend != frontends_->end() && frontend->second->spec->max_connections_per_client;
    if (record.route && counts_clients && record.client.known()) record.admission->admit(record.client.ip, SIZE_MAX);
  }
}

std::vector<ListenerReport> ListenerRegistry::report() const {
  std::vector<ListenerReport> reports;
  reports.reserve(frontends_->size());
  for (const auto& [name, frontend] : *frontends_) {
    reports.push_back({name, to_string(frontend->spec->listen), frontend->listener->connections()});
    reports.back().stale = frontend->listener->stale;
    if (const auto found = earlier_.find(name); found != earlier_.end()) reports.back().counters = found->second;
    reports.back().routes = frontend->listener->steps().report();
  }
  return reports;
}

size_t ListenerRegistry::stale_connections() const {
  size_t count = 0;
  for (const auto& entry : listeners_) {
    if (const auto listener = entry.second.lock()) count += listener->stale;
  }
  return count;
}

void ListenerRegistry::add_totals(const std::map<std::string, ListenerCounters>& totals) {
  for (const auto& [name, counters] : totals) earlier_[name] += counters;
}

std::map<std::string, std::vector<KeyedStepTotal>> ListenerRegistry::step_totals() const {
  std::map<std::string, std::vector<KeyedStepTotal>> all;
  for (const auto& [name, frontend] : *frontends_) all[name] = frontend->listener->steps().save();
  return all;
}

void ListenerRegistry::add_step_totals(const std::map<std::string, std::vector<KeyedStepTotal>>& totals) {
  for (const auto& [name, steps] : totals) {
    if (const auto found = frontends_->find(name); found != frontends_->end())
      found->second->listener->steps().add(steps);
  }
}

}  // namespace culvert
