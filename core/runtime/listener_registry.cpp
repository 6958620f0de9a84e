#include "core/runtime/listener_registry.h"

#include <algorithm>

namespace culvert {

std::shared_ptr<Listener> ListenerRegistry::listener_for(const std::string& name) {
  std::weak_ptr<Listener>& known = listeners_[name];
  std::shared_ptr<Listener> listener = known.lock();
  if (!listener) known = listener = std::make_shared<Listener>(name, workers_, budget_);
  return listener;
}

void ListenerRegistry::configure(const LoadedSpec& spec) {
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
}

std::shared_ptr<const Route> ListenerRegistry::revive(const Spec& excerpt) {
  const ListenerSpec& spec = *excerpt.listeners.at(0);
  return make_route(listener_for(spec.name), spec.connection, spec.fallback.value(), {});
}

std::shared_ptr<const Frontend> ListenerRegistry::make_frontend(const std::shared_ptr<const ListenerSpec>& spec,
                                                                const TlsContexts& tls) {
  auto frontend = std::make_shared<Frontend>(Frontend{.listener = listener_for(spec->name),
                                                      .spec = spec,
                                                      .tls = spec->tls ? tls.of_listeners.at(*spec->tls) : nullptr,
                                                      .table = RouteTable(spec->conditions),
                                                      .descriptors = 1});
  frontend->listener->forget_unused_buckets();
  const auto route_for = [&](const RouteSpec& route, const std::string& label, const RouteConditions* conditions) {
    auto made = make_route(frontend->listener, spec->connection, route, label,
                           std::make_shared<RouteStats>(route, conditions, workers_));
    frontend->descriptors = std::max(frontend->descriptors, made->descriptors);
    return made;
  };
  for (size_t index = 0; index < spec->routes.size(); ++index) {
    frontend->routes.push_back(route_for(spec->routes[index], std::to_string(index + 1), &spec->conditions[index]));
    const ConditionSpec& when = spec->conditions[index].when;
    if (!when.empty()) frontend->first_message_tests.try_emplace(index, when, spec->routes[index].requests);
  }
  if (spec->fallback) frontend->fallback = route_for(*spec->fallback, spec->routes.empty() ? "" : "default", nullptr);
  return frontend;
}

std::shared_ptr<const Route> ListenerRegistry::make_route(const std::shared_ptr<Listener>& listener,
                                                          const ConnectionSpec& settings, const RouteSpec& spec,
                                                          const std::string& label, std::shared_ptr<RouteStats> stats) {
  const auto find = [this](const std::string& name) {
    return std::pair(upstreams_.upstream(name), upstreams_.spec_of(name));
  };
  return Route::make(settings, spec, {listener, workers_, find, compile_, &tallies_, label, {}, std::move(stats)});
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
    if (const auto found = earlier_.find(name); found != earlier_.end()) reports.back().counters = found->second;
    reports.back().routes = frontend->listener->steps().report();
  }
  return reports;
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
