#include "tests/simulation/world.h"

#include <sys/mman.h>

namespace culvert::sim {

void Peer::close(bool reset) {
  if (!is_closed()) kernel_.close(std::exchange(socket_, -1), reset);
}

bool Peer::pump() {
  if (is_closed() || end == End::reset) return false;
  bool happened = false;
  const auto note = [&](ssize_t result) {
    if (result == -EAGAIN) return size_t{0};
    happened = true;
    if (result < 0) end = End::reset;
    return static_cast<size_t>(std::max<ssize_t>(result, 0));
  };
  static std::array<char, 64 * kKiB> scratch;
  for (ssize_t result = 1; reads && end == End::open && result > 0;) {
    result = kernel_.read(socket_, scratch);
    received.append(scratch.data(), note(result));
    if (result == 0) end = End::fin;
  }
  if (reads && end == End::fin && kernel_.take_error(socket_) != 0) unsent_.clear();
  if (!unsent_.empty()) unsent_.erase(0, note(kernel_.write(socket_, unsent_)));
  if (unsent_.empty() && finishes_ && !std::exchange(has_finished_, true)) {
    kernel_.end_writing(socket_);
    happened = true;
  }
  return happened;
}

World::World(const std::string& yaml, size_t workers)
    : lease_file_(memfd_create("leases", MFD_CLOEXEC)), spec_(&spec_of(yaml)) {
  engines_.push_back(std::make_unique<Engine>(kernel, *spec_, workers, lease_file_.get(), EngineState()));
}

Peer& World::connect(const std::string& listener, const std::string& ip) {
  const auto [near, far] = kernel.socket_pair();
  run_turns();
  engine().accept(listener, far, {*IpAddress::parse(ip), static_cast<uint16_t>(40000 + peers.size())});
  return peers.emplace_back(kernel, near);
}

Peer* World::try_accept(const std::string& address) {
  const std::optional<int> socket = kernel.accept(address);
  return socket ? &peers.emplace_back(kernel, *socket) : nullptr;
}

Peer& World::accept(const std::string& address) {
  settle();
  Peer* peer = try_accept(address);
  if (!peer) throw std::runtime_error("nobody connected to " + address);
  settle();
  return *peer;
}

void World::reload(const std::string& yaml) {
  spec_ = &spec_of(yaml);
  engine().configure(*spec_);
}

void World::begin_upgrade(size_t workers) {
  giver_ = &engine();
  engines_.push_back(std::make_unique<Engine>(kernel, *spec_, workers, lease_file_.get(), giver_->state()));
  giver_->each([](Proxy& proxy) { proxy.set_moving(true); });
  run_turns();
}

MigrationBatch World::take_batch(Engine& from) {
  MigrationBatch batch;
  for (size_t asked = 0; asked < from.worker_count && batch.empty(); ++asked) {
    batch = from.proxy(next_mover_++ % from.worker_count).take_batch();
  }
  return batch;
}

void World::move_batch() {
  if (MigrationBatch batch = take_batch(*giver_); !batch.empty()) return engine().take_over(std::move(batch));
  if (giver_->count(&Proxy::waiting_to_move) == 0) std::exchange(giver_, nullptr)->each(&Proxy::stop);
}

void World::bounce_batch() {
  Engine& owner = giver_ ? *giver_ : engine();
  owner.take_back(take_batch(owner));
}

void World::upgrade() {
  begin_upgrade(engine().worker_count);
  for (move_batch(); is_upgrading(); move_batch()) advance(1ms);
}

bool World::run_turns(Random* random) {
  bool had_work = false;
  for (const auto& engine : engines_) {
    for (size_t worker = 0; worker < engine->worker_count; ++worker) {
      had_work |= (random && (*random)() % 3 == 0) || engine->run_turn(worker, now, random);
    }
  }
  engines_.remove_if([this](const auto& old) {
    return old.get() != &engine() && old.get() != giver_ &&
           old->count([](Proxy& proxy) { return !proxy.is_finished(); }) == 0;
  });
  return had_work;
}

void World::settle() {
  for (int round = 0; round < 100'000; ++round) {
    bool happened = run_turns();
    for (Peer& peer : peers) happened |= peer.pump();
    happened |= kernel.carry();
    if (!happened && !run_turns()) return;
  }
  throw std::runtime_error("a loop spins");
}

void World::advance(Duration time) {
  const TimePoint end = now + time;
  for (settle(); now < end; settle()) now = std::min(end, next_turn());
}

TimePoint World::next_turn() const {
  TimePoint next = kNever;
  for (const auto& engine : engines_) next = std::min(next, engine->next_turn());
  return next;
}

std::string World::describe() {
  std::string text = is_upgrading() ? "\nan upgrade is under way" : "";
  for (const auto& engine : engines_) {
    text += "\nengine";
    engine->each([&text](Proxy& proxy) {
      text += fmt::format("\n  worker {}, finished: {}, to move: {}", proxy.worker(), proxy.is_finished(),
                          proxy.waiting_to_move());
      for (const ConnectionInfo& info : proxy.open_connections()) {
        text += fmt::format("\n    connection {}: {} requests, {} replies, {} bytes held", info.id,
                            info.requests.messages, info.replies.messages, info.buffered);
      }
    });
  }
  return text;
}

ConnectionInfo World::last_closed() {
  settle();
  std::vector<ConnectionInfo> closed;
  engine().each([&closed](Proxy& proxy) { std::ranges::copy(proxy.closed_connections(), std::back_inserter(closed)); });
  if (closed.empty()) throw std::runtime_error("no connection has closed");
  return closed.back();
}

}  // namespace culvert::sim
