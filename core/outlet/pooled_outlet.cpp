#include "core/outlet/pooled_outlet.h"

#include "core/outlet/pool.h"

namespace culvert {
namespace {

// A client that can be told should not wait long for a server that is down.
constexpr Duration kWaitForServer = 3s;
constexpr Duration kServerCheck = 250ms;

}  // namespace

PooledOutlet::PooledOutlet(OutletClient& client, const OutletConfig& its_config, const Login& login)
    : Outlet(its_config),
      client_(client),
      key_(client.origin(*config().upstream).key),
      pool_(&Pool::serving(client.context, config(), login)) {
  pool_->join();
}

PooledOutlet::~PooledOutlet() {
  discard_waiting(LossReason::client_closed);
  pool_->leave();
}

void PooledOutlet::report_waiting() {
  WorkerContext& context = client_.context;
  if (waiting_.empty() && context.gauges.empty()) return;
  context.gauges.set(&waiting_, pool_->links().upstream().waiting(context.worker), waiting_.count());
}

void PooledOutlet::advance() {
  report_waiting();
  if (waiting_.empty() || is_behind()) return;
  if (!in_queue.is_linked()) {
    waiting_since_ = client_.now();
    pool_->enqueue(*this);
  }
  const TimePoint deadline = after(waiting_since_, config().spec.queue_timeout);
  const TimePoint now = client_.now();
  if (now >= deadline) return time_out();
  if (!config().traits.answers_errors) return client_.wake_at(deadline);
  // One look might fall between a link's end and the next one's start.
  if (has_server() || pool_->links().is_in_line() || pool_->links().view().waits()) server_seen_ = now;
  const TimePoint without_server = std::max(waiting_since_, server_seen_) + kWaitForServer;
  if (now >= without_server) return time_out();
  client_.wake_at(std::min({deadline, without_server, now + kServerCheck}));
}

bool PooledOutlet::has_server() const { return std::ranges::any_of(pool_->links().links(), &Link::is_up); }

// A reload that adds a disk queue leaves its upstream with one pool.
void PooledOutlet::review() {
  if (Pool& proper = Pool::serving(client_.context, config(), pool_->login()); &proper != pool_) {
    in_queue.unlink();
    client_.context.gauges.forget(&waiting_);
    std::exchange(pool_, &proper)->leave();
    pool_->join();
    client_.wake();
  }
  if (!pool_->is_at_home()) client_.wake();
}

Pause PooledOutlet::blocked() const {
  if (!pool_->is_at_home()) return Pause::connecting;
  return waiting_.empty() ? client_.replies_blocked(config()) : Pause::in_flight;
}

void PooledOutlet::take(const Batch& messages) {
  if (messages.sizes.empty()) return;
  const size_t sent = pool_->has_waiting_clients() || !waiting_.empty() ? 0 : send(messages);
  if (sent == messages.sizes.size()) return;
  waiting_.push(tail_of(messages, sent), {.may_retry = config().spec.retry == Retry::always});
  advance();
}

bool PooledOutlet::send_waiting() {
  const size_t sent = send(waiting_.view());
  if (sent == 0) return false;
  waiting_.pop(sent);
  report_waiting();
  waiting_since_ = client_.active = client_.now();
  if (waiting_.empty()) client_.wake();
  return true;
}

std::optional<size_t> PooledOutlet::next_member() const {
  const FrameTag tag = waiting_.view().tag_of(0);
  return pool_->links().awaited_member(tag.has_key ? tag.key : key_);
}

FrameQueue PooledOutlet::discard_waiting(LossReason reason) {
  pool_->links().count_lost(waiting_.count(), reason);
  in_queue.unlink();
  client_.context.gauges.forget(&waiting_);
  return std::exchange(waiting_, {});
}

Placement PooledOutlet::placement() const {
  return {.home = pool_->is_at_home() ? std::nullopt : std::optional(pool_->home_for(client_.id))};
}

void PooledOutlet::restore(OutletRecord& record) {
  waiting_.restore(record.waiting);
  advance();
}

}  // namespace culvert
