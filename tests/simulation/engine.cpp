#include "tests/simulation/engine.h"

#include <numeric>

#include "config/config.h"
#include "daemon/handover/codec.h"
#include "tests/simulation/allocations.h"

namespace culvert::sim {
namespace {

// Has a proxy add to Coordinator::buffered what its thread has taken since it last did so.
void report_memory(Proxy& proxy) { proxy.holdings(); }

// As a Unix socket would, this gives the receiver descriptors of its own.
template <class Body>
Body receive(const handover::Frame& frame, std::span<const handover::RouteRef> routes = {}) {
  std::vector<Descriptor> descriptors;
  descriptors.reserve(frame.descriptors.size());
  for (const int fd : frame.descriptors) descriptors.emplace_back(fd >= FakeKernel::kFirstSocket ? fd : dup(fd));
  return std::get<Body>(handover::decode(frame.bytes, std::move(descriptors), routes));
}

}  // namespace

Engine::Engine(FakeKernel& kernel, const LoadedSpec& spec, const QueueStores& queues, size_t workers, int lease_file,
               const EngineState& state, StageCompiler compile)
    : Coordinator(workers, lease_file),
      kernel_(kernel),
      upstreams_(workers, state),
      listeners_(workers, std::make_shared<DescriptorBudget>(), upstreams_, std::move(compile)),
      next_id_(state.next_connection_id) {
  while (workers_.size() < workers) workers_.emplace_back(kernel, workers_.size(), *this);
  configure(spec, queues);
}

void Engine::configure(const LoadedSpec& spec, const QueueStores& queues) {
  memory_limit = static_cast<int64_t>(spec.memory_limit.value_or(INT64_MAX));
  update(upstreams_.configure(spec, queues, listeners_.routes_in_use()));
  const RouteChanges changes = listeners_.configure(spec);
  each([&](Proxy& proxy) { proxy.follow(changes, *listeners_.frontends()); });
}

void Engine::update(const ViewUpdates& updates) {
  if (!updates.empty()) each([&updates](Proxy& proxy) { proxy.update(updates); });
}

void Engine::accept(const std::string& listener, int socket, const Endpoint& client) {
  const std::shared_ptr<const Frontend>& frontend = listeners_.frontends()->at(listener);
  const uint64_t id = next_id_++;
  kernel_.keep_alive(socket, frontend->spec->connection.keepalive);  // as it would inherit from the listening socket
  on(id % worker_count, [&](Proxy& proxy) {
    proxy.accept({id, Descriptor(socket), client, frontend, Admission(frontend->listener, 2)});
  });
}

void Engine::set_drain(const std::string& upstream, const std::string& server, Drain drain) {
  upstreams_.set_drain(upstream, server, drain);
  each(&Proxy::review);
}

EngineState Engine::state() const {
  EngineState state{.next_connection_id = next_id_};
  upstreams_.save(state);
  return state;
}

UpstreamCounters Engine::counters(const std::string& upstream) const try {
  UpstreamCounters sum;
  for (size_t worker = 0; worker < worker_count; ++worker) {
    if (const UpstreamCounters* part = upstreams_.upstream(upstream)->counters_if_used(worker)) sum += *part;
  }
  return sum;
} catch (const std::out_of_range&) {
  return {};  // only another engine's file names it
}

void Engine::crash() {
  for (WorkerSlot& slot : workers_) slot.network.crash();
}

void Engine::deliver_mail() {
  for (WorkerSlot& slot : workers_) on(slot.proxy.worker(), [&](Proxy&) { deliver_mail(slot); });
}

void Engine::deliver_mail(WorkerSlot& slot) {
  for (; !slot.mail.empty(); slot.mail.pop_front()) {
    slot.proxy.adopt(std::move(slot.mail.front()), *listeners_.frontends());
  }
}

bool Engine::run_turn(size_t worker, TimePoint now, Random* random) {
  WorkerSlot& slot = workers_[worker];
  for (WorkerSlot& any : workers_) any.scheduler.set_now(now);
  for (const auto& task : std::exchange(tasks_[worker], {})) task();
  kernel_.poll(slot.scheduler);
  if (random && random->one_in(4)) kernel_.carry(random);  // the world goes on after the poll
  const bool has_work = review_is_due_ || shedding_is_due_ || !slot.mail.empty() || slot.scheduler.next_turn() <= now;
  if (std::exchange(review_is_due_, false)) each(&Proxy::review);
  if (std::exchange(shedding_is_due_, false)) shed();
  enter(slot);
  deliver_mail(slot);
  const AllocationScope scope(AllocationScope::counted);
  slot.proxy.run_turn();
  slot.held_at_exit = Buffer::held_by_thread();
  return has_work;
}

TimePoint Engine::next_turn() const {
  if (std::ranges::any_of(tasks_, [](const auto& entry) { return !entry.second.empty(); })) {
    return workers_.front().scheduler.now();
  }
  TimePoint next = kNever;
  for (const WorkerSlot& slot : workers_) next = std::min(next, slot.scheduler.next_turn());
  return next;
}

// Buffers are counted by thread, and all workers share this one. So a worker first reports what the others have taken
// since it last ran, and that report is discarded.
void Engine::enter(WorkerSlot& slot) {
  if (slot.held_at_exit == Buffer::held_by_thread()) return;
  const int64_t before = buffered;
  report_memory(slot.proxy);
  buffered = before;
  slot.held_at_exit = Buffer::held_by_thread();
}

void Engine::on(size_t worker, const std::function<void(Proxy&)>& task) {
  WorkerSlot& slot = workers_[worker];
  enter(slot);
  task(slot.proxy);
  if (std::exchange(slot.held_at_exit, Buffer::held_by_thread()) != Buffer::held_by_thread()) report_memory(slot.proxy);
}

void Engine::each(const std::function<void(Proxy&)>& task) {
  for (size_t worker = 0; worker < worker_count; ++worker) on(worker, task);
}

size_t Engine::count(const std::function<size_t(Proxy&)>& of_proxy) {
  size_t sum = 0;
  for (WorkerSlot& slot : workers_) sum += of_proxy(slot.proxy) + slot.mail.size();
  return sum;
}

bool Engine::is_finished() {
  return count([](Proxy& proxy) { return proxy.is_finished() ? 0 : 1; }) == 0;
}

void Engine::shed() {
  std::vector<std::vector<Holding>> holdings;
  each([&holdings](Proxy& proxy) { holdings.push_back(proxy.holdings()); });
  const std::vector<size_t> victims = pick_victims(holdings);
  shed_count_ += std::reduce(victims.begin(), victims.end());
  each([&victims](Proxy& proxy) { proxy.shed(victims[proxy.worker()]); });
}

void Engine::adopt(MigrationBatch batch) {
  listeners_.admit_all(batch);
  on(batch.worker % worker_count, [&](Proxy& proxy) { proxy.adopt(std::move(batch), *listeners_.frontends()); });
}

std::shared_ptr<const Route> Engine::revive_route(const LoadedSpec& excerpt, const std::string& key) {
  update(upstreams_.revive(excerpt));
  return listeners_.revive(excerpt, key);
}

EngineState HandOver::transfer(EngineState state) {
  return receive<handover::Sockets>(handover::encode(handover::Sockets{.state = std::move(state)})).state;
}

std::vector<Counted> HandOver::transfer(std::vector<Counted> counted) {
  return receive<handover::Finish>(handover::encode(handover::Finish{{.counted = std::move(counted)}})).totals.counted;
}

void HandOver::transfer(MigrationBatch batch) {
  handover::Routes unsent;
  const handover::Message offer = handover::Offer{std::move(batch)};  // the frame borrows its descriptors
  const handover::Frame frame = handover::encode(offer, [&](const handover::RouteRef& route) {
    const auto [entry, is_new] = numbers_.try_emplace(route, numbers_.size());
    if (is_new) {
      unsent.keys.push_back(route->key);
      unsent.excerpts.push_back(
          config::excerpt(route->listener->name(), route->settings, route->spec, route->upstream_specs));
    }
    return entry->second;
  });
  const auto routes = receive<handover::Routes>(handover::encode(std::move(unsent)));
  for (size_t index = 0; index < routes.excerpts.size(); ++index) {
    revived_.push_back(to_.revive_route(config::load_excerpt(routes.excerpts[index]), routes.key_of(index)));
  }
  to_.adopt(receive<handover::Offer>(frame, revived_).batch);
}

}  // namespace culvert::sim
