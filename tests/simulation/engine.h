#pragma once

#include <deque>

#include "core/runtime/listener_registry.h"
#include "tests/simulation/fake_network.h"

namespace culvert::sim {

// One process of the service, with no thread: the real registries and proxies, and workers that take turns when told.
// Only World uses it.
class Engine final : public Coordinator {
 public:
  Engine(FakeKernel& kernel, const LoadedSpec& spec, const QueueStores& queues, size_t workers, int lease_file,
         const EngineState& state, StageCompiler compile);

  void configure(const LoadedSpec& spec, const QueueStores& queues);
  void set_queues(const QueueStores& queues) { update(upstreams_.set_queues(queues)); }
  void accept(const std::string& listener, int socket, const Endpoint& client);
  void set_drain(const std::string& upstream, const std::string& server, Drain drain);
  EngineState state() const;
  UpstreamCounters counters(const std::string& upstream) const;
  Tallies& tallies() { return listeners_.tallies(); }
  void crash();  // before it is destroyed

  void deliver_mail();
  bool run_turn(size_t worker, TimePoint now, Random* random);  // whether there was work
  TimePoint next_turn() const;

  void on(size_t worker, const std::function<void(Proxy&)>& task);
  void each(const std::function<void(Proxy&)>& task);
  size_t count(const std::function<size_t(Proxy&)>& of_proxy);  // with the batches that are under way
  bool is_finished();
  size_t shed_count() const { return shed_count_; }

  const Frontends& frontends() const { return *listeners_.frontends(); }
  void adopt(MigrationBatch batch);
  std::shared_ptr<const Route> revive_route(const LoadedSpec& excerpt, const std::string& key);

  void servers_changed() override { review_is_due_ = true; }
  void memory_exceeded() override { shedding_is_due_ = true; }
  void relocate(size_t worker, MigrationBatch batch) override { workers_[worker].mail.push_back(std::move(batch)); }
  void post(size_t worker, std::function<void()> task) override { tasks_[worker].push_back(std::move(task)); }

 private:
  struct WorkerSlot {
    WorkerSlot(FakeKernel& kernel, size_t index, Coordinator& coordinator)
        : network(kernel, scheduler), proxy(index, scheduler, network, coordinator) {}

    Scheduler scheduler;
    FakeNetwork network;
    Proxy proxy;
    std::deque<MigrationBatch> mail;
    int64_t held_at_exit = Buffer::held_by_thread();
  };

  void enter(WorkerSlot& slot);
  void deliver_mail(WorkerSlot& slot);
  void update(const ViewUpdates& updates);
  void shed();

  FakeKernel& kernel_;
  std::map<size_t, std::vector<std::function<void()>>> tasks_;  // by worker; a connection that ends may add one
  UpstreamRegistry upstreams_;
  ListenerRegistry listeners_;
  std::deque<WorkerSlot> workers_;
  uint64_t next_id_;
  size_t shed_count_ = 0;
  bool review_is_due_ = false;
  bool shedding_is_due_ = false;
};

// The batches of one upgrade. Each goes through the real codec, with its routes as excerpts of the file.
class HandOver {
 public:
  HandOver(Engine& from, Engine& to) : from_(from), to_(to) {}

  static EngineState transfer(EngineState state);
  static std::vector<Counted> transfer(std::vector<Counted> counted);
  void transfer(MigrationBatch batch);
  Engine& from() const { return from_; }

 private:
  Engine& from_;
  Engine& to_;
  std::map<std::shared_ptr<const Route>, size_t> numbers_;
  std::vector<std::shared_ptr<const Route>> revived_;
};

}  // namespace culvert::sim
