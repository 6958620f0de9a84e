#include "tests/simulation/link_trial.h"

#include <fmt/core.h>

#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

constexpr size_t kMostCallers = 5;
// They take less time than a link that is replaced waits for its server to close.
constexpr size_t kTrialSteps = 150;

void send_part(Peer& peer, std::string& unsent, Random* chance) {
  const size_t size = chance && chance->one_in(3) ? chance->below(unsent.size() + 1) : unsent.size();
  peer.send(Bytes(unsent).substr(0, size));
  unsent.erase(0, size);
}

}  // namespace

LinkTrial::LinkTrial(uint64_t seed) : random_(seed), plan_(LinkPlan::draw(random_)), world_(config(), plan_.workers) {
  world_.kernel.queue_size = plan_.queue_size;
  for (size_t server = 0; server < plan_.servers; ++server) world_.listen(LinkPlan::address(server), plan_.server_tls);
  note_plan();
}

void LinkTrial::run() {
  add_client();
  for (size_t count = 0; count < kTrialSteps; ++count) {
    if (clients_.size() < kMostCallers && random_.one_in(12)) add_client();
    for (size_t burst = random_.pick({0, 0, 0, 1, 2}); burst > 0; --burst) say(random_.below(clients_.size()));
    if (random_.one_in(8)) std::next(world_.peers.begin(), random_.below(world_.peers.size()))->reads ^= true;
    if (random_.one_in(150)) leave(clients_[random_.below(clients_.size())]);
    if (!spares_clients() && !hosts_.empty() && random_.one_in(30)) upset();
    operate();
    step(&random_);
    world_.now += 3ms;
  }
  finish();
  check_books();
  if (plan_.trouble == LinkPlan::Trouble::none) check_idle_links();
}

void LinkTrial::add_client() {
  const auto port = static_cast<uint16_t>(40000 + world_.peers.size());
  clients_.push_back({&world_.connect(), port});
  clients_.back().peer->secure(TlsLayer::Role::client, plan_.client_tls);
}

void LinkTrial::say(size_t index) {
  using enum Note::Kind;
  Caller& client = clients_[index];
  if (client.has_said_all) return;
  Note note{plan_.has_odd_replies ? random_.pick({request, request, long_request, notice}) : request,
            Note::kFirstOfClients + said_.size(), random_.pick({"11", "12", "13"})};
  if (plan_.matching == LinkPlan::Matching::json && random_.one_in(4)) note.id = R"("a\"b")";
  // An old engine follows no reload.
  said_.push_back({note, index, client.said++, world_.engine_count() > 1 ? 0 : plan_.version});
  client.unsent += plan_.frame_of(note);
  if (note.kind == long_request) client.owed.push_back({interim, note.number, note.id});
  if (note.kind != notice && !plan_.is_one_way()) client.owed.push_back({reply, note.number, note.id});
  client.has_said_all = random_.one_in(50);
}

// Before a FIN, the start of a line would be a message.
void LinkTrial::leave(Caller& client) {
  client.peer->close(random_.one_in(2) || !client.unsent.empty() || client.peer->unsent() > 0);
}

void LinkTrial::upset() {
  Host& host = hosts_[hosts_.size() - 1 - random_.below(std::min<size_t>(hosts_.size(), 3))];
  Peer& peer = *host.peer;
  if (peer.is_closed() || std::exchange(host.is_leaving, true)) return;
  // No sender could see the loss of what it has left to a server.
  if (random_.one_in(2) || peer.has_got_fin() || peer.is_orphaned()) return peer.finish();
  peer.close(true);
}

void LinkTrial::operate() {
  if (plan_.upgrades && random_.one_in(20)) world_.bounce_batch();
  if (world_.is_upgrading()) {
    if (random_.one_in(2)) world_.move_batch();
  } else if (plan_.upgrades && random_.one_in(50)) {
    world_.begin_upgrade(1 + random_.below(3));
  } else if (random_.one_in(120)) {
    plan_.draw_link(random_);
    note_plan();
    world_.reload(config());
  }
}

void LinkTrial::note_plan() {
  if (plan_.sign_on_steps == 0) last_unsigned_ = plan_.version;
  most_requests_ = std::max(most_requests_, plan_.max_requests);
}

