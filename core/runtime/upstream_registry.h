#pragma once

#include <array>
#include <map>
#include <set>

#include "core/migration/engine_state.h"
#include "core/runtime/located_server.h"
#include "core/runtime/resolver.h"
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
  // A server that has left the upstream is known for as long as it has connections.
  struct Known {
    std::weak_ptr<Server> server;
    std::string host;
    std::string dns_name;
    std::string name;  // from the file

    // What `drain` may call it together with others: HOST:PORT, srv:NAME, and its name.
    std::array<std::string, 3> groups(const Server& its_server) const;
  };
  struct Entry {
    std::shared_ptr<Upstream> upstream;
    std::shared_ptr<const UpstreamView> view;
    std::shared_ptr<const TlsContext> tls;
    std::shared_ptr<const TlsContext> check_tls;
    std::map<std::string, Known> servers;  // by address
    std::set<std::string> drained;         // addresses, names, HOST:PORT and srv:NAME
    std::map<std::string, ServerState> inherited;
    std::optional<uint32_t> connections;  // as its own routes give it
    UpstreamCounters earlier;
    std::shared_ptr<Failover> failover;
  };

  Entry& entry_for(const std::string& name);
  ViewUpdates::value_type rebuild(Entry& entry, std::shared_ptr<const UpstreamSpec> spec, SharedLimits limits,
                                  bool removed);
  void limit_by_address(ViewUpdates& updates);
  void join_homes(const std::vector<std::string>& group, ViewUpdates& updates);
  static Member member_for(Entry& entry, const UpstreamSpec& spec, const ServerSpec& server,
                           const LocatedServer& place);
  static void label_servers(const Entry& entry, const std::vector<Member>& members);
  static void note_changes(Entry& entry, const std::vector<Member>& members);
  static std::string spelling_of(const Entry& entry, const std::string& server);
  Entry& current(const std::string& upstream);
  static std::vector<std::shared_ptr<Server>> servers_called(const Entry& entry, const std::string& name);

  size_t workers_;
  QueueStores queues_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, Resolver::Answer> answers_;
  std::map<std::string, std::set<std::string>> users_;  // the upstreams that name each host
  std::set<std::vector<std::string>> earlier_groups_;   // the upstreams to which an earlier route shares links
};

}  // namespace culvert
