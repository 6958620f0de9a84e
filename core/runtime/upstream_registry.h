#pragma once

#include <map>
#include <set>

#include "core/migration/engine_state.h"
#include "core/runtime/resolver.h"
#include "core/runtime/server_directory.h"
#include "core/stats/report.h"
#include "core/tls/loaded_spec.h"
#include "core/upstream/upstream.h"

namespace culvert {

// All that is known of upstreams and their servers, by name, through reloads. It makes the views that workers use. For
// the control thread; free of I/O.
class UpstreamRegistry {
 public:
  UpstreamRegistry(size_t workers, const EngineState& state);

  // The workers must have the updates that these return before anything refers to a new upstream.
  // `in_use` are the routes of earlier files that connections may still have.
  ViewUpdates configure(const LoadedSpec& spec, QueueStores queues = {},
                        const std::vector<std::shared_ptr<const RouteSpec>>& in_use = {});
  ViewUpdates set_queues(QueueStores queues);     // those that this engine holds now
  ViewUpdates revive(const LoadedSpec& excerpt);  // for connections that were handed over
  ViewUpdates resolve(const std::string& host, const Resolver::Answer& answer);

  std::vector<std::string> hosts() const;                    // that need resolving
  std::set<std::string> failing_names(TimePoint now) const;  // all of whose servers, in some upstream, are down
  const std::shared_ptr<Upstream>& upstream(const std::string& name) const { return entries_.at(name).upstream; }
  std::vector<std::shared_ptr<Upstream>> configured() const;  // those that are in the file
  const std::shared_ptr<const UpstreamSpec>& spec_of(const std::string& name) const {
    return entries_.at(name).view->spec;
  }

  // These throw std::invalid_argument for an upstream or a server that is unknown.
  void set_drain(const std::string& upstream, const std::string& server, Drain drain);
  size_t connections_to(const std::string& upstream, const std::string& server);

  // In the order of their names. The counters are only those of earlier engines.
  std::vector<UpstreamReport> report(TimePoint now) const;
  // From save() until the upgrade has ended, well or not, two engines share the places within `max_connections`.
  void save(EngineState& state) const;
  void end_sharing();
  std::map<std::string, ServerTotals> server_totals(const std::string& upstream) const;
  void add_totals(const std::map<std::string, UpstreamTotals>& totals);

 private:
  struct Entry {
    std::shared_ptr<Upstream> upstream;
    std::shared_ptr<const UpstreamView> view;
    std::shared_ptr<const TlsContext> tls;
    std::shared_ptr<const TlsContext> check_tls;
    ServerDirectory directory;
    std::optional<uint32_t> connections;  // as its own routes give it
    UpstreamCounters earlier;
    std::shared_ptr<Failover> failover;
  };

  Entry& entry_for(const std::string& name);
  ViewUpdates::value_type rebuild(Entry& entry, std::shared_ptr<const UpstreamSpec> spec, SharedLimits limits,
                                  bool removed);
  void limit_by_address(ViewUpdates& updates);
  void join_homes(const std::vector<std::string>& group, ViewUpdates& updates);
  static void note_changes(Entry& entry, const std::vector<Member>& members);
  Entry& current(const std::string& upstream);

  size_t workers_;
  QueueStores queues_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, Resolver::Answer> answers_;
  std::map<std::string, std::set<std::string>> users_;  // the upstreams that name each host
  std::set<std::vector<std::string>> earlier_groups_;   // the upstreams to which an earlier route shares links
};

}  // namespace culvert
