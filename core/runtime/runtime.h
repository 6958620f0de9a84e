#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/migration/engine_state.h"
#include "core/net/descriptor.h"
#include "core/spec/spec.h"
#include "core/stats/connection_info.h"
#include "core/stats/report.h"
#include "core/stats/tap.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

struct MigrationBatch;
struct Route;

struct RuntimeOptions {
  // Called on a worker's thread for each connection that ends, while `log.access` is on. Must never block.
  void (*access_log)(const ConnectionInfo&) = nullptr;
  // An empty file that every engine of the service shares. Locks on it keep `connections` true across processes.
  int lease_file = -1;
  // Listening sockets from systemd or the previous engine, used in place of binding their address.
  std::vector<Descriptor> inherited{};
  EngineState state{};
};

// The boss and its workers. Every method is for the boss's thread, which runs `io`. Those that ask the workers wait for
// their answers, which takes one turn: a worker never waits for a connection.
class Runtime {
 public:
  // Starts the workers and binds, but does not accept yet. Throws with the cause.
  Runtime(boost::asio::io_context& io, const Spec& spec, RuntimeOptions options);
  ~Runtime();

  // All or nothing. Throws with the cause. Ignores `workers` and `pin_workers`. `inherited` is as at the start.
  void reload(const Spec& spec, std::vector<Descriptor> inherited = {});

  void set_accepting(bool accepting);  // clients wait in the backlog meanwhile
  // Closes the listening sockets and ends health checks. Without `remove_files`, Unix socket files are left to the
  // next engine.
  void stop_listening(bool remove_files);
  bool finished();   // no connection is open and nothing is left to deliver
  void reset_all();  // with the reason `shutdown`
  void ping();       // returns once every worker has answered

  Report report();
  std::vector<ConnectionInfo> open_connections();
  std::vector<ConnectionInfo> closed_connections();  // the latest thousand or so
  bool close_connection(uint64_t id);

  // `server` is an address or a HOST:PORT from the file. These throw std::invalid_argument for one that is unknown.
  void drain(const std::string& upstream, const std::string& server, bool close);
  void enable(const std::string& upstream, const std::string& server);
  size_t connections_to(const std::string& upstream, const std::string& server);

  void add_tap(const std::string& listener, std::shared_ptr<Tap> tap);  // throws for an unknown listener
  void remove_tap(const Tap* tap);

  // An upgrade, in the old engine.
  std::vector<int> listening_sockets() const;
  EngineState state();
  Totals totals();
  void set_moving(bool moving);  // while set, what cannot move yet is brought to where it can
  MigrationBatch take_batch();   // a small batch of connections, taken out of service; empty when none can move now
  size_t waiting_to_move();      // connections that a later take_batch() can bring
  size_t connection_count();

  // An upgrade, in the new engine. adopt() also takes back a batch that could not be handed over.
  std::shared_ptr<const Route> revive_route(const Spec& excerpt);
  void adopt(MigrationBatch batch);
  void add_totals(const Totals& totals);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace culvert
