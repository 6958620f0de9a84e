#include "tests/simulation/changeover.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

constexpr size_t kChangeoverClients = 3;
constexpr size_t kChangeoverSteps = 200;

// Messages are `KIND CLIENT NUMBER ...`.
struct Line {
  std::string text;
  size_t client = 0;
  size_t number = 0;
};

std::optional<Line> take_line(Peer& peer) {
  const size_t size = peer.received.find('\n');
  if (size == std::string::npos) return std::nullopt;
  Line line{peer.received.substr(0, size)};
  peer.received.erase(0, size + 1);
  char kind = 0;
  require_of(!!(std::istringstream(line.text) >> kind >> line.client >> line.number), "messages are whole", line.text);
  return line;
}

std::optional<size_t> version_in(const ChangeoverPlan::Arrivals& arrivals, const std::string& stamp) {
  for (const auto& [place, text] : arrivals) {
    if (const size_t at = text.find(stamp); at != std::string::npos) return std::stoul(text.substr(at + stamp.size()));
  }
  return std::nullopt;
}

// A one-way step that is removed and added again is dialled as for a new client, perhaps by another worker, while the
// old one still delivers what it has.
bool was_added_again(const ChangeoverPlan& plan, const std::string& upstream, const ChangeoverPlan::Arrivals& older,
                     const ChangeoverPlan::Arrivals& newer) {
  if (plan.replies != ChangeoverPlan::Replies::none && upstream[0] < 'x') return false;
  const bool is_of_replies = upstream[0] == 'z';
  const auto& versions = is_of_replies ? plan.reply_versions : plan.request_versions;
  const std::string stamp = is_of_replies ? " R" : " Q";
  for (size_t version = version_in(older, stamp).value(); version < version_in(newer, stamp); ++version) {
    if (std::ranges::count(versions[version], upstream, &ChangeoverPlan::Step::text) == 0) return true;
  }
  return false;
}

}  // namespace

Changeover::Changeover(uint64_t seed) : random_(seed), plan_(random_), world_(plan_.config(), plan_.workers) {
  world_.kernel.queue_size = 16 << random_.below(7);
  for (const std::string& upstream : plan_.upstreams()) world_.listen(ChangeoverPlan::address_of(upstream));
}

std::string Changeover::config() const { return fmt::format("{}", fmt::join(configs_, "---\n")); }

void Changeover::run() {
  add_client();
  for (size_t count = 0; count < kChangeoverSteps; ++count) {
    if (clients_.size() < kChangeoverClients && random_.one_in(30)) add_client();
    if (random_.one_in(2)) say(random_.below(clients_.size()));
    if (random_.one_in(8)) std::next(world_.peers.begin(), random_.below(world_.peers.size()))->reads ^= true;
    operate();
    step(&random_);
    world_.now += 3ms;
  }
  finish();
  for (const Talker& client : clients_) check(client);
}

void Changeover::add_client() {
  clients_.push_back({&world_.connect("main", fmt::format("127.0.0.{}", 1 + clients_.size()))});
}

void Changeover::say(size_t index) {
  Talker& client = clients_[index];
  const char kind = ChangeoverPlan::kKinds[random_.below(ChangeoverPlan::kKinds.size())];
  const std::string text =
      fmt::format("{} {} {} {}", kind, index, client.said.size(), std::string(random_.below(30), '.'));
  client.said.push_back({text, requests_in_effect_});
  client.unsent += text + "\n";
}

void Changeover::operate() {
  if (random_.one_in(20)) world_.bounce_batch();
  if (world_.is_upgrading()) {
    if (random_.one_in(2)) world_.move_batch();
  } else if (random_.one_in(20)) {
    plan_.revise(random_);
    configs_.push_back(plan_.config());
    world_.edit(plan_.config());
    random_.one_in(4) ? world_.begin_upgrade(1 + random_.below(3)) : world_.reload(plan_.config());
  }
  if (world_.engine_count() > 1) return;
  requests_in_effect_ = plan_.request_versions.size() - 1;
  replies_in_effect_ = plan_.reply_versions.size() - 1;
}

