#include "tests/simulation/scenario.h"

#include <algorithm>

namespace culvert::sim {
namespace {

constexpr size_t kMostClients = 6;
constexpr size_t kStepsWithFaults = 250;
// How long culvert waits for a mirror: to connect, and to take the rest once its client has gone.
constexpr Duration kMirrorPatience = 5s;

template <class Item>
Item& any_of(std::list<Item>& items, Random& random) {
  return *std::next(items.begin(), static_cast<ptrdiff_t>(random.below(items.size())));
}

}  // namespace

Scenario::Scenario(uint64_t seed)
    : random_(seed), plan_(Plan::draw(random_)), world_(config(), plan_.workers), checks_(plan_, world_) {
  world_.kernel.queue_size = plan_.queue_size;
}

void Scenario::run() {
  const TimePoint start = world_.now;
  run_with_faults();
  const bool mirrors_kept_up = !plan_.mirrors_fail && world_.now - start < kMirrorPatience - 1s;
  run_to_the_end();
  checks_.after_run(mirrors_kept_up);
  shut_down();
  checks_.after_shutdown();
}

void Scenario::run_with_faults() {
  listen();
  add_client();
  for (size_t count = 0; count < kStepsWithFaults; ++count) {
    if (clients_.size() < kMostClients && random_.one_in(30)) add_client();
    inject_faults();
    operate();
    step();
    if (random_.one_in(4)) world_.now += random_.one_in(40) ? 700ms : 3ms;
  }
}

void Scenario::run_to_the_end() {
  is_calm_ = true;
  for (Peer& peer : world_.peers) peer.reads = true;
  listen();
  const TimePoint deadline = world_.now + 2min;
  for (TimePoint quiet_until = kNever; world_.now < quiet_until; step()) {
    if (world_.now >= deadline) {
      throw std::runtime_error("every connection comes to an end, and gives back its memory" + world_.describe());
    }
    if (world_.is_upgrading()) world_.move_batch();
    const bool is_over = std::ranges::all_of(clients_, &Client::is_done) && world_.is_idle() && world_.buffered() == 0;
    if (is_over) quiet_until = std::min(quiet_until, world_.now + 50ms);
    world_.settle();
    checks_.at_rest();
    world_.now = std::clamp(world_.next_turn(), world_.now, world_.now + 20ms);
  }
}

void Scenario::shut_down() {
  world_.shut_down();
  accept();
  for (Peer& peer : world_.peers) peer.close();
}

void Scenario::listen() {
  for (size_t server = 0; server < kServers; ++server) world_.listen(server_address(server), plan_.server_tls);
  for (size_t mirror = 0; mirror < plan_.mirrors; ++mirror) world_.listen(mirror_address(mirror), plan_.mirror_tls);
}

void Scenario::add_client() {
  clients_.emplace_back(clients_.size(), revision_.number, plan_, world_, checks_, random_);
}

void Scenario::accept() {
  for (size_t server = 0; server < kServers; ++server) {
    while (Peer* peer = world_.try_accept(server_address(server)))
      servers_.emplace_back(*peer, plan_, checks_, random_);
  }
  for (size_t mirror = 0; mirror < plan_.mirrors; ++mirror) {
    while (Peer* peer = world_.try_accept(mirror_address(mirror)))
      mirrors_.emplace_back(*peer, mirror, checks_, random_);
  }
}

void Scenario::step() {
  accept();
  for (Peer& peer : world_.peers) {
    if (!peer.is_closed() && (is_calm_ || !random_.one_in(3))) peer.pump();
  }
  for (Client& client : clients_) client.step(is_calm_);
  for (ServerSession& server : servers_) server.step(is_calm_);
  for (MirrorSession& mirror : mirrors_) mirror.step();
  servers_.remove_if(std::mem_fn(&ServerSession::is_done));
  mirrors_.remove_if(std::mem_fn(&MirrorSession::is_done));
  Random* chance = is_calm_ ? nullptr : &random_;
  world_.kernel.carry(chance);
  world_.run_turns(chance);
  checks_.after_step();
}

void Scenario::inject_faults() {
  const auto upset = [this](const std::string& address) {
    world_.kernel.set_port(address, static_cast<FakeKernel::Port>(random_.below(3)));
  };
  if (plan_.stalls && random_.one_in(10)) {
    Peer& peer = any_of(world_.peers, random_);
    peer.reads = random_.one_in(2);
  }
  if (plan_.clients_fail && random_.one_in(60)) any_of(clients_, random_).fail();
  if (plan_.servers_fail) {
    if (!servers_.empty() && random_.one_in(60)) any_of(servers_, random_).fail();
    if (random_.one_in(40)) upset(server_address(random_.below(kServers)));
  }
  if (plan_.mirrors_fail && plan_.mirrors > 0) {
    if (!mirrors_.empty() && random_.one_in(40)) any_of(mirrors_, random_).fail();
    if (random_.one_in(40)) upset(mirror_address(random_.below(plan_.mirrors)));
  }
}

// The last server always stays, so that there is one to use.
void Scenario::operate() {
  if (plan_.upgrades && random_.one_in(15)) world_.bounce_batch();
  if (world_.is_upgrading()) {
    if (random_.one_in(2)) world_.move_batch();
    return;
  }
  const size_t server = random_.below(kServers - 1);
  if (plan_.reloads && random_.one_in(40)) {
    ++revision_.number;
    revision_.listed[server] = random_.one_in(2);
    world_.reload(config());
  } else if (plan_.drains && revision_.listed[server] && random_.one_in(30)) {
    world_.set_drained("pool", server_address(server), random_.one_in(2));
  } else if (plan_.upgrades && random_.one_in(50)) {
    world_.begin_upgrade(random_.one_in(3) ? 1 + random_.below(3) : world_.worker_count());
  }
}

}  // namespace culvert::sim
