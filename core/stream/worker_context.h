#pragma once

#include <array>
#include <boost/circular_buffer.hpp>
#include <cassert>
#include <map>
#include <memory>
#include <thread>

#include "core/base/buffer.h"
#include "core/base/hash.h"
#include "core/base/log.h"
#include "core/base/scheduler.h"
#include "core/net/network.h"
#include "core/pipeline/pipeline.h"
#include "core/stats/gauges.h"
#include "core/stream/coordinator.h"
#include "core/stream/loss_log.h"

namespace culvert {

struct WorkerContext;
class Pool;
class RelayTable;

// When something can be handed to the next process.
enum class Mobility : uint8_t {
  now,
  soon,
  ending,  // it is closing, and will be gone by itself
};

// A task with sockets: a connection, a pool, a mirror, a health check or a TLS relay. It stays on one worker, and
// deletes itself when its work is done.
class Actor : public Task {
 public:
  explicit Actor(WorkerContext& home);

  void wake();
  void wake_at(TimePoint when);
  TimePoint now() const;

  virtual void review() { wake(); }  // servers have changed
  virtual Holding holding() const { return {}; }
  virtual void shed() {}       // free what holding() gave: memory_limit has been passed
  virtual void terminate() {}  // the engine is about to exit: close, and account for what is undelivered

  WorkerContext& context;
  TimePoint active;  // when one of its sockets last moved a byte
  ListHook listed;
};

// A worker's scratch memory for pipelines. One run's output can be the input of the next, so each has its own.
struct Workspaces final : Task {
  Workspaces(size_t worker, uint64_t seed)
      : by_direction{{Workspace(worker, mix(seed)), Workspace(worker, mix(~seed))}},
        cutter(worker),
        translator(worker),
        inspection{.random = {mix(seed + 1)}} {}

  // A while after a very large message, gives back what it took.
  void run() override {
    for (Workspace& workspace : by_direction) workspace.trim();
    cutter.trim();
    translator.trim();
    inspection = {.random = inspection.random};
    Buffer::drop_spares();
    if (std::exchange(trims_heap, false)) trim_heap();
  }
  void recover(const std::exception& /*error*/) override {}

  ByDirection<Workspace> by_direction;
  Workspace cutter;
  Workspace translator;
  Message::Memory inspection;  // for looking at one message outside a pipeline
  bool trims_heap = false;
};

enum class WorkerPhase : uint8_t {
  serving,
  migrating,  // an upgrade is taking its connections away
  stopping,   // no new client will come
};

// One worker's state, for its thread alone.
struct WorkerContext {
  static constexpr size_t kReadSize = 256 * kKiB;
  static constexpr size_t kHeadroom = 64 * kKiB;  // before a read, for the start of a frame that came earlier
  static constexpr size_t kClosedRemembered = 1000;

  WorkerContext(size_t index, Scheduler& its_scheduler, Network& its_network, Coordinator& its_coordinator)
      : worker(index),
        scheduler(its_scheduler),
        network(its_network),
        coordinator(its_coordinator),
        workspaces(index, scheduler.now().time_since_epoch().count() + index) {}

  bool is_own_thread() const { return std::this_thread::get_id() == thread_; }

  MutableBytes scratch() const { return {memory_->data() + kHeadroom, kReadSize}; }
  MutableBytes cipher_scratch() const { return {memory_->data() + kHeadroom + kReadSize, kReadSize}; }

  void tidy_soon() { scheduler.wake_at(workspaces, scheduler.now() + 2s); }
  // Lua's blocks are small, so malloc keeps their pages when they are freed.
  void trim_heap_soon() {
    workspaces.trims_heap = true;
    tidy_soon();
  }
  bool memory_is_short(size_t besides = 0) const {
    return static_cast<int64_t>(besides) + coordinator.buffered.load(std::memory_order_relaxed) +
               Buffer::held_by_thread() - reported_bytes >
           coordinator.memory_limit.load(std::memory_order_relaxed);
  }

  const size_t worker;
  Scheduler& scheduler;
  Network& network;
  Coordinator& coordinator;

  Workspaces workspaces;
  IntrusiveList<Actor, &Actor::listed> connections;
  size_t connection_count = 0;
  IntrusiveList<Actor, &Actor::listed> mirrors;
  IntrusiveList<Actor, &Actor::listed> health_checks;
  IntrusiveList<Actor, &Actor::listed> tls_relays;
  std::weak_ptr<RelayTable> relay_table;                              // that the next relay joins
  std::multimap<std::pair<std::string_view, uint64_t>, Pool*> pools;  // by upstream and the hash of their login
  boost::circular_buffer<ConnectionInfo> closed{kClosedRemembered};

  int64_t reported_bytes = Buffer::held_by_thread();  // this thread's part of Coordinator::buffered
  WorkerPhase phase = WorkerPhase::serving;
  TimePoint reads_until = kNever;  // in a shutdown: when senders are read no more
  Gauges gauges;
  log::Throttle local_faults;
  LossLog losses{scheduler};

 private:
  std::thread::id thread_ = std::this_thread::get_id();

  // malloc would put it 16 bytes into a page, where the kernel's copy is much slower on AMD's Zen 3.
  struct alignas(4 * kKiB) Memory : std::array<char, kHeadroom + 2 * kReadSize> {};
  std::unique_ptr<Memory> memory_ = std::make_unique_for_overwrite<Memory>();
};

inline Actor::Actor(WorkerContext& home) : context(home), active(now()) {}
inline void Actor::wake() {
  assert(context.is_own_thread());
  context.scheduler.wake(*this);
}
inline void Actor::wake_at(TimePoint when) { context.scheduler.wake_at(*this, when); }
inline TimePoint Actor::now() const { return context.scheduler.now(); }

}  // namespace culvert
