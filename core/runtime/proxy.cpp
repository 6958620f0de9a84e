#include "core/runtime/proxy.h"

#include <algorithm>
#include <system_error>
#include <unordered_set>

#include "core/connection/connection.h"
#include "core/outlet/pool.h"
#include "core/stream/tls_relay.h"
#include "core/upstream/health_check.h"

namespace culvert {
namespace {

// A batch's connections stand still until it is committed, so it stays small.
constexpr size_t kBatchConnections = 64;
constexpr size_t kBatchBytes = 2 * kMiB;

Connection& as_connection(Actor& actor) { return static_cast<Connection&>(actor); }

void move_into(MigrationBatch& batch, Connection& connection) {
  batch.connections.push_back(connection.suspend());
  delete &connection;
}

}  // namespace

Proxy::Proxy(size_t worker, Scheduler& scheduler, Network& network, Coordinator& coordinator)
    : context_(worker, scheduler, network, coordinator) {}

Proxy::~Proxy() {
  for (Actor* actor : actors()) delete actor;
  report_memory();
}

// Connections come first, since they refer to mirrors and pools.
std::vector<Actor*> Proxy::actors() {
  std::vector<Actor*> all;
  for (auto* list : {&context_.connections, &context_.mirrors, &context_.health_checks, &context_.tls_relays}) {
    for (Actor& actor : *list) all.push_back(&actor);
  }
  for (const auto& entry : context_.pools) all.push_back(entry.second);
  return all;
}

void Proxy::run_turn() {
  assert(context_.is_own_thread());
  context_.scheduler.run_turn();
  report_memory();
  if (const size_t spare = Buffer::spare_bytes()) {
    if (context_.memory_is_short(spare * context_.coordinator.worker_count)) Buffer::drop_spares();
    context_.tidy_soon();
  }
  if (context_.memory_is_short()) context_.coordinator.memory_exceeded();
}

void Proxy::report_memory() {
  const int64_t held = Buffer::held_by_thread();
  if (held != context_.reported_bytes)
    context_.coordinator.buffered += held - std::exchange(context_.reported_bytes, held);
}

void Proxy::accept(AcceptedSocket accepted) { Connection::accept(context_, std::move(accepted)); }

void Proxy::update(const ViewUpdates& updates) {
  for (const auto& [upstream, view] : updates) upstream->set_view(context_.worker, view);
  if (context_.worker == 0) {
    std::unordered_set<const Server*> checked;
    for (const Actor& check : context_.health_checks) checked.insert(&static_cast<const HealthCheck&>(check).server());
    for (const auto& [upstream, view] : updates) {
      if (!view->spec->health || view != upstream->view(0)) continue;
      for (const Member& member : view->servers.members()) {
        if (!checked.contains(member.server.get())) new HealthCheck(context_, upstream, member.server);
      }
    }
  }
  for (const auto& update : updates) Pool::open_for_queue(context_, update.first);
  review();
}

void Proxy::review() {
  // Pools go first, since their clients ask them.
  for (const auto& entry : context_.pools) entry.second->review();
  for (auto* list : {&context_.connections, &context_.mirrors, &context_.health_checks}) {
    for (Actor& actor : *list) actor.review();
  }
}

void Proxy::follow(const RouteChanges& changes, const Frontends& frontends) {
  for (const auto& [earlier, change] : changes.routes) {
    if (const auto route = earlier.lock()) route->succession(context_.worker) = {change};
  }
  for (const auto& [upstream, heir] : changes.heirs) upstream->heir(context_.worker) = heir;
  // Before the connections switch, since these messages are older than any of theirs.
  for (const auto& entry : context_.pools) entry.second->pass_on_to_heir();
  for (Actor& actor : context_.connections) as_connection(actor).take_reload(frontends);
}

std::vector<ConnectionInfo> Proxy::open_connections(size_t most) {
  auto& list = context_.connections;
  std::vector<ConnectionInfo> some;
  some.reserve(std::min(most, context_.connection_count));
  auto next = list.begin();
  for (; next != list.end() && some.size() < most; ++next) some.push_back(as_connection(*next).info());
  if (next != list.end()) list.splice(list.end(), list, list.begin(), next);
  return some;
}

size_t Proxy::close(std::span<const uint64_t> sorted_ids) {
  std::vector<Connection*> chosen;
  for (Actor& actor : context_.connections) {
    if (std::ranges::binary_search(sorted_ids, as_connection(actor).id)) chosen.push_back(&as_connection(actor));
  }
  for (Connection* connection : chosen) {
    connection->abort({CloseReason::admin});
    connection->run();
  }
  return chosen.size();
}

std::vector<Holding> Proxy::holdings() {
  report_memory();
  std::vector<Holding> all;
  for (const Actor* actor : actors()) {
    if (const Holding holding = actor->holding(); holding.bytes > 0) all.push_back(holding);
  }
  return all;
}

void Proxy::shed(size_t greatest) {
  std::vector<std::pair<Holding, Actor*>> holders;
  for (Actor* actor : actors()) {
    if (const Holding holding = actor->holding(); holding.bytes > 0) holders.emplace_back(holding, actor);
  }
  std::ranges::stable_sort(holders, std::greater(), &std::pair<Holding, Actor*>::first);
  for (const auto& holder : std::span(holders).first(std::min(greatest, holders.size()))) holder.second->shed();
  report_memory();
}

void Proxy::stop() {
  context_.phase = WorkerPhase::stopping;
  review();
}

void Proxy::begin_shutdown(TimePoint read_until) {
  context_.reads_until = read_until;
  for (Actor& connection : context_.connections) connection.wake();
}

bool Proxy::is_finished() {
  const auto has_undelivered = [](const auto& entry) { return entry.second->has_undelivered(); };
  return context_.connections.empty() && std::ranges::none_of(context_.pools, has_undelivered) &&
         context_.mirrors.empty();
}

void Proxy::reset_all() {
  for (Actor* actor : actors()) actor->terminate();
  context_.losses.flush();
}

void Proxy::set_migrating(bool migrating) {
  if (context_.phase == WorkerPhase::stopping) return;
  left_behind_ = 0;
  context_.phase = migrating ? WorkerPhase::migrating : WorkerPhase::serving;
  for (const auto& entry : context_.pools) entry.second->wake();
}

MigrationBatch Proxy::take_batch(const Frontends& frontends) {
  MigrationBatch batch = suspend_batch();
  if (batch.empty()) return batch;
  MigrationBatch refused;
  for (ConnectionRecord& record : std::exchange(batch.connections, {})) {
    bool is_ready = true;
    for_each_channel(record, [&](ChannelRecord& channel) { is_ready = is_ready && leave_session(channel, {}); });
    (is_ready ? batch : refused).connections.push_back(std::move(record));
  }
  // A shared link goes only with all of its clients.
  const auto can_go = [&](SharedLinkRecord& shared) {
    return refused.empty() && leave_session(shared.link.channel, shared.link.lease);
  };
  if (!std::ranges::all_of(batch.shared_links, can_go)) {
    std::ranges::move(refused.connections, std::back_inserter(batch.connections));
    refused = std::exchange(batch, {});
  }
  left_behind_ = batch.empty() ? left_behind_ + std::max<size_t>(refused.connections.size(), 1) : 0;
  adopt(std::move(refused), frontends);
  return batch;
}

// Whether the channel can now go to another process.
bool Proxy::leave_session(ChannelRecord& channel, const Descriptor& lease) try {
  if (channel.tls) TlsRelay::take_over(context_, channel, lease);
  return true;
} catch (const std::system_error& error) {
  if (context_.local_faults.allows(context_.scheduler.now())) log::warn("upgrade: {}", error.what());
  return false;
}

MigrationBatch Proxy::suspend_batch() {
  MigrationBatch batch{.worker = context_.worker, .worker_count = context_.coordinator.worker_count};
  // Shared links go first, so that their clients find them on arrival.
  for (const auto& entry : context_.pools) {
    for (OutletClient* client : entry.second->save_one(batch)) move_into(batch, as_connection(*client));
    if (!batch.shared_links.empty()) return batch;
  }
  // Those that cannot move yet go to the back, so that the next batch does not look at them again.
  decltype(context_.connections) staying;
  size_t bytes = 0;
  while (!context_.connections.empty() && batch.connections.size() < kBatchConnections && bytes < kBatchBytes) {
    Connection& connection = as_connection(context_.connections.front());
    if (connection.mobility() == Mobility::now) {
      bytes += connection.held();
      move_into(batch, connection);
    } else {
      staying.splice(staying.end(), context_.connections, context_.connections.begin());
    }
  }
  context_.connections.splice(context_.connections.end(), staying);
  return batch;
}

size_t Proxy::waiting_to_migrate(Mobility at_worst) {
  if (left_behind_ > context_.connection_count) return 0;
  size_t count = std::ranges::count_if(
      context_.connections, [at_worst](Actor& actor) { return as_connection(actor).mobility() <= at_worst; });
  for (const auto& entry : context_.pools) count += entry.second->waiting_to_migrate(at_worst);
  return count;
}

void Proxy::adopt(MigrationBatch batch, const Frontends& frontends) {
  std::map<uint64_t, Multiplex*> clients;  // of the batch's shared links, each of which has one such outlet
  for (ConnectionRecord& record : batch.connections) {
    const auto frontend = frontends.find(record.listener);
    Connection& connection =
        Connection::resume(context_, std::move(record), frontend == frontends.end() ? nullptr : frontend->second);
    connection.outlets().each([&](Outlet& outlet) {
      if (auto* client = dynamic_cast<Multiplex*>(&outlet)) clients.emplace(connection.id, client);
    });
    connection.review();
  }
  const auto pool_of = [this](const auto& record) -> Pool& {
    return Pool::serving(context_, record.route->outlets[record.outlet]);
  };
  for (SharedLinkRecord& record : batch.shared_links) {
    pool_of(record).restore(record, [&clients](uint64_t id) { return clients[id]; });
  }
  for (const QueueRecord& record : batch.queues) pool_of(record).restore(record.frames);
}

}  // namespace culvert
