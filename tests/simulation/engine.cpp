#include "tests/simulation/engine.h"

#include "config/config.h"

namespace culvert::sim {
namespace {

template <class Load>
const Spec& loaded_once(const std::string& text, const Load& load) {
  static std::map<std::string, Spec> known;
  auto found = known.find(text);
  if (found == known.end()) found = known.emplace(text, load(text)).first;
  return found->second;
}

}  // namespace

const Spec& spec_of(const std::string& yaml) {
  return loaded_once(yaml, [](const std::string& text) { return config::load_text(text, "/simulated.yaml"); });
}

Engine::Engine(FakeKernel& kernel, const Spec& spec, size_t workers, int lease_file, const EngineState& state)
    : Coordinator(workers, lease_file),
      kernel_(kernel),
      upstreams_(workers, state),
      listeners_(workers, std::make_shared<DescriptorBudget>(), upstreams_),
      next_id_(state.next_connection_id) {
  while (workers_.size() < workers) workers_.emplace_back(kernel, workers_.size(), *this);
  configure(spec);
}

void Engine::configure(const Spec& spec) {
  update(upstreams_.configure(spec));
  listeners_.configure(spec);
}

void Engine::update(const ViewUpdates& updates) {
  if (!updates.empty()) each([&updates](Proxy& proxy) { proxy.update(updates); });
}

void Engine::accept(const std::string& listener, int socket, const Endpoint& client) {
  const std::shared_ptr<const Frontend>& frontend = listeners_.frontends()->at(listener);
  const uint64_t id = next_id_++;
  proxy(id % worker_count).accept({id, Descriptor(socket), client, frontend, Admission(frontend->listener, 2)});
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

bool Engine::run_turn(size_t worker, TimePoint now, Random* random) {
  WorkerSlot& slot = workers_[worker];
  for (WorkerSlot& any : workers_) any.scheduler.set_now(now);
  kernel_.poll(slot.scheduler);
  if (random && (*random)() % 4 == 0) kernel_.carry(random);  // the world goes on after the poll
  const bool has_work = review_is_due_ || !slot.mail.empty() || slot.scheduler.next_turn() <= now;
  if (std::exchange(review_is_due_, false)) each(&Proxy::review);
  for (MigrationBatch& batch : std::exchange(slot.mail, {}))
    slot.proxy.adopt(std::move(batch), *listeners_.frontends());
  slot.proxy.run_turn();
  return has_work;
}

TimePoint Engine::next_turn() const {
  TimePoint next = kNever;
  for (const WorkerSlot& slot : workers_) next = std::min(next, slot.scheduler.next_turn());
  return next;
}

void Engine::each(const std::function<void(Proxy&)>& task) {
  for (WorkerSlot& slot : workers_) task(slot.proxy);
}

size_t Engine::count(const std::function<size_t(Proxy&)>& of_proxy) {
  size_t sum = 0;
  for (WorkerSlot& slot : workers_) sum += of_proxy(slot.proxy) + slot.mail.size();
  return sum;
}

void Engine::take_back(MigrationBatch batch) {
  listeners_.admit_all(batch);
  const size_t worker = batch.worker % worker_count;
  proxy(worker).adopt(std::move(batch), *listeners_.frontends());
}

void Engine::take_over(MigrationBatch batch) {
  for (ConnectionRecord& record : batch.connections) {
    record.admission = {};
    revive(record.route);
  }
  for (SharedLinkRecord& record : batch.shared_links) revive(record.route);
  for (QueueRecord& record : batch.queues) revive(record.route);
  take_back(std::move(batch));
}

void Engine::revive(std::shared_ptr<const Route>& route) {
  if (!route) return;
  const Spec& excerpt =
      loaded_once(config::excerpt(route->listener->name(), route->settings, route->spec, route->upstream_specs),
                  config::load_excerpt);
  update(upstreams_.revive(excerpt));
  route = listeners_.revive(excerpt);
}

}  // namespace culvert::sim