void LinkTrial::step(Random* chance) {
  for (size_t server = 0; server < plan_.servers; ++server) {
    while (Peer* peer = world_.try_accept(LinkPlan::address(server))) hosts_.push_back({peer, server});
  }
  for (Caller& client : clients_) {
    send_part(*client.peer, client.unsent, chance);
    if (client.has_said_all && client.unsent.empty()) client.peer->finish();
  }
  for (Peer& peer : world_.peers) peer.pump();
  for (Host& host : hosts_) serve(host, chance != nullptr);
  for (Caller& client : clients_) hear(client);
  world_.kernel.carry(chance);
  world_.run_turns(chance);
}

void LinkTrial::serve(Host& host, bool has_faults) {
  using enum Note::Kind;
  Peer& peer = *host.peer;
  while (const std::optional<Note> note = plan_.take_note(peer.received)) take(host, *note, has_faults);
  if (peer.is_closed()) return;
  if (has_faults && plan_.has_unsolicited && !peer.saw_fin() && random_.one_in(12)) {
    const Note::Kind kind = random_.pick({tick, ask});
    host.unsent += plan_.frame_of({kind});
    host.unanswered_asks += kind == ask ? 1 : 0;
  }
  for (auto next = host.pending.begin(); next != host.pending.end() && !host.is_leaving;) {
    if (now() < next->due && !plan_.has_ids()) break;
    if (now() < next->due) {
      ++next;
      continue;
    }
    Note& note = next->note;
    host.is_signed_on |= note.kind == login && note.number % 10 == 0;
    // The answer to a heartbeat need not repeat its id.
    if (note.kind == ping && plan_.matching == LinkPlan::Matching::json) note.id = "null";
    host.unsent += plan_.frame_of({note.kind == long_request ? interim : reply, note.number, note.id});
    if (std::exchange(note.kind, request) == long_request) {
      next->due = now() + random_.pick({0ms, 3ms, 9ms, 60ms});
    } else {
      next = host.pending.erase(next);
    }
  }
  if (!host.is_leaving) send_part(peer, host.unsent, has_faults ? &random_ : nullptr);
  if (peer.saw_fin() && host.unsent.empty()) peer.finish();
  if (peer.end == Peer::End::reset || (peer.saw_fin() && (peer.has_finished() || peer.is_handshaking()))) peer.close();
}

void LinkTrial::take(Host& host, const Note& note, bool has_faults) {
  using enum Note::Kind;
  if (note.kind == answer) return require(host.unanswered_asks-- > 0, "an unsolicited message is answered only once");
  if (note.kind == login) {
    require(host.requests == 0 && !host.is_signed_on && host.pending.empty(), "a link signs on once, step by step");
    host.version = note.number / 10;
  } else {
    require(host.version > 0 ? host.is_signed_on : last_unsigned_.has_value(), "nothing comes before the sign-on");
  }
  if (note.kind == ping || note.kind == beat) host.last_heartbeat = now();
  if (note.number >= Note::kFirstOfClients) check_request(host, note);
  if (note.kind == notice || note.kind == beat || (plan_.is_one_way() && note.kind == request)) return;

  require(!plan_.has_ids() || std::ranges::none_of(host.pending, [&](auto& any) { return any.note.id == note.id; }),
          "equal ids are never in flight together");
  // A request that has timed out gives up its place.
  require(plan_.is_one_way() || !spares_clients() || host.pending.size() < plan_.max_in_flight,
          "`max_in_flight` holds");
  Pending& pending = host.pending.emplace_back(Pending{note, now() + random_.pick({0ms, 0ms, 3ms, 9ms, 30ms})});
  const bool may_fail = note.kind == login ? plan_.trouble != LinkPlan::Trouble::none : !spares_clients();
  if (!has_faults || !may_fail || !random_.one_in(note.kind == login ? 4 : 25)) return;
  if (note.number >= Note::kFirstOfClients || random_.one_in(2)) {
    pending.due += 250ms;
  } else if (note.kind == login && random_.one_in(2)) {
    host.is_leaving = true;
    host.peer->finish();
  } else {
    pending.note.number = 3;  // which nobody expects
  }
}

