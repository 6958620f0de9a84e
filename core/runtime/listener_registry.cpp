#include "core/runtime/listener_registry.h"

#include <algorithm>

#include "core/base/hash.h"

namespace culvert {
namespace {

uint8_t descriptors_for(const Route& route) {
  const size_t own = route.spec.mode == Mode::echo || route.spec.mode == Mode::multiplex ? 1 : 2;
  return std::min<size_t>(own + route.mirrors.size(), UINT8_MAX);
}

Pipeline make_pipeline(Listener& listener, const ConnectionSpec& settings, const RouteSpec& route,
                       Direction direction) {
  const bool is_request = direction == Direction::request;
  PipelineOptions options = pipeline_options(settings, route, direction);
  // Named by what the route says, a rate limit stays the same one through reloads and upgrades.
  options.shared_bucket = [&](size_t stage) {
    return listener.bucket(fmt::format("{}/{}/{}", stable_hash(route.source), is_request, stage));
  };
  return Pipeline(is_request ? route.requests : route.replies, options);
}

std::optional<Pipeline> make_cutter(const RouteSpec& route) {
  if (route.mode != Mode::spread && route.mode != Mode::multiplex) return std::nullopt;
  const bool discards = route.mode == Mode::multiplex && route.multiplex.match == MultiplexSpec::Match::none;
  return Pipeline({.decode = discards ? std::nullopt : route.replies.decode}, {.shared_output = true});
}

}  // namespace

std::shared_ptr<Listener> ListenerRegistry::listener_for(const std::string& name) {
  std::weak_ptr<Listener>& known = listeners_[name];
  std::shared_ptr<Listener> listener = known.lock();
  if (!listener) known = listener = std::make_shared<Listener>(name, workers_, capacity_);
  return listener;
}

void ListenerRegistry::configure(const Spec& spec) {
  auto frontends = std::make_shared<Frontends>();
  for (const auto& listener : spec.listeners) frontends->emplace(listener->name, make_frontend(listener));
  frontends_ = std::move(frontends);
  std::erase_if(listeners_, [](const auto& entry) { return entry.second.expired(); });
  std::erase_if(earlier_, [this](const auto& entry) { return !frontends_->contains(entry.first); });
}

std::shared_ptr<const Route> ListenerRegistry::revive(const Spec& excerpt) {
  const ListenerSpec& spec = *excerpt.listeners.at(0);
  return make_route(listener_for(spec.name), spec.connection, spec.fallback.value());
}

std::shared_ptr<const Frontend> ListenerRegistry::make_frontend(const std::shared_ptr<const ListenerSpec>& spec) {
  auto frontend = std::make_shared<Frontend>(Frontend{
      .listener = listener_for(spec->name), .spec = spec, .table = RouteTable(spec->conditions), .descriptors = 1});
  frontend->listener->forget_unused_buckets();
  const auto route_for = [&](const RouteSpec& route) {
    auto made = make_route(frontend->listener, spec->connection, route);
    frontend->descriptors = std::max(frontend->descriptors, descriptors_for(*made));
    return made;
  };
  for (const RouteSpec& route : spec->routes) frontend->routes.push_back(route_for(route));
  if (spec->fallback) frontend->fallback = route_for(*spec->fallback);
  return frontend;
}

std::shared_ptr<const Route> ListenerRegistry::make_route(const std::shared_ptr<Listener>& listener,
                                                          const ConnectionSpec& settings, const RouteSpec& spec) const {
  auto route = std::make_shared<Route>(Route{.listener = listener,
                                             .settings = settings,
                                             .spec = spec,
                                             .pipelines = {make_pipeline(*listener, settings, spec, Direction::request),
                                                           make_pipeline(*listener, settings, spec, Direction::reply)},
                                             .cutter = make_cutter(spec)});
  const auto use = [&](const std::string& name) {
    const auto& upstream = upstreams_.spec_of(name);
    if (std::ranges::count(route->upstream_specs, upstream) == 0) route->upstream_specs.push_back(upstream);
    return upstreams_.upstream(name);
  };
  if (spec.mode != Mode::echo) route->upstream = use(spec.upstream);
  for (const Pipeline& pipeline : route->pipelines) {
    for (const std::string& name : pipeline.mirrors()) route->mirrors.push_back(use(name));
  }
  return route;
}

void ListenerRegistry::admit_all(MigrationBatch& batch) {
  for (ConnectionRecord& record : batch.connections) {
    if (record.admission) continue;
    record.admission = Admission(listener_for(record.listener), record.route ? descriptors_for(*record.route) : 2);
    const auto frontend = frontends_->find(record.listener);
    const bool counts_clients = frontend != frontends_->end() && frontend->second->spec->max_connections_per_client;
    if (record.route && counts_clients && record.client.known()) record.admission.admit(record.client.ip, SIZE_MAX);
  }
}

std::vector<ListenerReport> ListenerRegistry::report() const {
  std::vector<ListenerReport> reports;
  reports.reserve(frontends_->size());
  for (const auto& [name, frontend] : *frontends_) {
    reports.push_back({name, frontend->spec->listen.to_string(), frontend->listener->connections()});
    if (const auto found = earlier_.find(name); found != earlier_.end()) reports.back().counters = found->second;
  }
  return reports;
}

void ListenerRegistry::add_totals(const std::map<std::string, ListenerCounters>& totals) {
  for (const auto& [name, counters] : totals) earlier_[name] += counters;
}

}  // namespace culvert
