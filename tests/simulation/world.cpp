#include "tests/simulation/world.h"

#include <sys/mman.h>

#include <numeric>

#include "config/config.h"
#include "tests/simulation/engine.h"

namespace culvert::sim {
namespace {

MigrationBatch take_batch(Engine& from, size_t& next_worker) {
  MigrationBatch batch;
  for (size_t asked = 0; asked < from.worker_count && batch.empty(); ++asked) {
    from.on(next_worker++ % from.worker_count, [&](Proxy& proxy) { batch = proxy.take_batch(from.frontends()); });
  }
  return batch;
}

void set_migrating(Engine& engine, bool migrating) {
  if (migrating) engine.set_queues({});
  engine.each([migrating](Proxy& proxy) { proxy.set_migrating(migrating); });
}

void add_closed(Engine& engine, std::vector<ConnectionInfo>& all) {
  engine.each([&all](Proxy& proxy) { std::ranges::copy(proxy.closed_connections(), std::back_inserter(all)); });
}

}  // namespace

World::World(std::string yaml, size_t workers, StageCompiler compile)
    : lease_file_(memfd_create("leases", MFD_CLOEXEC)),
      yaml_(std::move(yaml)),
      compile_(std::move(compile)),
      held_before_(Buffer::held_by_thread()) {
  Buffer::drop_spares();  // an earlier world's would change the sizes of this one's buffers
  start(workers);
}

void World::start(size_t workers) {
  const LoadedSpec spec = load();
  engines_.push_back(
      std::make_unique<Engine>(kernel, spec, queues_, workers, lease_file_.get(), EngineState(), compile_));
}

World::~World() = default;

// Afresh each time: certificates remember TLS sessions, so a seed would otherwise depend on those before it.
LoadedSpec World::load() {
  LoadedSpec spec = config::load_text(yaml_, "/simulated.yaml");
  queues_.clear();
  for (const auto& upstream : spec.upstreams) {
    counted_by_retired_.try_emplace(upstream->name);
    if (upstream->queue) queues_.emplace(upstream->name, queue);
  }
  return spec;
}

Peer& World::connect(const std::string& listener, const std::string& ip) {
  const auto [near, far] = kernel.socket_pair();
  run_turns();
  engine().accept(listener, far, {*IpAddress::parse(ip), static_cast<uint16_t>(40000 + peers.size())});
  return peers.emplace_back(kernel, near);
}

void World::listen(const std::string& address, TlsVersion tls) {
  kernel.set_port(address, FakeKernel::Port::listening);
  server_tls_[address] = tls;
}

Peer* World::try_accept(const std::string& address) {
  const std::optional<int> socket = kernel.accept(address);
  if (!socket) return nullptr;
  Peer& peer = peers.emplace_back(kernel, *socket);
  peer.secure(TlsLayer::Role::server, server_tls_[address]);
  return &peer;
}

Peer& World::accept(const std::string& address) {
  settle();
  Peer* peer = try_accept(address);
  if (!peer) throw std::runtime_error("nobody connected to " + address);
  settle();
  return *peer;
}

void World::reload(std::string yaml) {
  log::debug("a reload");
  yaml_ = std::move(yaml);
  const LoadedSpec spec = load();
  engine().configure(spec, queues_);
}

void World::set_drain(const std::string& upstream, const std::string& server, Drain drain) {
  engine().set_drain(upstream, server, drain);
}

void World::begin_upgrade(size_t workers) {
  log::debug("an upgrade begins");
  Engine& old = engine();
  engines_.push_back(std::make_unique<Engine>(kernel, load(), QueueStores(), workers, lease_file_.get(),
                                              HandOver::transfer(old.state()), compile_));
  hand_over_ = std::make_unique<HandOver>(old, engine());
  set_migrating(old, true);
  run_turns();
}

void World::move_batch() {
  Engine& old = hand_over_->from();
  if (MigrationBatch batch = take_batch(old, next_mover_); !batch.empty())
    return hand_over_->transfer(std::move(batch));
  if (old.count([](Proxy& proxy) { return proxy.waiting_to_migrate(Mobility::ending); }) > 0) return;
  log::debug("the upgrade ends");
  hand_over_.reset();
  old.each(&Proxy::stop);
  engine().set_queues(queues_);
}

void World::bounce_batch() {
  Engine& owner = hand_over_ ? hand_over_->from() : engine();
  owner.adopt(take_batch(owner, next_mover_));
}

void World::upgrade() {
  begin_upgrade(worker_count());
  for (move_batch(); is_upgrading(); move_batch()) advance(1ms);
}

void World::fail_upgrade(Random* random) {
  log::debug("an upgrade begins, and fails");
  set_migrating(engine(), true);
  run_turns(random);
  set_migrating(engine(), false);
  engine().set_queues(queues_);
}

void World::begin_stop(Duration timeout) {
  log::debug("a stop begins");
  stop_deadline_ = now + timeout;
  for (const auto& engine : engines_) {
    engine->each(&Proxy::stop);
    engine->each([read_until = now + timeout / 2](Proxy& proxy) { proxy.begin_shutdown(read_until); });
  }
}

void World::continue_stop() {
  const auto all_are_finished = [this] { return std::ranges::all_of(engines_, &Engine::is_finished); };
  if (!all_are_finished() && now < stop_deadline_) return;
  // No process could count for a reset that is still on its way when it exits.
  kernel.carry();
  for (const auto& engine : engines_) {
    for (size_t worker = 0; worker < engine->worker_count; ++worker) engine->run_turn(worker, now, nullptr);
  }
  const bool is_finished = all_are_finished();
  if (!is_finished && now < stop_deadline_) return;
  log::debug("the stop ends{}", is_finished ? "" : " at its deadline");
  overdue_stops_ += is_finished ? 0 : 1;
  stop_deadline_ = kNever;
  for (const auto& engine : engines_) {
    engine->deliver_mail();
    engine->each(&Proxy::reset_all);
  }
  // A relay outlasts the engine that has its connection.
  const auto relays = [](const auto& engine) { return engine->count(&Proxy::has_tls_relays) > 0; };
  for (; std::ranges::any_of(engines_, relays); now += 1ms) {
    for (const auto& engine : engines_) {
      for (size_t worker = 0; worker < engine->worker_count; ++worker) engine->run_turn(worker, now, nullptr);
    }
  }
  for (const auto& engine : engines_) keep_records(*engine);
  queue->close();
  const size_t workers = worker_count();
  shut_down();
  start(workers);
}

void World::crash() {
  log::debug("a crash");
  for (const auto& engine : engines_) engine->deliver_mail();
  for (ConnectionInfo& info : open_connections()) {
    info.ending = {CloseReason::shutdown};
    closed_by_retired_.push_back(std::move(info));
  }
  for (const auto& engine : engines_) {
    keep_records(*engine);
    engine->crash();
  }
  const size_t workers = worker_count();
  shut_down();
  queue->reopen();
  stop_deadline_ = kNever;
  start(workers);
}

void World::shut_down() {
  hand_over_.reset();
  engines_.clear();
}

bool World::run_turns(Random* random) {
  bool had_work = (!random || random->one_in(4)) && queue->work();
  for (const auto& engine : engines_) {
    for (size_t worker = 0; worker < engine->worker_count; ++worker) {
      had_work |= (random && random->one_in(3)) || engine->run_turn(worker, now, random);
    }
  }
  retire_old_engines();
  if (is_stopping()) continue_stop();
  queue->check_use();
  return had_work;
}

void World::retire_old_engines() {
  engines_.remove_if([this](const auto& old) {
    const bool is_handing_over = hand_over_ && old.get() == &hand_over_->from();
    if (old.get() == &engine() || is_handing_over || !old->is_finished()) return false;
    old->each(&Proxy::reset_all);
    if (old->count(&Proxy::has_tls_relays) > 0) return false;
    log::debug("an old engine exits");
    keep_records(*old);
    engine().tallies().add(HandOver::transfer(old->tallies().report()));
    return true;
  });
}

void World::keep_records(Engine& exiting) {
  add_closed(exiting, closed_by_retired_);
  shed_by_retired_ += exiting.shed_count();
  for (auto& [upstream, sum] : counted_by_retired_) sum += exiting.counters(upstream);
}

void World::settle() {
  for (int round = 0; round < 100'000; ++round) {
    bool happened = run_turns();
    for (Peer& peer : peers) happened |= peer.pump();
    happened |= kernel.carry();
    if (!happened && !run_turns()) return;
  }
  throw std::runtime_error("no loop spins" + describe());
}

void World::advance(Duration time) {
  const TimePoint end = now + time;
  for (settle(); now < end; settle()) now = std::min(end, next_turn());
}

TimePoint World::next_turn() const {
  TimePoint next = std::min(stop_deadline_, kernel.next_timeout());
  for (const auto& engine : engines_) next = std::min(next, engine->next_turn());
  return next;
}

size_t World::worker_count() const { return engine().worker_count; }

bool World::is_idle() {
  return engine_count() == 1 && engine().is_finished() && engine().count(&Proxy::has_tls_relays) == 0 && queue->empty();
}

std::string World::describe() {
  std::string text = is_upgrading() ? "\nan upgrade is under way" : "";
  if (!queue->empty()) text += "\nthe queue is not empty";
  for (const auto& engine : engines_) {
    text += fmt::format("\nengine, with {} bytes buffered", engine->buffered.load());
    engine->each([&text](Proxy& proxy) {
      text += fmt::format("\n  worker {}, finished: {}, to move: {}", proxy.worker(), proxy.is_finished(),
                          proxy.waiting_to_migrate(Mobility::ending));
      for (const ConnectionInfo& info : proxy.open_connections()) {
        text += fmt::format("\n    connection {}: {} requests, {} replies, {} bytes held", info.id,
                            info.requests.messages, info.replies.messages, info.buffered);
      }
    });
  }
  return text;
}

std::vector<ConnectionInfo> World::open_connections() {
  std::vector<ConnectionInfo> all;
  for (const auto& engine : engines_) {
    engine->each([&all](Proxy& proxy) { std::ranges::copy(proxy.open_connections(), std::back_inserter(all)); });
  }
  return all;
}

std::vector<ConnectionInfo> World::closed_connections() {
  std::vector<ConnectionInfo> all = closed_by_retired_;
  for (const auto& engine : engines_) add_closed(*engine, all);
  return all;
}

ConnectionInfo World::last_closed() {
  settle();
  const std::vector<ConnectionInfo> closed = closed_connections();
  if (closed.empty()) throw std::runtime_error("no connection has closed");
  return closed.back();
}

size_t World::shed_count() const {
  size_t count = shed_by_retired_;
  for (const auto& engine : engines_) count += engine->shed_count();
  return count;
}

UpstreamCounters World::counters(const std::string& upstream) const {
  UpstreamCounters sum = counted_by_retired_.at(upstream);
  for (const auto& engine : engines_) sum += engine->counters(upstream);
  return sum;
}

uint64_t World::lost(const std::string& upstream) const {
  const auto by_reason = counters(upstream).lost;
  return std::reduce(by_reason.begin(), by_reason.end());
}

std::map<std::string, uint64_t> World::counted(const std::string& name) const {
  std::map<std::string, uint64_t> sums;
  for (const auto& engine : engines_) {
    for (const Counted& counted : engine->tallies().report()) {
      if (counted.name == name && counted.count > 0) sums[counted.value] += counted.count;
    }
  }
  return sums;
}

int64_t World::buffered() const {
  int64_t bytes = 0;
  for (const auto& engine : engines_) bytes += engine->buffered;
  return bytes;
}

int64_t World::held() const { return Buffer::held_by_thread() - held_before_; }

}  // namespace culvert::sim