void Changeover::step(Random* chance) {
  for (const std::string& upstream : plan_.upstreams()) {
    while (Peer* peer = world_.try_accept(ChangeoverPlan::address_of(upstream))) servers_.push_back({upstream, peer});
  }
  for (Talker& client : clients_) {
    const size_t size = chance && random_.one_in(3) ? random_.below(client.unsent.size() + 1) : client.unsent.size();
    client.peer->send(Bytes(client.unsent).substr(0, size));
    client.unsent.erase(0, size);
    if (!chance) client.peer->finish();
  }
  for (Peer& peer : world_.peers) peer.pump();
  for (Answerer& server : servers_) serve(server);
  for (Talker& client : clients_) hear(client);
  world_.kernel.carry(chance);
  world_.run_turns(chance);
  for (const ConnectionInfo& open : world_.open_connections())
    require_of(open.stale.empty(), "a connection follows when it can", open.stale);
}

void Changeover::serve(Answerer& server) {
  Peer& peer = *server.peer;
  while (const std::optional<Line> line = take_line(peer)) {
    Said& said = clients_.at(line->client).said.at(line->number);
    said.arrivals.emplace(plan_.name_in_model(server.upstream), line->text);
    const size_t next = std::exchange(server.next_numbers[line->client], line->number + 1);
    const bool is_in_order = next <= line->number || was_added_again(plan_, server.upstream, said.arrivals,
                                                                     clients_[line->client].said[next - 1].arrivals);
    const bool is_of_replies = line->text.find(" R") != std::string::npos;
    require_of(is_in_order || (is_of_replies && plan_.replies != ChangeoverPlan::Replies::in_order),
               "a server gets a client's messages in order", line->text);
    if (ChangeoverPlan::kKinds.find(server.upstream[0]) == std::string_view::npos) continue;
    said.earliest_replies = replies_in_effect_;
    peer.send(line->text + "\n");
  }
  if (peer.saw_fin()) peer.finish();
  if (peer.end == Peer::End::reset || (peer.saw_fin() && peer.has_finished())) peer.close();
}

void Changeover::hear(Talker& client) {
  while (const std::optional<Line> line = take_line(*client.peer)) {
    client.said.at(line->number).arrivals.emplace("client", line->text);
    require_of(client.replies++ == line->number || plan_.replies != ChangeoverPlan::Replies::in_order,
               "replies come in the order of their requests", line->text);
  }
}

void Changeover::finish() {
  for (Peer& peer : world_.peers) peer.reads = true;
  const TimePoint deadline = now() + 5min;
  for (size_t quiet = 0; quiet < 3 || world_.is_upgrading() || !world_.is_idle();) {
    require_of(now() < deadline, "every connection comes to an end", now() < deadline ? "" : world_.describe());
    const uint64_t trace = world_.kernel.trace();
    if (world_.is_upgrading()) world_.move_batch();
    step(nullptr);
    world_.settle();
    quiet = world_.kernel.trace() == trace ? quiet + 1 : 0;
    world_.now = std::clamp(world_.next_turn(), now(), now() + (quiet > 1 ? 200ms : 20ms));
  }
}

void Changeover::check(const Talker& client) const {
  size_t latest = 0;
  for (const Said& said : client.said) {
    const std::optional<size_t> requests = version_in(said.arrivals, " Q");
    const std::optional<size_t> replies = version_in(said.arrivals, " R");
    require_of(requests.has_value(), "no message is lost", said.text);
    require_of(*requests >= said.earliest_requests && replies.value_or(SIZE_MAX) >= said.earliest_replies,
               "what comes after a reload gets the new steps", said.text);
    require_of(*requests >= std::exchange(latest, *requests), "a connection never goes back to old steps", said.text);
    if (said.arrivals == plan_.arrivals(said.text, *requests, replies.value_or(0))) continue;
    require_of(false, "a message goes through all the steps of one configuration, once",
               fmt::format("{}", said.arrivals));
  }
  require(client.peer->end == Peer::End::fin, "a client ends in order");
}

}  // namespace culvert::sim
