#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/connection/connection.h"
#include "core/connection/route_change.h"
#include "core/migration/records.h"
#include "core/stream/worker_context.h"
#include "core/upstream/upstream.h"

namespace culvert {

// Everything that one worker serves, and all that can be asked of it. For that worker's thread. It makes no system call
// of its own but through the Network, so tests run it over a scripted one.
class Proxy {
 public:
  Proxy(size_t worker, Scheduler& scheduler, Network& network, Coordinator& coordinator);
  ~Proxy();

  size_t worker() const { return context_.worker; }
  void run_turn();

  void accept(AcceptedSocket accepted);
  void update(const ViewUpdates& updates);
  void review();  // servers have changed
  // Brings a reload to the open connections, after the update() with its views.
  void follow(const RouteChanges& changes, const Frontends& frontends);

  // The first so many, which then go to the back, so that a few calls show all without holding them up.
  std::vector<ConnectionInfo> open_connections(size_t most = SIZE_MAX);
  std::vector<ConnectionInfo> closed_connections() const { return {context_.closed.begin(), context_.closed.end()}; }
  size_t connection_count() const { return context_.connection_count; }
  size_t close(std::span<const uint64_t> sorted_ids);  // says how many it had

  std::vector<Holding> holdings();  // of each thing that holds some memory
  void shed(size_t greatest);

  void stop();  // no new client will come
  // Tells one-way senders to go, and reads them and the clients of `spread` only until then.
  void begin_shutdown(TimePoint read_until);
  bool is_finished();  // but for TLS relays, which end with their connections
  // Closes everything. What is undelivered goes to a disk queue, or is counted as lost.
  void reset_all();

  void set_migrating(bool migrating);
  // Its TLS sessions stay behind, in relays. `frontends` are as for adopt().
  MigrationBatch take_batch(const Frontends& frontends);
  size_t waiting_to_migrate(Mobility at_worst);
  bool has_tls_relays() const { return !context_.tls_relays.empty(); }
  // Records have their admissions. `frontends` serve those that have no route yet.
  void adopt(MigrationBatch batch, const Frontends& frontends);

 private:
  std::vector<Actor*> actors();
  MigrationBatch suspend_batch();
  bool leave_session(ChannelRecord& channel, const Descriptor& lease);
  void report_memory();

  WorkerContext context_;
  size_t left_behind_ = 0;  // connections in a row that have found no descriptors for their relays
};

}  // namespace culvert
