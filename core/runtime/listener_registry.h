#pragma once

#include <map>

#include "core/runtime/proxy.h"
#include "core/runtime/upstream_registry.h"

namespace culvert {

// Listeners by name, through reloads, and the routes that they run. For the control thread; free of I/O.
class ListenerRegistry {
 public:
  ListenerRegistry(size_t workers, std::shared_ptr<DescriptorBudget> budget, const UpstreamRegistry& upstreams,
                   StageCompiler compile = compile_stage)
      : workers_(workers), budget_(std::move(budget)), upstreams_(upstreams), compile_(std::move(compile)) {}

  // `upstreams` must know of the same spec first. The result is for Proxy::follow().
  RouteChanges configure(const LoadedSpec& spec);
  std::shared_ptr<const Route> revive(const Spec& excerpt, const std::string& key);  // as Route::key

  void forget_unused_routes();
  std::vector<std::shared_ptr<const RouteSpec>> routes_in_use() const;  // the current ones, and earlier ones that live

  const std::shared_ptr<const Frontends>& frontends() const { return frontends_; }
  void admit_all(MigrationBatch& batch);  // to connections that were handed over

  // In the order of frontends(). The counters are only those of earlier engines.
  std::vector<ListenerReport> report() const;
  size_t stale_connections() const;  // of listeners that are gone, too
  void add_totals(const std::map<std::string, ListenerCounters>& totals);
  std::map<std::string, std::vector<KeyedStepTotal>> step_totals() const;
  void add_step_totals(const std::map<std::string, std::vector<KeyedStepTotal>>& totals);
  Tallies& tallies() { return tallies_; }

 private:
  std::shared_ptr<Listener> listener_for(const std::string& name);
  std::shared_ptr<const Frontend> make_frontend(const std::shared_ptr<const ListenerSpec>& spec,
                                                const TlsContexts& tls);
  std::shared_ptr<const Route> make_route(const std::shared_ptr<Listener>& listener, const ConnectionSpec& settings,
                                          const RouteSpec& spec, const std::string& label, const std::string& key,
                                          std::shared_ptr<RouteStats> stats = {});
  RouteChanges changes_since(const Frontends& previous);
  std::shared_ptr<const RouteChange> change_of(const Route& earlier) const;

  size_t workers_;
  std::shared_ptr<DescriptorBudget> budget_;
  const UpstreamRegistry& upstreams_;
  StageCompiler compile_;
  std::map<std::string, std::weak_ptr<Listener>> listeners_;  // one that was removed lives on in its connections
  std::vector<std::weak_ptr<const Route>> earlier_routes_;
  std::map<std::string, ListenerCounters> earlier_;
  Tallies tallies_;
  std::shared_ptr<const Frontends> frontends_ = std::make_shared<Frontends>();
};

}  // namespace culvert
