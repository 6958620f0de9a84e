#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/runtime/listener_registry.h"
#include "core/runtime/listening_sockets.h"
#include "core/runtime/queue_registry.h"
#include "core/runtime/worker_group.h"
#include "core/runtime/worker_snapshots.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

class Boss;

struct RuntimeOptions {
  // Called on a worker's thread for each connection that ends, while `log.access` is on. Must never block.
  void (*access_log)(const ConnectionInfo&) = nullptr;
  // An empty file that every engine of the service shares. Locks on it keep `connections` true across processes.
  int lease_file = -1;
  // Listening sockets from systemd or the previous engine, used in place of binding their address.
  std::vector<SharedDescriptor> inherited{};
  EngineState state{};
  // The previous engine still has the disk queues, so they are only checked until open_queues().
  bool is_taking_over = false;
};

// The boss, the workers and the configuration that they run. Unless it says otherwise, a method is for the control
// thread: the one that made the Runtime and runs `control`. There, a stuck worker holds up a method for half a second
// at most, and takes the change that the method made once it runs again.
class Runtime {
 public:
  // Starts the threads and binds, but does not accept yet. Throws with the cause.
  Runtime(boost::asio::io_context& control, const LoadedSpec& spec, const RuntimeOptions& options);
  ~Runtime();

  // Changes everything or, throwing with the cause, nothing. It ignores `workers` and `pin_workers`. `inherited` is as
  // in RuntimeOptions.
  void reload(const LoadedSpec& spec, const std::vector<SharedDescriptor>& inherited = {});

  // While this is off, clients wait in the backlog.
  void set_accepting(bool accepting);
  // Closes the listening sockets. Without `remove_files`, Unix socket files are left to the
  // next engine.
  void stop_listening(bool remove_files);
  // Whether no connection is open and nothing is left to deliver.
  bool is_finished();
  // Once it is finished: stops checking servers and asking for names, and frees all that TLS relays do not need.
  void keep_only_tls_relays();
  bool has_tls_relays();
  // Sends one-way senders a FIN, and reads them and the clients of `spread` only until then.
  void begin_shutdown(TimePoint read_until);
  // What has not been delivered since then, or since connections began to move to another engine.
  uint64_t messages_lost_in_shutdown() const { return workers_.lost_messages - lost_before_shutdown_; }
  uint64_t bytes_abandoned_in_shutdown() const { return workers_.abandoned_bytes; }
  // Resets every connection, with the reason `shutdown`. Undelivered messages go to their disk queue, or are lost.
  void reset_all();

  // Takes the disk queues, unless this engine has them. It does not wait for an engine that is still closing one.
  void open_queues();
  // Takes them from the workers, and has them closed for the next engine. It does not wait for that.
  void give_up_queues();
  // For the exit, once the workers have released them. Writes all that is pending and closes the files. Returns the
  // number of messages that could not be written, which later reports also count as lost.
  uint64_t close_queues();

  // Whether the boss and every worker answer in time.
  bool is_responsive();
  // Calls `done` on the control thread once the boss and every worker have answered, however long that takes.
  void when_responsive(std::function<void()> done);

  // The figures are exact, except that a worker that does not answer in time is given its earlier ones.
  Report report();
  size_t connection_count();
  size_t stale_connections() const { return listeners_.stale_connections(); }

  // These throw std::runtime_error if a worker does not answer in time, since their result would mislead.
  std::vector<ConnectionInfo> open_connections();
  std::vector<ConnectionInfo> closed_connections();     // the latest thousand or so
  size_t close_connections(std::vector<uint64_t> ids);  // says how many were open

  // `server` is an address or a HOST:PORT from the file. These throw std::invalid_argument for one that is unknown.
  void drain(const std::string& upstream, const std::string& server, bool close);
  void enable(const std::string& upstream, const std::string& server);
  size_t connections_to(const std::string& upstream, const std::string& server);

  // Shows the listener's messages to `tap` until it is removed. Throws std::invalid_argument for an unknown listener.
  void add_tap(const std::string& listener, const std::shared_ptr<Tap>& tap);
  void remove_tap(const Tap* tap);

  // What the old engine of an upgrade gives to the new one. totals() must be exact, so it waits even for a stuck
  // worker.
  std::vector<SharedDescriptor> listening_sockets() const;
  EngineState state();
  Totals totals();
  // While this is on, connections that cannot move yet are brought to where they can.
  void set_migrating(bool migrating);

  // The new engine takes these over. adopt() also takes back a batch that could not be handed over.
  std::shared_ptr<const Route> revive_route(const LoadedSpec& excerpt, const std::string& key);
  void adopt(MigrationBatch batch);
  void add_totals(const Totals& totals);

  // These are for the hand-over's own thread, since they wait for the workers for as long as it takes.
  MigrationBatch take_batch();                   // takes a few connections out of service; empty when none can move now
  size_t waiting_to_migrate(Mobility at_worst);  // counts the connections and shared links that are still here
  void wait_for_workers();                       // returns once they have run all that was posted to them

 private:
  bool is_control_thread() const { return std::this_thread::get_id() == control_thread_; }
  void post_to_control(std::function<void()> task);
  void configure(const LoadedSpec& spec, ListeningSockets sockets);
  void listen(ListeningSockets sockets, const Frontends& frontends);
  void close_when_released(QueueRegistry::Leaving queues, queue::DiskQueue::Closing closing);
  void take_dns_answer(const std::string& host);
  void update_views(const ViewUpdates& updates);
  void set_drain(const std::string& upstream, const std::string& server, Drain drain);
  void tell_workers(WorkerGroup::Task task);
  void require_workers();
  std::vector<ConnectionInfo> list_connections(const std::function<std::vector<ConnectionInfo>(Proxy&)>& list);
  Report make_report(const std::function<void()>& wait);

  boost::asio::io_context& control_;
  const std::thread::id control_thread_ = std::this_thread::get_id();
  const Machine machine_ = Machine::inspect();
  void (*const access_log_)(const ConnectionInfo&);
  const std::shared_ptr<DescriptorBudget> budget_ = std::make_shared<DescriptorBudget>();

  QueueRegistry queues_;  // outlives the workers, which may release a queue as they end
  WorkerGroup workers_;
  WorkerSnapshots snapshots_{workers_};
  UpstreamRegistry upstreams_;
  ListenerRegistry listeners_;
  Resolver resolver_;
  ListeningSockets sockets_;
  const std::unique_ptr<Boss> boss_;

  ViewUpdates unsent_views_;
  std::vector<CertificateInfo> certificates_;
  std::map<const Tap*, std::shared_ptr<Listener>> taps_;
  uint64_t lost_before_shutdown_ = 0;
  size_t next_to_give_ = 0;   // the worker that take_batch() asks first
  size_t next_to_adopt_ = 0;  // the worker for a batch from an engine with another number of them
  const std::shared_ptr<const bool> alive_ = std::make_shared<bool>();  // watched by posts to `control_`
};

}  // namespace culvert
