#pragma once

#include <deque>

#include "core/runtime/listener_registry.h"
#include "tests/simulation/fake_kernel.h"

namespace culvert::sim {

// One process of the service, with no thread: the real registries and proxies, and workers that take turns when told.
class Engine final : public Coordinator {
 public:
  Engine(FakeKernel& kernel, const Spec& spec, size_t workers, int lease_file, const EngineState& state);

  void configure(const Spec& spec);
  void accept(const std::string& listener, int socket, const Endpoint& client);
  void set_drain(const std::string& upstream, const std::string& server, Drain drain);
  EngineState state() const;

  bool run_turn(size_t worker, TimePoint now, Random* random);  // whether there was work
  TimePoint next_turn() const;

  Proxy& proxy(size_t worker) { return workers_[worker].proxy; }
  const FakeNetwork& network(size_t worker) const { return workers_[worker].network; }
  void each(const std::function<void(Proxy&)>& task);
  size_t count(const std::function<size_t(Proxy&)>& of_proxy);  // with the batches that are under way

  void take_back(MigrationBatch batch);
  void take_over(MigrationBatch batch);  // from another engine: only what a hand-over record holds survives

  void servers_changed() override { review_is_due_ = true; }
  void memory_exceeded() override {}
  void relocate(size_t worker, MigrationBatch batch) override { workers_[worker].mail.push_back(std::move(batch)); }

 private:
  struct WorkerSlot {
    WorkerSlot(FakeKernel& kernel, size_t index, Coordinator& coordinator)
        : network(kernel, scheduler), proxy(index, scheduler, network, coordinator) {}

    Scheduler scheduler;
    FakeNetwork network;
    Proxy proxy;
    std::deque<MigrationBatch> mail;
  };

  void update(const ViewUpdates& updates);
  void revive(std::shared_ptr<const Route>& route);

  FakeKernel& kernel_;
  UpstreamRegistry upstreams_;
  ListenerRegistry listeners_;
  std::deque<WorkerSlot> workers_;
  uint64_t next_id_;
  bool review_is_due_ = false;
};

// Loading takes longer than most scenarios do, so each text is loaded once.
const Spec& spec_of(const std::string& yaml);

}  // namespace culvert::sim
