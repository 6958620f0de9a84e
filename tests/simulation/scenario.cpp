#include "tests/simulation/scenario.h"

#include <algorithm>

namespace culvert::sim {
namespace {

using Fault = Session::Fault;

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
    : random_(seed),
      plan_(Plan::draw(random_)),
      world_(config(), plan_.workers, Books::watch_mirrors(plan_, history_)),
      checks_(plan_, world_, history_),
      books_(plan_, world_, history_) {
  world_.kernel.queue_size = plan_.queue_size;
}

void Scenario::run() {
  const TimePoint start = world_.now;
  run_with_faults();
  const bool mirrors_kept_up =
      !plan_.mirrors_fail && history_.stops + history_.crashes == 0 && world_.now - start < kMirrorPatience - 1s;
  run_to_the_end();
  checks_.after_run(mirrors_kept_up);
  books_.after_run();
  shut_down();
  checks_.after_shutdown();
}

void Scenario::run_with_faults() {
  listen();
  if (plan_.has_queue && plan_.servers_fail() && random_.one_in(2)) begin_outage();
  add_client();
  for (size_t count = 0; count < kStepsWithFaults; ++count) {
    inject_faults();
    if (!world_.is_stopping()) {
      if (clients_.size() < kMostClients && random_.one_in(30)) add_client();
      operate();
    }
    step();
    if (random_.one_in(4)) world_.now += random_.one_in(40) ? 700ms : 3ms;
  }
}

// The last stop settles what the links still keep.
void Scenario::run_to_the_end() {
  is_calm_ = true;
  for (Peer& peer : world_.peers) peer.reads = true;
  for (ServerSession& server : servers_) server.step(world_.now, true);
  world_.queue->is_full = false;
  listen();
  run_until([this] {
    return std::ranges::all_of(clients_, &Client::is_done) && world_.is_idle() &&
           world_.kernel.longest_unnoticed() == 0s;
  });
  world_.begin_stop(1h);
  run_until([this] { return !world_.is_stopping(); });
  accept();
  // Later ones are the next engine's health checks.
  const auto has_closed = [](const ServerHistory& server) { return server.peer->is_closed(); };
  run_until([&, count = std::ssize(history_.servers)] {
    return world_.is_idle() && std::all_of(history_.servers.begin(), history_.servers.begin() + count, has_closed);
  });
}

template <class Condition>
void Scenario::run_until(const Condition& is_met) {
  const TimePoint deadline = world_.now + 5min;
  for (uint64_t trace = 0; world_.is_upgrading() || !is_met();) {
    if (world_.now >= deadline) throw std::runtime_error("every connection comes to an end" + world_.describe());
    if (world_.is_upgrading()) world_.move_batch();
    step();
    world_.settle();
    checks_.at_rest();
    const bool is_quiet = std::exchange(trace, world_.kernel.trace()) == trace;
    world_.now = std::clamp(world_.next_turn(), world_.now, world_.now + (is_quiet ? 500ms : 20ms));
  }
}

void Scenario::shut_down() {
  world_.shut_down();
  accept();
  for (Peer& peer : world_.peers) peer.close();
}

void Scenario::listen() {
  closing_at_once_.clear();
  for (size_t server = 0; server < plan_.servers; ++server) world_.listen(server_address(server), plan_.server_tls);
  for (size_t outlet = 1; outlet <= plan_.mirrors; ++outlet) world_.listen(mirror_address(outlet), plan_.mirror_tls);
}

void Scenario::add_client() { clients_.emplace_back(clients_.size(), plan_, world_, checks_, random_); }

void Scenario::accept() {
  const auto accept_at = [this](const std::string& address, auto& sessions, auto... outlet) {
    while (Peer* peer = world_.try_accept(address)) {
      Session& session = sessions.emplace_back(*peer, outlet..., plan_, history_, checks_, random_);
      if (closing_at_once_.contains(address)) session.fail(Fault::kill, world_.now);
    }
  };
  for (size_t server = 0; server < plan_.servers; ++server) accept_at(server_address(server), servers_);
  for (size_t outlet = 1; outlet <= plan_.mirrors; ++outlet) accept_at(mirror_address(outlet), mirrors_, outlet);
}

void Scenario::step() {
  accept();
  for (Peer& peer : world_.peers) {
    if (!peer.is_closed() && (is_calm_ || !random_.one_in(3))) peer.pump();
  }
  for (Client& client : clients_) client.step(is_calm_);
  for (ServerSession& server : servers_) server.step(world_.now, is_calm_);
  for (MirrorSession& mirror : mirrors_) mirror.step(world_.now, is_calm_);
  servers_.remove_if(std::mem_fn(&Session::is_done));
  mirrors_.remove_if(std::mem_fn(&Session::is_done));
  Random* chance = is_calm_ ? nullptr : &random_;
  world_.kernel.carry(chance);
  world_.run_turns(chance);
  checks_.after_step();
}

void Scenario::inject_faults() {
  if (plan_.stalls && random_.one_in(10)) {
    Peer& peer = any_of(world_.peers, random_);
    peer.reads = random_.one_in(2);
  }
  if (plan_.pauses && !servers_.empty() && random_.one_in(80)) any_of(servers_, random_).fail(Fault::pause, world_.now);
  if (plan_.clients_fail && random_.one_in(60)) any_of(clients_, random_).fail();
  if (plan_.servers_fail()) {
    if (!servers_.empty() && random_.one_in(50)) any_of(servers_, random_).fail(draw_fault(false), world_.now);
    if (random_.one_in(40)) upset(server_address(random_.below(plan_.servers)), plan_.server_faults == Faults::any);
    if (plan_.has_queue && random_.one_in(150)) begin_outage();
  }
  if (plan_.mirrors_fail && plan_.mirrors > 0) {
    if (!mirrors_.empty() && random_.one_in(40)) any_of(mirrors_, random_).fail(draw_fault(true), world_.now);
    if (random_.one_in(40)) upset(mirror_address(1 + random_.below(plan_.mirrors)), true);
  }
  if (plan_.queue_fills && random_.one_in(30)) world_.queue->is_full ^= true;
}

Fault Scenario::draw_fault(bool is_mirror) {
  using enum Session::Fault;
  if (!is_mirror && plan_.server_faults == Faults::orderly) return random_.pick({half_close, close});
  if (plan_.peers_vanish && random_.one_in(2)) return vanish;
  if (!is_mirror && plan_.is_dedicated()) return random_.pick({reset, hang});
  return random_.pick({half_close, close, reset, kill, hang, hang, mute, cut_reply});
}

void Scenario::upset(const std::string& address, bool may_close) {
  const auto state = static_cast<FakeKernel::Port>(random_.below(3));
  world_.kernel.set_port(address, state);
  closing_at_once_.erase(address);
  if (may_close && state == FakeKernel::Port::listening && random_.one_in(2)) closing_at_once_.insert(address);
}

void Scenario::begin_outage() {
  for (size_t server = 0; server < plan_.servers; ++server) {
    world_.kernel.set_port(server_address(server),
                           random_.pick({FakeKernel::Port::refusing, FakeKernel::Port::silent}));
  }
  for (ServerSession& server : servers_) server.fail(Fault::half_close, world_.now);
}

bool Scenario::is_outage() {
  for (size_t server = 0; server < plan_.servers; ++server) {
    const FakeKernel::Port port = world_.kernel.port(server_address(server));
    // With `hash`, a server that is slow to answer gets up to 1 s before its messages are queued behind another's.
    if (port == FakeKernel::Port::listening || (port == FakeKernel::Port::silent && plan_.balance.starts_with("hash")))
      return false;
  }
  accept();
  return servers_.empty() && !plan_.peers_vanish;
}

// The last server always stays, so that there is one to use.
void Scenario::operate() {
  // An engine gives up its queue before it gives up a batch.
  if (plan_.upgrades && (!plan_.has_queue || world_.is_upgrading()) && random_.one_in(15)) world_.bounce_batch();
  if (world_.is_upgrading()) {
    if (random_.one_in(2)) world_.move_batch();
    return;
  }
  const size_t server = random_.below(plan_.servers);
  const bool may_go = server + 1 < plan_.servers;
  if (plan_.reloads && random_.one_in(40)) {
    ++revision_.number;
    revision_.listed[server] = !may_go || random_.one_in(2);
    world_.reload(config());
  } else if (plan_.drains && may_go && revision_.listed[server] && random_.one_in(20)) {
    const Drain drain = plan_.evicts ? Drain::closing : Drain::gently;
    world_.set_drain(upstream_name(0), server_address(server), random_.one_in(2) ? drain : Drain::no);
  } else if (plan_.upgrades && random_.one_in(50)) {
    const size_t workers = random_.one_in(3) ? 1 + random_.below(3) : world_.worker_count();
    history_.worker_changes += workers == world_.worker_count() ? 0 : 1;
    world_.begin_upgrade(workers);
  } else if (plan_.upgrades && random_.one_in(150)) {
    world_.fail_upgrade(&random_);
  } else if (plan_.restarts && random_.one_in(100)) {
    restart();
  } else if (plan_.has_queue && !world_.queue->is_full && world_.engine_count() == 1 && random_.one_in(20) &&
             is_outage()) {
    books_.check_outage();
  }
}

void Scenario::restart() {
  const std::vector<ConnectionInfo> closed = world_.closed_connections();
  for (ClientHistory& client : history_.clients) {
    client.was_cut_short |= std::ranges::none_of(closed, [&client](const auto& info) { return client.is(info); });
    // A TLS relay may still have the end of a connection that has closed, and does not outlast a stop for it.
    const Peer& peer = *client.peer;
    client.was_cut_short |= peer.has_tls() && !peer.is_closed() && peer.end == Peer::End::open && !peer.is_orphaned();
  }
  if (!plan_.crashes || random_.one_in(3)) {
    ++history_.stops;
    return world_.begin_stop(random_.pick({20ms, 200ms, 2000ms}));
  }
  // What a server has acknowledged is delivered, and culvert will not be there to hear otherwise.
  accept();
  for (ServerSession& server : servers_) server.read_everything();
  books_.note_crash();
  world_.crash();
}

}  // namespace culvert::sim
