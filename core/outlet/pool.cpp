#include "core/outlet/pool.h"

#include <algorithm>

#include "core/base/hash.h"

namespace culvert {
namespace {

constexpr Duration kQueueRetry = 100ms;
constexpr Duration kLinger = 1s;
constexpr size_t kMostForNextEngine = 256 * kKiB;
// Such a batch is written while it is still in the processor's cache, and does not wait for other clients'.
constexpr size_t kLargeBatch = 32 * kKiB;
// Collectors take few: syslog-ng ten, by default, which two culverts may share.
constexpr size_t kSpreadConnections = 4;

// Clients that connect for each page of a web site should find their login's links still open.
constexpr Duration kLoginLinger = 10s;
constexpr size_t kMostLingeringPools = 256;  // on a worker; a server may take any password at all

uint64_t hash_of(const Login& login) {
  uint64_t hash = 0;
  for (const std::string& request : login) hash = mix(hash + stable_hash(request));
  return hash;
}

bool is_queued(const UpstreamView& view) { return view.spec->queue && !view.removed; }

WireProtocol wire_of_queue(const UpstreamView& view) {
  const std::vector<WireProtocol>& all = view.limits.protocols;
  return all.empty() ? WireProtocol{.one_way = true, .spreads = true} : all.front();
}

WireProtocol at_any_length(WireProtocol wire) {
  if (wire.replies) wire.replies->max_length = 0;
  return wire;
}

}  // namespace

Pool* Pool::find(WorkerContext& context, const Upstream& upstream, const WireProtocol& wire, const Login& login) {
  const bool takes_any = wire.one_way && is_queued(*upstream.view(context.worker));
  for (auto [entry, end] = context.pools.equal_range({upstream.name, hash_of(login)}); entry != end; ++entry) {
    if (entry->second->login_ != login) continue;
    if (takes_any ? entry->second->wire_.one_way : entry->second->wire_ == wire) return entry->second;
  }
  return nullptr;
}

Pool& Pool::serving(WorkerContext& context, const OutletConfig& config, const Login& login) {
  Pool* pool = find(context, *config.upstream, config.wire, login);
  if (!pool) pool = new Pool(context, config.upstream, config.wire, login);
  if (!pool->config_) pool->config_ = {config.route.lock(), &config};
  return *pool;
}

void Pool::open_for_queue(WorkerContext& context, const std::shared_ptr<Upstream>& upstream) {
  const UpstreamView& view = *upstream->view(context.worker);
  if (is_queued(view) && !find(context, *upstream, wire_of_queue(view)))
    new Pool(context, upstream, wire_of_queue(view));
}

Pool::Pool(WorkerContext& home, std::shared_ptr<Upstream> upstream, WireProtocol wire, Login login)
    : Actor(home),
      upstream_(std::move(upstream)),
      wire_(std::move(wire)),
      login_(std::move(login)),
      links_(*this, *upstream_, {}),
      entry_(home.pools.emplace(std::pair(std::string_view(upstream_->name), hash_of(login_)), this)) {
  review();
}

Pool::~Pool() {
  terminate();
  context.pools.erase(entry_);
}

LinkPolicy Pool::link_policy() {
  const bool is_one_way = wire_.one_way;
  const SharedLimits& limits = view().limits;
  const bool has_routes = limits.max_in_flight != SharedLimits().max_in_flight;
  const auto make_link = [this](LinkSet& set) -> std::unique_ptr<Link> {
    return wire_.one_way ? std::make_unique<PooledLink>(set, rules_)
                         : std::make_unique<SharedLink>(set, rules_, *config_);
  };
  const auto settled = [this](std::span<const FrameTag> tags) {
    if (spool_) spool_->note_settled(tags);
  };
  return {.topology = LinkPolicy::Topology::shared,
          .payload = is_one_way ? LinkPolicy::Payload::messages : LinkPolicy::Payload::requests,
          .spreads = wire_.spreads,
          .lease_group = hash_of(login_),
          .keepalive = has_routes ? limits.keepalive : ConnectionSpec().keepalive,
          .linger = is_one_way ? LinkPolicy::kOneWayLinger : kLinger,
          .filler = wire_.filler,
          .is_patient = is_one_way,
          .is_queued = has_disk_queue(),
          .queue_timeout = has_routes && holds_messages() && !has_disk_queue() ? limits.queue_timeout : kOff,
          .settled = settled,
          .make_link = make_link,
          .may_dial = [this] { return may_dial(); },
          .borrow = std::bind_front(&Pool::ask_for_link, this),
          .refused_login = std::bind_front(&Pool::refuse_login, this)};
}

// Messages wait rather than go to a server that we cannot sign on to.
bool Pool::may_dial() const { return can_sign_on() && (context.phase != WorkerPhase::migrating || !can_migrate()); }

// Clients of an earlier configuration may lack what a new `link` needs, and then keep the rules that they have.
void Pool::follow_link_rules() {
  const auto before = std::exchange(rules_view_, upstream_->view(context.worker));
  if (before == rules_view_) return;
  if (login_.empty() && !LinkRules::are_needed(*view().spec, view().limits)) return rules_.reset();
  try {
    rules_ = std::make_shared<LinkRules>(*view().spec, view().limits, wire_, login_);
  } catch (const std::invalid_argument& error) {
    if (view().spec->link && is_at_home_)
      log::warn("upstream {}: cannot follow its link: {}", upstream_->name, error.what());
  }
}

size_t Pool::home_count() const {
  const size_t workers = context.coordinator.worker_count;
  if (is_queued(view())) return 1;
  const size_t by_default = wire_.one_way && wire_.spreads ? kSpreadConnections : workers;
  const size_t wanted = view().limits.connections.value_or(by_default);
  return std::min<size_t>({wanted, workers, view().lowest_max_connections});
}

size_t Pool::home_for(uint64_t connection) const {
  const size_t workers = context.coordinator.worker_count;
  return (view().limits.home % workers + mix(connection) % home_count()) % workers;
}

bool Pool::has_disk_queue() const {
  return wire_.one_way && is_queued(view()) && find(context, *upstream_, wire_) == this;
}

// Nothing may overtake the messages in a file that is on its way from one engine to the next.
bool Pool::awaits_disk_queue() const {
  return !view().queue && is_queued(view()) && context.phase != WorkerPhase::stopping;
}

void Pool::follow_disk_queue() {
  if (has_disk_queue()) wire_ = wire_of_queue(view());
  const std::shared_ptr<QueueStore> store = has_disk_queue() && is_at_home_ && !is_terminated_ ? view().queue : nullptr;
  if (spool_ && spool_->store() != store) {
    const bool goes_on_elsewhere = is_queued(view()) && (!view().queue || view().queue == spool_->store());
    goes_on_elsewhere || spool_->has_rows() ? spool_->hand_back() : spool_->abandon();
    spool_.reset();
  }
  if (store && !spool_) spool_.emplace(links_, store);
}

void Pool::review() {
  for (auto& entry : queues_by_member_) queue_.splice(queue_.begin(), entry.second);
  queues_by_member_.clear();

  const SharedLimits& limits = view().limits;
  const size_t workers = context.coordinator.worker_count;
  const size_t homes = home_count();
  const size_t limit = limits.connections.value_or(homes);
  const size_t rank = (context.worker + workers - limits.home % workers) % workers;
  is_at_home_ = rank < homes;
  // A second link to one server would let one-way messages overtake each other.
  const size_t quota = wire_.one_way ? 1 : limit / homes + (rank < limit % homes ? 1 : 0);
  follow_disk_queue();
  follow_link_rules();
  links_.set_policy(link_policy());
  // A client with a session moves home only once its requests are answered.
  links_.set_quota(is_at_home_ ? quota : wire_.sessions ? 1 : 0);
  links_.review();
}

bool Pool::is_obsolete() const {
  if (clients_ > 0) return false;
  if (!login_.empty() && (now() >= kept_until_ || context.pools.size() > kMostLingeringPools)) return true;
  const auto& current = view().limits.protocols;
  const bool is_current = is_queued(view()) ? has_disk_queue() : std::ranges::find(current, wire_) != current.end();
  return context.phase == WorkerPhase::stopping || !is_at_home_ || !is_current;
}

// A stop feeds no server that is behind, so that it can finish what it has and be closed in order.
bool Pool::leaves_rest_on_disk() const {
  if (!spool_ || context.phase != WorkerPhase::stopping) return false;
  if (spool_->has_rows()) return true;
  const auto is_usable = [](const auto& link) {
    return link->state() == Link::State::open || link->is_about_to_open();
  };
  return clients_ == 0 && spool_->has_room() && std::ranges::none_of(links_.links(), is_usable);
}

void Pool::run() {
  links_.advance();
  lend_links();
  pass_on_to_heir();
  const bool should_pass_on = !is_at_home_ || (wire_.one_way && is_queued(view()) && !has_disk_queue());
  if (should_pass_on && !links_.queue().empty() && has_route()) {
    MigrationBatch batch;
    save_queue(batch);
    context.coordinator.relocate(home_for(0), std::move(batch));
  }
  if (leaves_rest_on_disk()) {
    links_.recall_unbegun();
    links_.finish();
    serve_clients();
  } else {
    if (spool_) spool_->refill();
    links_.send_queued();
    serve_clients();
    if (is_obsolete() && links_.queue().empty() && !(spool_ && spool_->has_tail())) links_.finish();
  }
  links_.flush();
  links_.expire();
  links_.count_waiting_clients(clients_without_server());
  if (!wire_.one_way) context.scheduler.note_waiting_clients(clients_awaiting_replies());
  if (spool_) spool_->store_overdue();
  if (has_waiting_clients()) wake_at(now() + kQueueRetry);
  if (clients_ == 0 && now() < kept_until_) wake_at(kept_until_);
  const bool is_empty = clients_ == 0 && links_.links().empty() && links_.queue().empty();
  if (is_empty && !spool_ && !(has_disk_queue() && is_at_home_)) delete this;
}

// Those that only wait for room on a link do not count.
size_t Pool::clients_without_server() const {
  size_t count = links_.is_in_line() ? queue_.size() : 0;
  if (!links_.is_in_line() && !view().waits()) return count;
  for (const auto& [member, queue] : queues_by_member_) {
    const Server* server = links_.view().servers[member].server.get();
    const auto serves = [server](const auto& link) { return &link->server() == server && link->is_up(); };
    if (std::ranges::none_of(links_.links(), serves)) count += queue.size();
  }
  return count;
}

size_t Pool::clients_awaiting_replies() const {
  size_t count = 0;
  for (const auto& link : links_.links()) count += static_cast<const SharedLink&>(*link).client_count();
  return count;
}

// Once the links have moved, the queue goes with each batch, so that a sender need not wait for its own turn to move.
bool Pool::can_pass_to_next_engine() const {
  return context.phase == WorkerPhase::migrating && wire_.one_way && can_migrate() && links_.links().empty() &&
         links_.queue().bytes() < kMostForNextEngine;
}

size_t Pool::send(const Batch& messages, FrameTag common) {
  size_t taken = 0;
  if (leaves_rest_on_disk()) {
    taken = spool_->has_room() ? messages.sizes.size() : 0;
    if (taken > 0) spool_->adopt(messages, common);
  } else if (spool_) {
    taken = spool_->send(messages, common);
  } else if (is_at_home_ && !awaits_disk_queue()) {
    taken = links_.offer(messages, common);
    if (taken == 0 && can_pass_to_next_engine()) {
      links_.queue().push(messages, common);
      taken = messages.sizes.size();
    }
  }
  if (taken == 0) return 0;
  if (messages.wire.size() >= kLargeBatch) links_.flush();
  context.scheduler.wake_last(*this);
  return taken;
}

void Pool::adopt(const Batch& messages, FrameTag common) {
  spool_ ? spool_->adopt(messages, common) : void(links_.queue().push(messages, common));
  pass_on_to_heir();
  wake();
}

// An operator who replaces the address of a dead collector wants its backlog at the new one.
void Pool::pass_on_to_heir() {
  if (!view().removed || !wire_.one_way || spool_) return;
  const std::shared_ptr<const OutletConfig> heir = upstream_->heir(context.worker).lock();
  if (!heir || heir->wire != wire_) return;
  const auto works = [](const auto& link) { return link->is_up() || link->is_about_to_open(); };
  const auto has_failed = [this](const Member& member) {
    return member.server->connect_failures > 0 || view().servers.is_down(*member.server, now());
  };
  if (std::ranges::any_of(links_.links(), works) || !std::ranges::all_of(view().servers.members(), has_failed)) return;
  links_.recall_unbegun();
  if (!links_.queue().empty()) serving(context, *heir).adopt(std::exchange(links_.queue(), {}).view(), {});
}

void Pool::refuse_login(const Server& server, Bytes reply) {
  const auto tell = [&](Queue& queue) {
    for (auto next = queue.begin(); next != queue.end();) (next++)->refuse_login(server, reply);
  };
  for (auto& entry : queues_by_member_) tell(entry.second);
  tell(queue_);
}

void Pool::serve_clients() {
  for (auto& entry : queues_by_member_) serve(entry.second);
  serve(queue_);
  std::erase_if(queues_by_member_, [](const auto& entry) { return entry.second.empty(); });
  if (!has_waiting_clients() && links_.queue().empty()) links_.cancel_lease_requests();
}

// Clients take turns: one that had some messages sent and has more goes to the back.
void Pool::serve(Queue& queue) {
  Queue served;
  for (auto next = queue.begin(); next != queue.end();) {
    PooledOutlet& client = *next++;
    if (client.is_behind()) {
      client.in_queue.unlink();
    } else if (client.send_waiting()) {
      client.in_queue.unlink();
      if (client.is_waiting()) served.push_back(client);
    } else if (!client.waits_alone()) {
      const bool has_own_server =
          view().spec->balance == Balance::hash && (spool_ || links_.queue().empty() || view().waits());
      const auto member = has_own_server ? client.next_member() : std::nullopt;
      Queue& proper = member ? queues_by_member_[*member] : queue;
      if (&proper == &queue) break;  // those behind it wait for the same
      client.in_queue.unlink();
      proper.push_back(client);
    }
  }
  // Where messages have keys, a client's next one may be for another server.
  Queue& next_queue = view().spec->key && !wire_.one_way ? queue_ : queue;
  next_queue.splice(next_queue.end(), served);
}

void Pool::leave() {
  if (!login_.empty()) kept_until_ = now() + kLoginLinger;
  if (--clients_ == 0) wake();
}

void Pool::enqueue(PooledOutlet& client) {
  if (!client.in_queue.is_linked()) queue_.push_back(client);
  context.scheduler.wake_last(*this);
}

void Pool::recover(const std::exception& error) {
  log::error("upstream {}: {}", upstream_->name, error.what());
  links_.reset({CloseReason::local_error, Party::culvert, error.what()}, LossReason::link_closed);
  wake();
}

// Only one part counts, since only that is shed. What is on its way from a disk queue is little, and is left alone.
Holding Pool::holding() const {
  if (const size_t bytes = links_.held_for_retry()) return {Holding::Harm::none, bytes};
  if (spool_) return {};
  size_t bytes = links_.queue().held();
  for (const auto& link : links_.links()) bytes = std::max(bytes, link->held());
  return {Holding::Harm::to_many_clients, bytes};
}

void Pool::shed() {
  const Holding largest = holding();
  if (largest.harm == Holding::Harm::none) return links_.give_up_retries();
  log::warn("upstream {}: dropping {} bytes of shared traffic, over memory_limit", upstream_->name, largest.bytes);
  const auto link = std::ranges::find(links_.links(), largest.bytes, &Link::held);
  if (link != links_.links().end()) links_.reset(**link, {CloseReason::memory_limit}, LossReason::memory_limit);
  links_.discard_queue(LossReason::memory_limit);
}

void Pool::terminate() {
  is_terminated_ = true;
  links_.close({CloseReason::shutdown}, LossReason::shutdown, spool_.has_value());
  if (spool_) spool_->hand_back();
  spool_.reset();
  links_.discard_queue(LossReason::shutdown);
}

bool Pool::has_undelivered() const {
  if (!holds_messages()) return false;
  // A server that writes after we have closed is reset, with whatever it has not yet read.
  const auto is_unfinished = [this](const auto& link) {
    const bool is_ending = link->state() != Link::State::open || context.phase == WorkerPhase::stopping;
    return link->undelivered() > 0 || (wire_.one_way && link->may_write() && is_ending);
  };
  const bool has_queued = !links_.queue().empty() || (spool_ && spool_->has_tail());
  return (has_queued && !leaves_rest_on_disk()) || std::ranges::any_of(links_.links(), is_unfinished);
}

// A pool that has only ever sent from its disk queue borrows one.
bool Pool::has_route() {
  if (!config_) config_ = upstream_->sender().lock();
  return config_ != nullptr;
}

// Clients with sessions leave once they have their replies, so their links must serve them until then.
bool Pool::can_migrate() const { return !wire_.sessions && (config_ || !upstream_->sender().expired()); }

size_t Pool::waiting_to_migrate(Mobility at_worst) const {
  if (!can_migrate()) return 0;
  return std::ranges::count_if(links_.links(), [at_worst](const auto& link) { return link->mobility() <= at_worst; });
}

std::vector<OutletClient*> Pool::save_one(MigrationBatch& batch) {
  std::vector<OutletClient*> clients;
  if (!can_migrate() || !has_route()) return clients;
  while (batch.shared_links.empty()) {
    const auto link = std::ranges::find(links_.links(), Mobility::now, &Link::mobility);
    if (link == links_.links().end()) break;
    SharedLinkRecord record;
    record.route = config_->route.lock();
    record.outlet = config_->index;
    record.quiet_until = static_cast<PooledLink&>(**link).quiet_until;
    record.session = static_cast<PooledLink&>(**link).save_session();
    if (!wire_.one_way) clients = static_cast<SharedLink&>(**link).save_requests(record);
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
  if (links_.queue().empty()) return;
  batch.queues.push_back({config_->route.lock(), config_->index, std::exchange(links_.queue(), {}).save()});
}

void Pool::restore(SharedLinkRecord& record, const SharedLink::ClientFinder& find_client) {
  Link& link = links_.restore(record.link);
  static_cast<PooledLink&>(link).quiet_until = record.quiet_until;
  static_cast<PooledLink&>(link).restore_session(record.session);
  if (!wire_.one_way) static_cast<SharedLink&>(link).restore_requests(record, find_client);
  review();
}

void Pool::restore(const FramesRecord& queued) {
  links_.queue().restore(queued);
  wake();
}

bool Pool::can_lend_to(const Pool& other) const {
  if (&other == this || wire_.one_way || login_ != other.login_ || !other.config_) return false;
  const UpstreamSpec& own = *view().spec;
  const UpstreamSpec& theirs = *other.view().spec;
  const bool dials_alike =
      upstream_ == other.upstream_ ||
      (!own.link && !theirs.link && own.source_ip == theirs.source_ip && !other.view().has_max_connections());
  return dials_alike && !own.tls && !theirs.tls && context.phase != WorkerPhase::migrating && other.is_at_home_ &&
         at_any_length(wire_) == at_any_length(other.wire_);
}

bool Pool::ask_for_link(const Server& server) {
  for (const auto& [key, holder] : context.pools) {
    if (!holder->can_lend_to(*this)) continue;
    for (const auto& owned : holder->links_.links()) {
      auto& link = static_cast<SharedLink&>(*owned);
      if (link.server().hash != server.hash || !link.takes_frames()) continue;
      // Each gets a request in, so that the link does not just go to and fro.
      const bool has_had_turn = link.is_up() && (link.is_used_since_arrival() || !holder->has_waiting_clients());
      if (has_had_turn && !link.borrower) {
        link.borrower = this;
        holder->wake();
      }
      return true;
    }
  }
  return false;
}

void Pool::lend_links() {
  if (wire_.one_way) return;
  for (size_t index = links_.links().size(); index-- > 0;) {
    auto& link = static_cast<SharedLink&>(*links_.links()[index]);
    if (!link.borrower || (link.state() == Link::State::open && !link.is_idle())) continue;
    const auto is_borrower = [wanted = std::exchange(link.borrower, nullptr)](const auto& entry) {
      return entry.second == wanted;
    };
    const auto found = std::ranges::find_if(context.pools, is_borrower);
    if (found == context.pools.end() || link.state() != Link::State::open) continue;
    Pool& borrower = *found->second;
    const std::optional<size_t> member = links_.view().servers.index_of(link.server());
    if (!member || !can_lend_to(borrower) || !borrower.has_waiting_clients()) continue;
    const std::shared_ptr<Server> server = links_.view().servers[*member].server;

    SharedLinkRecord record;
    record.quiet_until = link.quiet_until;
    record.session = link.save_session();
    link.save_requests(record);
    record.link = links_.save(link).value();
    // It will not arrive at this upstream's server, which need keep no place for it.
    if (upstream_ != borrower.upstream_) ServerRef::arrived(server);
    borrower.restore(record, [](uint64_t /*connection*/) { return nullptr; });
    borrower.serve_clients();
  }
}

}  // namespace culvert
