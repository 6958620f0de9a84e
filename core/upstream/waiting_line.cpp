#include "core/upstream/waiting_line.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "core/stream/worker_context.h"
#include "core/upstream/server_ref.h"
#include "core/upstream/server_set.h"

namespace culvert {
namespace {

// Where several places are free, so many may go at once. The rest are called as those leave.
constexpr int64_t kMostAbreast = 64;
// A server's time down ends with no event. Only the first in line looks.
constexpr Duration kLineCheck = 250ms;
constexpr Duration kLongestBurst = 1s;

int64_t free_places(const Member& member) {
  // A connection that moves is reserved before it is uncounted, and counted before its reservation ends.
  const int64_t reserved_before = member.server->reserved;
  const int64_t connections = member.server->connections;
  return *member.max_connections - connections - std::max<int64_t>(reserved_before, member.server->reserved);
}

}  // namespace

std::array<WaitingLine::QueueKey, 4> WaitingLine::keys_for(const Server& server) {
  return {{{kAnyServer, false}, {kAnyServer, true}, {server.hash, false}, {server.hash, true}}};
}

bool WaitingLine::has_turn(const Member& member, const Waiter* asker) const {
  const int64_t free = free_places(member);
  if (free > static_cast<int64_t>(tickets_)) return true;
  // The place of the last shared link goes to the next pool.
  const bool pools_lead = member.server->shared_links == 0 && member.max_connections > 1;
  int64_t room = std::min(free, kMostAbreast);
  for (const QueueKey& key : keys_for(*member.server)) {
    const auto queue = queues_.find(key);
    if (queue == queues_.end()) continue;
    const bool is_other_kind = asker && pools_lead && key.second != asker->is_pool_;
    for (const auto& [rank, ticket] : queue->second) {
      const bool is_ahead = !asker || (is_other_kind ? key.second : rank < asker->rank_);
      if (!is_ahead || --room <= 0) break;
    }
  }
  return room > 0;
}

bool WaitingLine::has_place(const Member& member, const Waiter* asker) const {
  if (!member.max_connections) return true;
  if (const int64_t free = free_places(member); free <= 0 || tickets_ == 0) return free > 0;
  const std::lock_guard lock(mutex_);
  return has_turn(member, asker);
}

ServerRef WaitingLine::take_place(const Member& member, const Waiter* asker) {
  if (!member.max_connections) return ServerRef(member.server);
  const std::lock_guard lock(mutex_);
  return has_turn(member, asker) ? ServerRef(member.server) : ServerRef();
}

void WaitingLine::note_free_place(const Server& server) {
  if (tickets_ == 0) return;
  const std::lock_guard lock(mutex_);
  for (const QueueKey& key : keys_for(server)) {
    const auto queue = queues_.find(key);
    if (queue == queues_.end()) continue;
    auto next = queue->second.begin();
    for (int64_t passed = 0; passed < kMostAbreast && next != queue->second.end() && next->second.is_called; ++passed) {
      ++next;
    }
    if (next != queue->second.end()) call(next->second);
  }
}

void WaitingLine::call(Ticket& ticket) {
  if (std::exchange(ticket.is_called, true)) return;
  const std::shared_ptr<Actor*>& actor = ticket.waiter->actor_;
  const WorkerContext& context = *ticket.waiter->context_;
  context.coordinator.post(context.worker, [weak = std::weak_ptr(actor)] {
    if (const auto alive = weak.lock()) (*alive)->wake();
  });
}

bool WaitingLine::wants_place(const Member& member, const Waiter* holder, bool is_last_shared) const {
  if (!member.max_connections || tickets_ == 0 || free_places(member) > 0) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(keys_for(*member.server), [&](const QueueKey& key) {
    const auto queue = queues_.find(key);
    if (queue == queues_.end() || (is_last_shared && !key.second && member.max_connections > 1)) return false;
    return queue->second.size() > 1 || queue->second.begin()->second.waiter != holder;
  });
}

uint32_t WaitingLine::share_places(const Member& member) {
  if (!member.max_connections) return member.server->connections;
  const std::lock_guard lock(mutex_);
  const int64_t free = free_places(member);
  const int64_t given = std::max<int64_t>(free, 0) / 2;
  member.server->reserved += given;
  return *member.max_connections - std::min(free, given);
}

WaitingLine::Waiter::Waiter(std::shared_ptr<WaitingLine> line, Actor& actor, bool is_pool, uint64_t client)
    : line_(std::move(line)),
      actor_(std::make_shared<Actor*>(&actor)),
      context_(&actor.context),
      is_pool_(is_pool),
      rank_{.client = client} {}

WaitingLine::Waiter::~Waiter() {
  leave_all();
  set_clients(0);
}

// Workers do not get to a burst of clients in the order in which those were accepted, but their ids tell it.
TimePoint WaitingLine::Waiter::time_of_joining(const Queue& queue) const {
  const TimePoint now = (*actor_)->now();
  TimePoint time = now;
  for (auto last = queue.rbegin(); rank_.client != 0 && last != queue.rend(); ++last) {
    const Rank& other = last->first;
    if (other.client < rank_.client || other.since + kLongestBurst < now) return std::max(time, other.since);
    time = other.since;
  }
  return time;
}

void WaitingLine::Waiter::wait_for(uint64_t server) {
  Actor& actor = **actor_;
  if (!is_pool_ && !wants_.contains(server)) leave_all();
  if (!is_pool_) set_clients(1);

  const std::lock_guard lock(line_->mutex_);
  Queue& queue = line_->queues_[{server, is_pool_}];
  if (since() == kNever) set_since(time_of_joining(queue));
  wants_[server] = true;
  const auto [entry, is_new] = queue.try_emplace(rank_, Ticket{this});
  if (is_new) ++line_->tickets_;
  // A place may have come free since it looked, and then called nobody, or another.
  if (std::exchange(entry->second.is_called, false) || is_new) actor.wake();
  if (entry == queue.begin()) actor.wake_at(actor.now() + kLineCheck);
}

void WaitingLine::Waiter::leave(uint64_t server) {
  if (wants_.erase(server) == 0) return;
  if (!is_pool_) set_clients(0);
  const std::lock_guard lock(line_->mutex_);
  const auto queue = line_->queues_.find({server, is_pool_});
  queue->second.erase(rank_);
  --line_->tickets_;
  if (queue->second.empty()) {
    line_->queues_.erase(queue);
  } else {
    call(queue->second.begin()->second);
  }
}

void WaitingLine::Waiter::leave_all() {
  while (is_waiting()) leave(wants_.begin()->first);
}

void WaitingLine::Waiter::leave_unwanted() {
  for (auto next = wants_.begin(); next != wants_.end();) {
    if (auto& [server, is_wanted] = *next++; !std::exchange(is_wanted, false)) leave(server);
  }
}

void WaitingLine::Waiter::set_since(TimePoint since) {
  assert(!is_waiting());
  rank_.since = since;
  rank_.arrival = since == kNever ? UINT64_MAX : line_->arrivals_++;
}

void WaitingLine::Waiter::set_clients(size_t count) {
  if (count != clients_) line_->clients_ += count - std::exchange(clients_, count);
}

}  // namespace culvert