void LinkTrial::check_request(Host& host, const Note& note) {
  Said& said = said_.at(note.number - Note::kFirstOfClients);
  const auto check = [&](bool holds, const char* promise) {
    if (!holds) require_of(false, promise, plan_.text_of(note));
  };
  check(++said.arrivals <= (plan_.retries && !spares_clients() ? 2 : 1), "only `retry` repeats a request, and once");
  check(note.id == said.note.id || (plan_.rewrites && note.kind != Note::Kind::notice), "only a rewrite changes an id");
  check(note.id.starts_with('"') == said.note.id.starts_with('"'), "an id stays text or a number");
  check(++host.requests <= most_requests_, "`max_requests` holds");
  check((host.version > 0 ? host.version : *last_unsigned_) >= said.version, "a changed `open` replaces the links");
  if (plan_.hashes && plan_.trouble == LinkPlan::Trouble::none)
    check(server_of_key_.emplace(note.key(), host.server).first->second == host.server, "a key keeps to its server");
  if (plan_.is_one_way() && plan_.servers == 1 && !plan_.upgrades && spares_clients())
    check(std::exchange(clients_[said.client].latest, note.number) < note.number, "one-way messages keep their order");
}

void LinkTrial::hear(Caller& client) {
  while (const std::optional<Note> note = plan_.take_note(client.peer->received)) {
    const std::string text = plan_.text_of(*note);
    const auto owed = std::ranges::find(client.owed, note->number, &Note::number);
    require_of(owed != client.owed.end() && owed->kind == note->kind, "a client gets only its own replies, once", text);
    require_of(owed->id == note->id, "a client gets its own id back", text);
    require_of(plan_.has_ids() || owed == client.owed.begin(), "replies come in the order of their requests", text);
    client.owed.erase(owed);
  }
  if (client.peer->end == Peer::End::open && !client.peer->is_closed()) return;
  client.has_said_all = true;
  if (client.peer->is_closed() || !(spares_clients() || plan_.is_one_way())) return;
  require(client.peer->has_finished() && client.peer->end == Peer::End::fin, "only a failed server closes a client");
  if (!client.owed.empty()) require_of(false, "every request is answered", plan_.text_of(client.owed.front()));
}

// Heartbeats never end, so this cannot wait for silence.
void LinkTrial::finish() {
  for (Peer& peer : world_.peers) peer.reads = true;
  for (Caller& client : clients_) client.has_said_all = true;
  const TimePoint deadline = now() + 2min;
  for (size_t quiet = 0; quiet < 3;) {
    require_of(now() < deadline, "every connection comes to an end", now() < deadline ? "" : world_.describe());
    if (world_.is_upgrading()) world_.move_batch();
    step(nullptr);
    world_.settle();
    quiet = !world_.is_upgrading() && world_.is_idle() ? quiet + 1 : 0;
    world_.now += 15ms;
  }
}

void LinkTrial::check_books() {
  const std::vector<ConnectionInfo> closed = world_.closed_connections();
  uint64_t missing = 0;
  for (const Said& said : said_) {
    const Caller& client = clients_[said.client];
    const auto info = std::ranges::find(closed, client.port, [](auto& any) { return any.client.port; });
    require(info != closed.end(), "every client is logged");
    if (said.arrivals > 0) continue;
    require(!spares_clients() || client.peer->is_closed(), "only a failed server loses a message");
    missing += said.place < info->requests.messages ? 1 : 0;
  }
  const uint64_t lost = world_.lost("u");
  require_of(missing <= lost, "a message arrives or is counted as lost", fmt::format("{} of {}", lost, missing));
  require_of(!spares_clients() || missing == lost, "replacing a link loses nothing", fmt::format("{} lost", lost));
  for (size_t server = 0; server < plan_.servers; ++server)
    require(world_.kernel.most_open_to(LinkPlan::address(server)) <= plan_.connections, "`connections` holds");
}

void LinkTrial::check_idle_links() {
  const TimePoint start = now();
  for (; now() < start + 210ms; world_.now += 15ms) {
    step(nullptr);
    world_.settle();
  }
  for (const Host& host : hosts_) {
    if (host.peer->end != Peer::End::open) continue;
    require(plan_.max_age == kOff && plan_.idle_timeout == kOff, "an old or idle link is closed");
    require(!plan_.heartbeat || host.last_heartbeat > start, "an idle link has heartbeats");
    require(host.unanswered_asks == 0, "an unsolicited message gets its `reply`");
  }
}

}  // namespace culvert::sim
