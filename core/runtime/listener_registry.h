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

  // `upstreams` must know of the same spec first.
  void configure(const LoadedSpec& spec);
  std::shared_ptr<const Route> revive(const Spec& excerpt);

  const std::shared_ptr<const Frontends>& frontends() const { return frontends_; }
  void admit_all(MigrationBatch& batch);  // to connections that were handed over

  // In the order of frontends(). The counters are only those of earlier engines.
  std::vector<ListenerReport> report() const;
  void add_totals(const std::map<std::string, ListenerCounters>& totals);
  std::map<std::string, std::vector<KeyedStepTotal>> step_totals() const;
  void add_step_totals(const std::map<std::string, std::vector<KeyedStepTotal>>& totals);
  Tallies& tallies() { return tallies_; }

 private:
  std::shared_ptr<Listener> listener_for(const std::string& name);
  std::shared_ptr<const Frontend> make_frontend(const std::shared_ptr<const ListenerSpec>& spec,
                                                const TlsContexts& tls);
  std::shared_ptr<const Route> make_route(const std::shared_ptr<Listener>& listener, const ConnectionSpec& settings,
                                          const RouteSpec& spec, const std::string& label,
                                          std::shared_ptr<RouteStats> stats = {});

  size_t workers_;
  std::shared_ptr<DescriptorBudget> budget_;
  const UpstreamRegistry& upstreams_;
  StageCompiler compile_;
  std::map<std::string, std::weak_ptr<Listener>> listeners_;  // one that was removed lives on in its connections
  std::map<std::string, ListenerCounters> earlier_;
  Tallies tallies_;
  std::shared_ptr<const Frontends> frontends_ = std::make_shared<Frontends>();
};

}  // namespace culvert
