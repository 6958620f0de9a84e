#include "tests/simulation/conversation.h"

#include <fmt/core.h>

#include "tests/simulation/promise.h"

#include "tests/simulation/cpu_cost.h"

namespace culvert::sim {
namespace {

using Trouble = StepPlan::Trouble;

constexpr size_t kMostTalkers = 4;
// They take less time than a closing connection waits for replies that it does not know to be owed.
constexpr size_t kBusySteps = 200;

std::optional<std::string> take_until(char end, std::string& stream) {
  const size_t size = stream.find(end);
  if (size == std::string::npos) return std::nullopt;
  std::string message = stream.substr(0, size);
  stream.erase(0, size + 1);
  return message;
}

}  // namespace

Conversation::Conversation(uint64_t seed)
    : random_(seed),
      plan_(StepPlan::draw(random_)),
      world_(config(), plan_.workers, with_cpu_cost(seed)),
      dues_(plan_.destinations.size()) {
  world_.kernel.queue_size = plan_.queue_size;
  for (const Destination& to : plan_.destinations) world_.listen(to.address(), to.tls);
}

void Conversation::run() {
  add_client();
  for (size_t count = 0; count < kBusySteps; ++count) {
    if (clients_.size() < kMostTalkers && random_.one_in(30)) add_client();
    if (random_.one_in(2)) say(random_.below(clients_.size()));
    if (random_.one_in(8)) std::next(world_.peers.begin(), random_.below(world_.peers.size()))->reads ^= true;
    if (plan_.trouble != Trouble::none && !servers_.empty() && random_.one_in(40)) upset();
    operate();
    step(&random_);
    world_.now += 3ms;
  }
  finish();
  check_clients();
  check_servers();
}

void Conversation::add_client() {
  Peer& peer = world_.connect("main", fmt::format("127.0.0.{}", 1 + clients_.size()));
  peer.secure(TlsLayer::Role::client, plan_.client_tls);
  clients_.push_back({&peer});
}

void Conversation::say(size_t index) {
  Talker& client = clients_[index];
  if (client.has_said_all) return;
  const char kind = random_.one_in(25) ? kClosingKind : kMessageKinds[random_.below(kMessageKinds.size())];
  const std::string message = fmt::format("{} {} {}", kind, next_number_++, std::string(random_.below(30), '.'));
  const Fate fate = plan_.fate_of(message);
  for (const Fate::Text& sent : fate.sent)
    dues_[sent.destination].emplace(sent.text, Due{index, next_number_++, sent.destination, now() + sent.delay});
  for (const Fate::Text& reply : fate.replies)
    client.dues.emplace(reply.text, Due{index, next_number_++, reply.destination, now() + reply.delay});
  if (fate.counts > 0) counts_[{kind}] += fate.counts;
  client.unsent += message + "\n";
  client.closed_by = fate.closes;
  client.has_said_all = fate.closes || random_.one_in(60);
}

void Conversation::upset() {
  Answerer& server = servers_[random_.below(servers_.size())];
  const Destination& to = server.destination;
  // A `forward` in `connection` mode ends its client.
  const bool spares_clients = to.match == Match::none && (to.is_copy || to.mode != culvert::Mode::connection);
  if (server.peer->is_closed() || server.is_leaving || (!spares_clients && plan_.trouble != Trouble::any)) return;
  has_failed_ = server.is_leaving = true;
  if (random_.one_in(2)) world_.kernel.set_port(to.address(), FakeKernel::Port::refusing);
  if (plan_.trouble == Trouble::outages || (plan_.trouble == Trouble::any && random_.one_in(2)))
    return server.peer->finish();
  // No sender could see the loss of what it has left to a server.
  if (server.peer->has_got_fin() || server.peer->is_orphaned()) return;
  serve(server);
  server.peer->close(true);
}

void Conversation::operate() {
  if (plan_.upgrades && random_.one_in(20)) world_.bounce_batch();
  if (world_.is_upgrading()) {
    if (random_.one_in(2)) world_.move_batch();
  } else if (plan_.upgrades && random_.one_in(70)) {
    world_.begin_upgrade(1 + random_.below(3));
  } else if (random_.one_in(200)) {
    world_.reload(config());
  }
}

void Conversation::step(Random* chance) {
  for (const Destination& to : plan_.destinations) {
    while (Peer* peer = world_.try_accept(to.address())) servers_.push_back({to, peer});
  }
  for (Talker& client : clients_) {
    const size_t size = chance && random_.one_in(3) ? random_.below(client.unsent.size() + 1) : client.unsent.size();
    client.peer->send(Bytes(client.unsent).substr(0, size));
    client.unsent.erase(0, size);
    // One that is closed by a step leaves that to culvert.
    if (client.has_said_all && client.unsent.empty() && !client.closed_by) client.peer->finish();
  }
  for (Peer& peer : world_.peers) peer.pump();
  for (Answerer& server : servers_) serve(server);
  for (Talker& client : clients_) hear(client);
  world_.kernel.carry(chance);
  world_.run_turns(chance);
}

// Every server answers, so the replies to copies and to one-way messages must be discarded.
void Conversation::serve(Answerer& server) {
  const Destination& to = server.destination;
  Peer& peer = *server.peer;
  while (const std::optional<std::string> request = take_until(to.end, peer.received)) {
    const Due due = take_due(dues_[to.index], *request);
    const bool is_of_replies =
        request->find(" from ") != std::string::npos || request->find(" more") != std::string::npos;
    require_of(std::exchange(server.latest[due.client], due.number) < due.number || is_of_replies || has_failed_,
               "a server gets a client's messages in order", *request);
    if (server.is_leaving) continue;
    for (const std::string& reply : to.replies_to(*request)) peer.send(reply + to.end);
  }
  if (peer.saw_fin()) peer.finish();
  if (peer.end == Peer::End::reset || (peer.saw_fin() && (peer.has_finished() || peer.is_handshaking()))) peer.close();
}

void Conversation::hear(Talker& client) {
  while (const std::optional<std::string> reply = take_until('\n', client.peer->received)) {
    const Due due = take_due(client.dues, *reply);
    size_t& latest = client.latest[plan_.takes_turns(due.source) ? SIZE_MAX : due.source];
    const bool may_overtake = has_failed_ && !plan_.takes_turns(due.source);
    require_of(std::exchange(latest, due.number) < due.number || may_overtake,
               "replies come in the order of their requests", *reply);
    for (const auto& [text, other] : client.dues) {
      require_of(other.number > due.number || !plan_.takes_turns(due.source) || !plan_.takes_turns(other.source),
                 "no reply takes the turn of another", text);
    }
  }
  if (client.peer->end != Peer::End::open) client.has_said_all = true;
}

Conversation::Due Conversation::take_due(Dues& dues, const std::string& text) const {
  const auto found = dues.find(text);
  require_of(found != dues.end(), "a message goes whole where its steps say, once, and nowhere else", text);
  require_of(now() >= found->second.earliest, "a delay is never short", text);
  return dues.extract(found).mapped();
}

// Clients may stay deaf for longer than servers.
void Conversation::finish() {
  for (const Destination& to : plan_.destinations) world_.listen(to.address(), to.tls);
  for (Peer& peer : world_.peers) peer.reads = true;
  const TimePoint deaf_until = now() + (random_.one_in(4) ? 2s : 0s);
  const TimePoint deadline = now() + 5min;
  for (Talker& client : clients_) client.has_said_all = true;
  bool all_read = false;
  for (size_t quiet = 0; quiet < 3 || world_.is_upgrading() || !world_.is_idle() || !all_read;) {
    require_of(now() < deadline, "every connection comes to an end", now() < deadline ? "" : world_.describe());
    all_read = now() >= deaf_until;
    for (Talker& client : clients_) client.peer->reads = all_read || client.peer->is_handshaking();
    const uint64_t trace = world_.kernel.trace();
    if (world_.is_upgrading()) world_.move_batch();
    step(nullptr);
    world_.settle();
    const bool has_heard_all =
        std::ranges::all_of(clients_, [](auto& any) { return any.peer->received.find('\n') == std::string::npos; });
    quiet = world_.kernel.trace() == trace && has_heard_all ? quiet + 1 : 0;
    world_.now = std::clamp(world_.next_turn(), now(), now() + (quiet > 1 ? 200ms : 20ms));
  }
}

void Conversation::check_clients() const {
  if (plan_.trouble == Trouble::any && has_failed_) return;
  for (const Talker& client : clients_) {
    if (!client.dues.empty()) require_of(false, "every reply reaches its client", client.dues.begin()->first);
    require(client.peer->received.empty(), "a client gets only whole replies");
    require(client.peer->end == (client.closed_by == DrawnStep::Kind::reset ? Peer::End::reset : Peer::End::fin),
            "a client is reset if a step says so, and otherwise gets a FIN");
  }
  require(world_.counted("seen") == counts_, "`count` is exact");
}

void Conversation::check_servers() {
  for (const Destination& to : plan_.destinations) {
    require(!to.connections || world_.kernel.most_open_to(to.address()) <= *to.connections, "`connections` holds");
    if (plan_.trouble == Trouble::any && has_failed_) continue;
    const Dues& missing = dues_[to.index];
    const uint64_t lost = world_.lost(to.name());
    if (missing.size() > lost) require_of(false, "a message arrives or is counted as lost", missing.begin()->first);
    require_of(lost == 0 || (plan_.trouble == Trouble::resets && has_failed_), "only a reset loses messages",
               to.name());
  }
  // A client that moves gives up what it is dialling.
  for (const Answerer& server : servers_) {
    require_of(server.peer->end != Peer::End::reset || server.latest.empty() || has_failed_, "no step resets a server",
               server.destination.name());
  }
}

}  // namespace culvert::sim
