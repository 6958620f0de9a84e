#include "core/outlet/pool.h"

#include <algorithm>

#include "core/base/hash.h"

namespace culvert {
namespace {

constexpr Duration kQueueRetry = 100ms;
constexpr Duration kLinger = 1s;
constexpr Duration kOneWayLinger = 30s;  // no reply has shown that all was read

SharedLink& as_shared(const std::unique_ptr<Link>& link) { return static_cast<SharedLink&>(*link); }

}  // namespace

Pool& Pool::serving(WorkerContext& context, const OutletConfig& config) {
  for (auto [entry, end] = context.pools.equal_range(config.upstream.get()); entry != end; ++entry) {
    if (entry->second->config_.wire == config.wire) return *entry->second;
  }
  return *new Pool(context, config);
}

Pool::Pool(WorkerContext& home, const OutletConfig& config)
    : Actor(home),
      route_(config.route.lock()),
      config_(config),
      links_(*this, *config.upstream, link_policy()),
      entry_(home.pools.emplace(config.upstream.get(), this)) {
  review();
}

Pool::~Pool() { context.pools.erase(entry_); }

// A request that waits for a reply is tied to its link, and fails with it.
LinkPolicy Pool::link_policy() {
  const bool is_one_way = config_.wire.one_way;
  return {.topology = LinkPolicy::Topology::shared,
          .keepalive = config_.keepalive,
          .linger = is_one_way ? kOneWayLinger : kLinger,
          .lingers_while_heard = is_one_way,
          .requeues = is_one_way,
          .filler = config_.filler,
          .make_link = [this](LinkSet& set) { return std::make_unique<SharedLink>(set, *this); },
          .may_dial = [this] { return context.phase != WorkerPhase::migrating || !can_migrate(); }};
}

size_t Pool::home_for(uint64_t connection) const {
  const SharedLimits& limits = links_.view().limits;
  const size_t workers = context.coordinator.worker_count;
  const size_t homes = std::min<size_t>(limits.connections.value_or(workers), workers);
  return (limits.home % workers + mix(connection) % homes) % workers;
}

void Pool::review() {
  for (auto& entry : queues_by_member_) queue_.splice(queue_.begin(), entry.second);
  queues_by_member_.clear();

  const SharedLimits& limits = config_.upstream->view(context.worker)->limits;
  const size_t workers = context.coordinator.worker_count;
  const size_t limit = limits.connections.value_or(workers);
  const size_t rank = (context.worker + workers - limits.home % workers) % workers;
  const size_t quota = limit / workers + (rank < limit % workers ? 1 : 0);
  is_at_home_ = quota > 0;
  links_.set_quota(quota);
  links_.review();
}

void Pool::run() {
  links_.advance();
  if (!is_at_home_ && !links_.queue().empty()) {
    MigrationBatch batch;
    save_queue(batch);
    context.coordinator.relocate(home_for(0), std::move(batch));
  }
  serve_queues();

  const auto& current = links_.view().limits.protocols;
  const bool is_obsolete = clients_ == 0 && (context.phase == WorkerPhase::stopping || !is_at_home_ ||
                                             std::ranges::find(current, config_.wire) == current.end());
  if (is_obsolete) links_.finish();
  links_.flush();
  if (has_queue()) wake_at(now() + kQueueRetry);
  if (clients_ == 0 && links_.links().empty() && links_.queue().empty()) delete this;
}

void Pool::serve_queues() {
  links_.send_queued();
  if (!links_.queue().empty()) return;
  for (auto& entry : queues_by_member_) serve(entry.second);
  serve(queue_);
  std::erase_if(queues_by_member_, [](const auto& entry) { return entry.second.empty(); });
  if (!has_queue()) links_.cancel_lease_requests();
}

// Clients take turns: one that had some requests sent and has more goes to the back.
void Pool::serve(Queue& queue) {
  Queue served;
  for (auto next = queue.begin(); next != queue.end();) {
    Multiplex& client = *next++;
    if (client.is_behind()) {
      client.in_queue.unlink();
    } else if (client.send_waiting()) {
      client.in_queue.unlink();
      if (client.is_waiting()) served.push_back(client);
    } else if (!client.is_attached() && !client.is_held_back()) {
      const auto member =
          links_.view().spec->balance == Balance::hash ? links_.pick_member(client.key()) : std::nullopt;
      Queue& proper = member ? queues_by_member_[*member] : queue;
      if (&proper == &queue) break;  // those behind it wait for the same
      client.in_queue.unlink();
      proper.push_back(client);
    }
  }
  queue.splice(queue.end(), served);
}

void Pool::join(const Multiplex& client) {
  ++clients_;
  staying_ += client.never_migrates() ? 1 : 0;
}

void Pool::leave(const Multiplex& client) {
  staying_ -= client.never_migrates() ? 1 : 0;
  if (--clients_ == 0) wake();
}

void Pool::enqueue(Multiplex& client) {
  if (!client.in_queue.is_linked()) queue_.push_back(client);
  context.scheduler.wake_last(*this);
}

void Pool::recover(const std::exception& error) {
  log::error("upstream {}: {}", config_.upstream->name, error.what());
  links_.reset({CloseReason::local_error, Party::culvert, error.what()});
  wake();
}

// Only the largest part counts, since only that is shed.
size_t Pool::held() const {
  size_t bytes = links_.queue().held();
  for (const auto& link : links_.links()) bytes = std::max(bytes, link->held());
  return bytes;
}

void Pool::shed() {
  const size_t largest = held();
  log::warn("upstream {}: dropping {} bytes of multiplexed traffic, over memory_limit", config_.upstream->name,
            largest);
  const auto link = std::ranges::find(links_.links(), largest, &Link::held);
  if (link == links_.links().end()) return void(links_.take_queue());
  links_.abort(**link, {CloseReason::memory_limit});
}

bool Pool::has_undelivered() const {
  return !links_.queue().empty() ||
         std::ranges::any_of(links_.links(), [](const auto& link) { return as_shared(link).has_undelivered(); });
}

size_t Pool::waiting_to_migrate() const {
  if (!can_migrate()) return 0;
  return std::ranges::count_if(links_.links(), [](const auto& link) { return link->mobility() != Mobility::never; });
}

std::vector<OutletClient*> Pool::save_one(MigrationBatch& batch) {
  std::vector<OutletClient*> clients;
  if (!can_migrate()) return clients;
  while (batch.empty()) {
    const auto link = std::ranges::find(links_.links(), Mobility::now, &Link::mobility);
    if (link == links_.links().end()) break;
    SharedLinkRecord record{.route = route_, .outlet = config_.index};
    clients = as_shared(*link).save_requests(record);
    if (std::optional<LinkRecord> saved = links_.save(**link)) {
      record.link = std::move(*saved);
      batch.shared_links.push_back(std::move(record));
    }
  }
  save_queue(batch);
  wake();
  return clients;
}

void Pool::save_queue(MigrationBatch& batch) {
  if (!links_.queue().empty()) batch.queues.push_back({route_, config_.index, links_.take_queue().save()});
}

void Pool::restore(SharedLinkRecord& record, const SharedLink::ClientFinder& find) {
  static_cast<SharedLink&>(links_.restore(record.link)).restore_requests(record, find);
  review();
}

void Pool::restore(const FramesRecord& queued) {
  links_.restore(queued);
  wake();
}

}  // namespace culvert
