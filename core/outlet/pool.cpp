#include "core/outlet/pool.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/text.h"

namespace culvert {
namespace {

constexpr Duration kQueueRetry = 100ms;
constexpr Duration kLeaseRetry = 10ms;

}  // namespace

Pool& Pool::serving(WorkerContext& context, const std::shared_ptr<const Route>& route) {
  const WireProtocol protocol = WireProtocol::of(route->spec);
  for (auto [entry, end] = context.pools.equal_range(route->upstream.get()); entry != end; ++entry) {
    if (entry->second->protocol_ == protocol) return *entry->second;
  }
  return *new Pool(context, route);
}

Pool::Pool(WorkerContext& home, std::shared_ptr<const Route> route)
    : Actor(home),
      route_(std::move(route)),
      protocol_(WireProtocol::of(route_->spec)),
      entry_(home.pools.emplace(route_->upstream.get(), this)) {
  review();
}

Pool::~Pool() { context.pools.erase(entry_); }

template <class Step>
void Pool::each_link(const Step& lives_on) {
  for (auto& entry : berths_) {
    Berth& berth = entry.second;
    std::erase_if(berth.links, [&](const auto& link) {
      if (lives_on(*link)) return false;
      berth.rests_until = link->rest_until();
      if (has_queue()) wake();
      return true;
    });
  }
}

template <class Visit>
void Pool::visit_links(const Visit& visit) const {
  for (const auto& entry : berths_) {
    for (const auto& link : entry.second.links) visit(*link);
  }
}

size_t Pool::home_for(uint64_t connection) const {
  const size_t workers = context.coordinator.worker_count;
  const size_t homes = std::min<size_t>(view_->sharing.connections.value_or(workers), workers);
  return (stable_hash(upstream().name) % workers + mix(connection) % homes) % workers;
}

void Pool::review() {
  view_ = upstream().view(context.worker);
  for (auto& entry : queues_by_member_) queue_.splice(queue_.begin(), entry.second);
  queues_by_member_.clear();
  const size_t workers = context.coordinator.worker_count;
  const size_t limit = view_->sharing.connections.value_or(workers);
  const size_t rank = (context.worker + workers - stable_hash(upstream().name) % workers) % workers;
  quota_ = limit / workers + (rank < limit % workers ? 1 : 0);

  each_link([this](SharedLink& link) {
    const Server& server = *link.server();
    const std::optional<CloseReason> reason = view_->evicts(server, now());
    if (reason) link.fail({*reason});
    if (is_one_way() && view_->fails_checks(server)) stranded_.take_over_unbegun(link.frames);
    link.retiring |=
        !view_->keeps(server) || !link.is_secured_as(*view_->spec) || !link.counts_within(view_->sharing.connections);
    return !reason;
  });
  for (auto& entry : berths_) retire_surplus(entry.second);
  std::erase_if(
      berths_, [this](const auto& entry) { return entry.second.links.empty() && !view_->keeps(*entry.second.server); });
  wake();
}

void Pool::retire_surplus(Berth& berth) {
  size_t kept = 0;
  for (const auto& link : berth.links) link->retiring = link->retiring || ++kept > quota_;
}

void Pool::run() {
  each_link([](SharedLink& link) { return link.receive(); });
  if (!is_at_home() && !stranded_.empty()) {
    MigrationBatch batch;
    save_stranded(batch);
    context.coordinator.relocate(home_for(0), std::move(batch));
  }
  serve_queues();

  const auto& current = view_->sharing.protocols;
  const bool is_unused = clients_ == 0 && stranded_.empty();
  const bool is_obsolete =
      is_unused && (context.stopping || !is_at_home() || std::ranges::find(current, protocol_) == current.end());
  size_t links = 0;
  each_link([&](SharedLink& link) {
    link.retiring |= is_obsolete;
    const bool lives_on = link.transmit();
    links += lives_on ? 1 : 0;
    return lives_on;
  });
  if (has_queue()) wake_at(now() + kQueueRetry);
  if (is_unused && links == 0 && stranded_.empty()) delete this;
}

void Pool::serve_queues() {
  if (!stranded_.empty()) {
    if (SharedLink* link = choose(0)) stranded_.pop(link->submit(nullptr, stranded_.view(), kOff));
    if (!stranded_.empty()) return;
  }
  for (auto& entry : queues_by_member_) serve(entry.second);
  serve(queue_);
  std::erase_if(queues_by_member_, [](const auto& entry) { return entry.second.empty(); });
  if (has_wishes_ && !has_queue()) {
    for (auto& entry : berths_) entry.second.wish = {};
    has_wishes_ = false;
  }
}

// Clients take turns: one that had some requests sent and has more goes to the back.
void Pool::serve(Queue& queue) {
  Queue served;
  for (auto next = queue.begin(); next != queue.end();) {
    Multiplexed& client = *next++;
    if (client.is_behind()) {
      client.in_queue.unlink();
    } else if (client.send_waiting()) {
      client.in_queue.unlink();
      if (client.is_waiting()) served.push_back(client);
    } else if (!client.is_aboard() && !holds_back(client)) {
      const auto member = view_->spec->balance == Balance::hash ? pick(client.hash()) : std::nullopt;
      Queue& proper = member ? queues_by_member_[*member] : queue;
      if (&proper == &queue) break;  // those behind it wait for the same
      client.in_queue.unlink();
      proper.push_back(client);
    }
  }
  queue.splice(queue.end(), served);
}

void Pool::join(const Multiplexed& client) {
  ++clients_;
  pinned_ += client.is_pinned() ? 1 : 0;
}

void Pool::leave(const Multiplexed& client) {
  pinned_ -= client.is_pinned() ? 1 : 0;
  if (--clients_ == 0) wake();
}

void Pool::enqueue(Multiplexed& client) {
  if (!client.in_queue.is_linked()) queue_.push_back(client);
  context.scheduler.wake_last(*this);
}

Pool::Berth& Pool::berth_of(const std::shared_ptr<Server>& server) {
  Berth& berth = berths_[server->hash];
  if (!berth.server) berth.server = server;
  return berth;
}

SharedLink* Pool::choose(uint64_t key) {
  const std::optional<size_t> member = pick(key);
  return member ? best_link(*member) : nullptr;
}

std::optional<size_t> Pool::pick(uint64_t key) {
  const Tier tier = view_->tier(now());
  const ServerSet& servers = view_->servers;
  const auto accepts = [&](size_t member) {
    if (!servers.serves(member, tier, now())) return false;
    if (view_->spec->balance != Balance::hash) return best_link(member) != nullptr;
    // A client waits for its own server, unless that has just failed.
    const Berth& berth = berth_of(servers[member].server);
    return !berth.links.empty() || berth.wish || now() >= berth.rests_until;
  };
  const auto load = [&](size_t member) {
    size_t sum = 0;
    for (const auto& link : berth_of(servers[member].server).links) sum += link->load();
    return sum;
  };
  RotationCursor turns(upstream().rotation);
  return view_->pick(turns, key, accepts, load);
}

SharedLink* Pool::best_link(size_t member) {
  Berth& berth = berth_of(view_->servers[member].server);
  SharedLink* best = nullptr;
  bool is_dialling = false;
  for (const auto& link : berth.links) {
    is_dialling |= link->is_opening();
    if (link->room() > 0 && (!best || link->load() < best->load())) best = link.get();
  }
  const bool is_about_to_move = context.moving && can_move();
  if ((!best || best->load() > 0) && berth.links.size() < quota_ && !is_dialling && !is_about_to_move) {
    dial(berth, member);
  }
  return best;
}

void Pool::dial(Berth& berth, size_t member) {
  if (now() < berth.rests_until) return wake_at(berth.rests_until);
  Descriptor lease;
  if (const std::optional<uint32_t> limit = view_->sharing.connections) {
    lease = context.coordinator.leases.take(berth.server->lease_key, *limit);
    if (!lease) {
      if (errno != EAGAIN && context.local_faults.allows(now())) {
        log::warn("upstream {}: cannot count the connections to {}: {}", upstream().name, berth.server->name,
                  error_text(errno));
      }
      if (berth.links.empty() && !berth.wish) berth.wish = context.coordinator.leases.want(berth.server->lease_key);
      has_wishes_ = true;
      berth.rests_until = now() + kLeaseRetry;
      return wake_at(berth.rests_until);
    }
    berth.wish = {};
  }
  berth.links.push_back(std::make_unique<SharedLink>(*this, std::move(lease)));
  berth.links.back()->dial(upstream(), member, std::nullopt, route_->settings.keepalive);
  wake();
}

bool Pool::keeps_using(const SharedLink& link) const {
  if (link.retiring) return false;
  // Only a backup gives way to other servers while it still works.
  const std::optional<size_t> member = view_->servers.index_of(*link.server());
  return member && (!view_->servers[*member].backup || view_->tier(now()) != Tier::primary);
}

void Pool::recover(const std::exception& error) {
  each_link([&error](SharedLink& link) {
    link.fail({CloseReason::local_error, Party::culvert, error.what()});
    return false;
  });
  wake();
}

// Only the largest part counts, since only that is shed.
size_t Pool::held() const {
  size_t bytes = stranded_.held();
  visit_links([&bytes](const SharedLink& link) { bytes = std::max(bytes, link.held()); });
  return bytes;
}

void Pool::shed() {
  size_t largest = held();
  log::warn("upstream {}: dropping {} bytes of multiplexed traffic, over memory_limit", upstream().name, largest);
  if (stranded_.held() == largest) return stranded_.clear();
  each_link([&largest](SharedLink& link) {
    if (link.held() != largest) return true;
    largest = SIZE_MAX;
    link.frames.clear();
    link.fail({CloseReason::memory_limit});
    return false;
  });
  wake();
}

bool Pool::has_undelivered() const {
  bool found = !stranded_.empty();
  visit_links([&found](const SharedLink& link) { found = found || link.has_undelivered(); });
  return found;
}

size_t Pool::waiting_to_move() const {
  size_t count = 0;
  if (can_move())
    visit_links([&count](const SharedLink& link) { count += link.mobility() != Mobility::never ? 1 : 0; });
  return count;
}

bool Pool::save_one(MigrationBatch& batch) {
  if (!can_move()) return false;
  each_link([&batch](SharedLink& link) {
    if (!batch.empty() || link.mobility() != Mobility::now) return true;
    if (link.is_up()) link.save(batch);
    return false;
  });
  save_stranded(batch);
  wake();
  return !batch.empty();
}

void Pool::save_stranded(MigrationBatch& batch) {
  if (!stranded_.empty()) batch.stranded.push_back({route_, std::exchange(stranded_, {}).save()});
}

void Pool::restore(SharedLinkRecord& record, const std::map<uint64_t, Multiplexed*>& clients) {
  Berth& berth = berth_of(view_->server_at(record.link.server));
  // It goes first, so that a link that was dialled meanwhile is the one to give way.
  berth.links.insert(berth.links.begin(), std::make_unique<SharedLink>(*this, std::move(record.lease)));
  berth.links.front()->restore(record, clients);
  berth.wish = {};
  review();
}

void Pool::restore(const FramesRecord& stranded) {
  stranded_.restore(stranded);
  wake();
}

}  // namespace culvert
