#include "tests/simulation/scenario.h"

#include <fmt/format.h>

namespace culvert::sim {
namespace {

constexpr size_t kServers = 3;
constexpr size_t kMostClients = 6;
constexpr size_t kTurbulentSteps = 250;

// A message is a 2-byte id, which every client reuses, then its client, its number, and filling made from those.
constexpr size_t kClientAt = 2;
constexpr size_t kNumberAt = 3;

void require(bool holds, const char* promise) {
  if (!holds) throw std::runtime_error(promise);
}

std::string server_address(size_t server) { return fmt::format("127.0.0.1:{}", 7001 + server); }

std::string framed(Bytes message, size_t prefix) {
  std::string frame(prefix, 0);
  for (size_t at = prefix, size = message.size(); at-- > 0; size >>= 8) frame[at] = static_cast<char>(size);
  return frame += message;
}

std::optional<std::string> take_message(std::string& stream, size_t prefix) {
  size_t size = 0;
  for (const char byte : Bytes(stream).substr(0, prefix)) size = size << 8 | static_cast<uint8_t>(byte);
  if (stream.size() < prefix + size) return std::nullopt;
  std::string message = stream.substr(prefix, size);
  stream.erase(0, prefix + size);
  return message;
}

}  // namespace

Scenario::Scenario(uint64_t seed) : random_(seed), plan_(make_plan()), world_(config(), plan_.workers) {
  world_.kernel.queue_size = plan_.largest_message > 1000 ? (one_in(2) ? 128 * kKiB : 8 * kKiB) : 8 << below(8);
  for (size_t server = 0; server < kServers; ++server) world_.listen(server_address(server));
}

Scenario::Plan Scenario::make_plan() {
  const auto pick = [this](std::vector<std::string> choices) { return std::move(choices[below(choices.size())]); };
  Plan plan{.kind = static_cast<Kind>(below(6))};
  plan.server_prefix = plan.kind != Kind::bytes && one_in(2) ? 4 : 2;
  plan.largest_message = one_in(12) ? 60'000 : 60;
  plan.workers = 1 + below(3);
  plan.balance = pick({"round_robin", "least", "hash"});
  if (plan.kind >= Kind::one_way) {
    if (one_in(2)) plan.connections = 1 + below(2);
    plan.options = pick({"", "", ", request_gap: 2ms"});
    if (plan.kind != Kind::one_way) plan.options += pick({"", ", max_in_flight: 1", ", max_in_flight: 3"});
  }
  plan.stages = pick({"", "", "", "rate_limit: {bytes: 200KiB}, ", "mirror: {to: 127.0.0.1:7100}, "});
  if (plan.kind != Kind::bytes && one_in(6)) plan.stages = "rate_limit: {messages: 20}, ";
  for (bool* flag : {&plan.routed, &plan.checked, &plan.clients_fail, &plan.servers_fail, &plan.drains})
    *flag = one_in(3);
  for (bool* flag : {&plan.stalls, &plan.reloads, &plan.upgrades}) *flag = one_in(2);
  return plan;
}

std::string Scenario::config() const {
  std::vector<std::string> servers;
  for (size_t server = 0; server < kServers; ++server) {
    if (listed_[server]) servers.push_back(server_address(server));
  }
  const std::array<std::string, 6> modes{
      "connection",
      "connection",
      "spread",
      "multiplex, match: none",
      "multiplex, match: order",
      fmt::format("multiplex, match: {{id: {{offset: {}, bytes: 2}}}}", plan_.server_prefix)};
  std::string steps =
      fmt::format("{}forward: {{to: pool, mode: {}{}{}{}}}", plan_.stages, modes[static_cast<size_t>(plan_.kind)],
                  plan_.connections ? fmt::format(", connections: {}", *plan_.connections) : "", plan_.options,
                  plan_.kind > Kind::one_way ? plan_.servers_fail ? ", reply_timeout: 2s" : ", reply_timeout: 1h" : "");
  if (plan_.kind != Kind::bytes) {
    steps =
        fmt::format("decode: {{length_field: {{length_bytes: 2}}}}, {}, encode: {{length_field: {{length_bytes: {}}}}}",
                    steps, plan_.server_prefix);
  }
  return fmt::format(
      "upstreams:\n  pool: {{servers: [{}], balance: {}{}}}\n"
      "listeners:\n  main:\n    listen: 127.0.0.1:9000\n    keepalive: {}s\n    {}\n",
      fmt::join(servers, ", "), plan_.balance, plan_.checked ? ", health: {interval: 200ms, rise: 1, fall: 1}" : "",
      60 + generation_ % 2,
      plan_.routed
          ? fmt::format("handshake_timeout: 1h\n    routes: [{{prefix: never, pipeline: [echo]}}]\n    pipeline: [{}]",
                        steps)
          : fmt::format("pipeline: [{}]", steps));
}

void Scenario::run() {
  if (one_in(2)) world_.listen("127.0.0.1:7100");
  add_client();
  for (size_t count = 0; count < kTurbulentSteps; ++count) {
    if (clients_.size() < kMostClients && one_in(30)) add_client();
    misbehave();
    operate();
    step();
    if (one_in(4)) world_.now += one_in(40) ? 700ms : 3ms;
  }

  is_calm_ = true;
  for (Peer& peer : world_.peers) peer.reads = true;
  for (size_t server = 0; server < kServers; ++server) world_.listen(server_address(server));
  const TimePoint deadline = world_.now + 10min;
  const auto is_done = [](const Client& client) { return client.peer->is_closed(); };
  for (TimePoint quiet_until = kNever; world_.now < quiet_until; step()) {
    if (world_.now >= deadline) throw std::runtime_error("every connection comes to an end" + world_.describe());
    if (world_.is_upgrading()) world_.move_batch();
    const bool is_over = std::ranges::all_of(clients_, is_done) && !world_.is_upgrading() &&
                         world_.engine().count([](Proxy& proxy) { return !proxy.is_finished(); }) == 0;
    if (is_over) quiet_until = std::min(quiet_until, world_.now + 50ms);
    world_.settle();
    world_.now = std::clamp(world_.next_turn(), world_.now, world_.now + 20ms);
  }
  judge();
}

void Scenario::step() {
  Random* chance = is_calm_ ? nullptr : &random_;
  for (size_t server = 0; server < kServers; ++server) {
    while (Peer* peer = world_.try_accept(server_address(server))) sessions_.push_back({.peer = peer});
  }
  while (world_.try_accept("127.0.0.1:7100")) continue;
  for (Peer& peer : world_.peers) {
    if (is_calm_ || !one_in(3)) peer.pump();
  }
  for (size_t index = 0; index < clients_.size(); ++index) {
    talk(clients_[index]);
    hear(index);
  }
  for (Session& session : sessions_) serve(session);
  std::erase_if(sessions_, [](const Session& session) { return session.peer->is_closed(); });
  world_.kernel.carry(chance);
  world_.run_turns(chance);
}

void Scenario::misbehave() {
  if (plan_.stalls && one_in(10))
    std::next(world_.peers.begin(), static_cast<ptrdiff_t>(below(world_.peers.size())))->reads = one_in(2);
  if (Client& client = clients_[below(clients_.size())];
      plan_.clients_fail && one_in(60) && !client.peer->is_closed()) {
    client.failed = true;
    if (plan_.kind != Kind::bytes && one_in(3)) {
      client.unsent.clear();  // perhaps inside a frame
      client.sent = client.messages.size();
    } else {
      client.peer->close(one_in(2));
    }
  }
  if (!plan_.servers_fail) return;
  if (!sessions_.empty() && one_in(60)) {
    Session& session = *std::next(sessions_.begin(), static_cast<ptrdiff_t>(below(sessions_.size())));
    if (plan_.kind <= Kind::framed) {
      session.peer->close(true);  // only a reset says that its answer was cut short
    } else if (one_in(2)) {
      session.peer->close(one_in(2));
    } else {
      session.only_reads = true;
      session.peer->finish();
    }
  }
  if (one_in(40)) world_.kernel.set_port(server_address(below(kServers)), static_cast<FakeKernel::Port>(below(3)));
}

// The last server always stays, so that there is one to use.
void Scenario::operate() {
  if (plan_.upgrades && one_in(15)) world_.bounce_batch();
  if (world_.is_upgrading()) {
    if (one_in(2)) world_.move_batch();
    return;
  }
  const size_t server = below(kServers - 1);
  if (plan_.reloads && one_in(40)) {
    ++generation_;
    listed_[server] = one_in(2);
    world_.reload(config());
  } else if (plan_.drains && listed_[server] && one_in(30)) {
    world_.engine().set_drain("pool", server_address(server), one_in(2) ? Drain::gently : Drain::no);
  } else if (plan_.upgrades && one_in(50)) {
    world_.begin_upgrade(one_in(3) ? 1 + below(3) : world_.engine().worker_count);
  }
}

void Scenario::add_client() {
  const size_t index = clients_.size();
  Client& client = clients_.emplace_back(Client{.peer = &world_.connect("main", fmt::format("127.0.0.{}", 1 + index))});
  for (size_t number = 0, count = below(plan_.largest_message > 1000 ? 8 : 40); number < count; ++number) {
    std::string message(kNumberAt + 1 + below(plan_.largest_message), static_cast<char>(31 * index + number));
    message.replace(0, kNumberAt + 1,
                    {'i', static_cast<char>(number % 3), static_cast<char>(index), static_cast<char>(number)});
    client.messages.push_back(std::move(message));
  }
}

void Scenario::talk(Client& client) {
  while (client.sent < client.messages.size() && (is_calm_ || one_in(4)))
    client.unsent += framed(client.messages[client.sent++], 2);
  const size_t size = is_calm_ || one_in(2) ? client.unsent.size() : below(client.unsent.size() + 1);
  client.peer->send(Bytes(client.unsent).substr(0, size));
  client.unsent.erase(0, size);
  if (client.sent == client.messages.size() && client.unsent.empty() && (is_calm_ || one_in(30))) client.peer->finish();
}

void Scenario::hear(size_t index) {
  Client& client = clients_[index];
  while (const std::optional<std::string> reply = take_message(client.peer->received, 2)) {
    require(plan_.kind != Kind::one_way, "with `match: none`, replies are discarded");
    require(reply->size() > kNumberAt && static_cast<size_t>((*reply)[kClientAt]) == index, "no reply crosses clients");
    const size_t number = static_cast<uint8_t>((*reply)[kNumberAt]);
    require(number < client.messages.size() && *reply == client.messages[number], "a reply arrives unchanged");
    const bool is_ordered = plan_.kind != Kind::spread && plan_.kind != Kind::by_id;
    require(!is_ordered || number == client.answered.size(), "replies arrive in order");
    require(client.answered.insert(number).second, "a reply arrives once");
  }
  if (client.peer->end != Peer::End::open) client.peer->close();
}

void Scenario::serve(Session& session) {
  Peer& peer = *session.peer;
  if (peer.is_closed()) return;
  // A server that cannot write stops reading.
  while (peer.unsent() < 4 * world_.kernel.queue_size) {
    const std::optional<std::string> request = take_message(peer.received, plan_.server_prefix);
    if (!request) break;
    require(request->size() > kNumberAt, "a server gets whole frames");
    const size_t client = static_cast<uint8_t>((*request)[kClientAt]);
    const size_t number = static_cast<uint8_t>((*request)[kNumberAt]);
    const size_t from = plan_.kind == Kind::by_id ? kClientAt : 0;
    require(client < clients_.size() && number < clients_[client].messages.size() &&
                request->substr(from) == clients_[client].messages[number].substr(from),
            "a request arrives unchanged");
    require(delivered_.emplace(client, number).second, "nothing is sent twice");
    const bool may_be_dealt_again = plan_.kind == Kind::spread || (plan_.kind == Kind::one_way && plan_.servers_fail);
    require(may_be_dealt_again || number >= std::exchange(session.latest[client], number), "requests arrive in order");
    session.replies.push_back(framed(*request, plan_.server_prefix));
  }
  if (session.only_reads) session.replies.clear();
  if (plan_.kind == Kind::by_id) std::ranges::shuffle(session.replies, random_);
  const bool is_slow = !is_calm_ && one_in(3);
  if (!is_slow) std::ranges::for_each(std::exchange(session.replies, {}), [&peer](Bytes reply) { peer.send(reply); });

  if (peer.end == Peer::End::reset || (peer.has_finished() && session.has_read_all)) return peer.close();
  if (peer.end != Peer::End::fin || is_slow || peer.unsent() > 0) return;
  if (std::string rest = peer.received; take_message(rest, plan_.server_prefix)) return;
  const bool may_be_cut = plan_.kind == Kind::bytes && plan_.clients_fail;
  require(peer.received.empty() || may_be_cut, "a stream that ends in order ends between frames");
  session.has_read_all = true;
  peer.finish();
}

void Scenario::judge() {
  for (size_t index = 0; index < clients_.size(); ++index) {
    const Client& client = clients_[index];
    if (client.failed) continue;
    const bool ended_in_order = client.peer->end == Peer::End::fin;
    require(ended_in_order || plan_.servers_fail, "a client that did nothing wrong is not reset");
    require(!ended_in_order || client.peer->received.empty(), "a client's stream ends between frames");
    if (plan_.servers_fail && !(ended_in_order && plan_.kind <= Kind::framed)) continue;
    for (size_t number = 0; number < client.messages.size(); ++number) {
      require(delivered_.contains({index, number}), "every request is delivered");
    }
    require(plan_.kind == Kind::one_way || client.answered.size() == client.messages.size(),
            "every reply is delivered");
  }
  for (size_t server = 0; plan_.connections && server < kServers; ++server) {
    require(world_.kernel.most_open_to(server_address(server)) <= *plan_.connections, "`connections` holds");
  }
  world_.shut_down();
  for (const std::string& address :
       {server_address(0), server_address(1), server_address(2), std::string("127.0.0.1:7100")}) {
    while (world_.try_accept(address)) continue;
  }
  for (Peer& peer : world_.peers) peer.close();
  require(world_.kernel.open_sockets() == 0, "no socket leaks");
  require(Buffer::held_by_thread() == held_before_, "no buffer leaks");
}

}  // namespace culvert::sim
