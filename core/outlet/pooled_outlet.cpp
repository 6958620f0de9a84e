#include "core/outlet/pooled_outlet.h"

#include "core/outlet/pool.h"

namespace culvert {

PooledOutlet::PooledOutlet(OutletClient& client, const OutletConfig& its_config)
    : Outlet(its_config),
      client_(client),
      key_(client.origin(*config.upstream).key),
      never_migrates_(client.own_mobility() == Mobility::never),
      pool_(&Pool::serving(client.context, config)) {
  pool_->join(*this);
}

PooledOutlet::~PooledOutlet() {
  discard_waiting(LossReason::client_closed);
  pool_->leave(*this);
}

void PooledOutlet::advance() {
  if (waiting_.empty() || is_behind()) return;
  if (!in_queue.is_linked()) {
    waiting_since_ = client_.now();
    pool_->enqueue(*this);
  }
  const TimePoint deadline = after(waiting_since_, config.spec.queue_timeout);
  client_.now() < deadline ? client_.wake_at(deadline) : time_out();
}

// A reload that adds a disk queue leaves its upstream with one pool.
void PooledOutlet::review() {
  if (Pool& proper = Pool::serving(client_.context, config); &proper != pool_) {
    in_queue.unlink();
    std::exchange(pool_, &proper)->leave(*this);
    pool_->join(*this);
    client_.wake();
  }
  if (!pool_->is_at_home()) client_.wake();
}

Pause PooledOutlet::blocked() const {
  if (!pool_->is_at_home()) return Pause::connecting;
  return waiting_.empty() ? client_.replies_blocked(config) : Pause::in_flight;
}

void PooledOutlet::take(const Batch& messages) {
  if (messages.sizes.empty()) return;
  const size_t sent = pool_->has_waiting_clients() || !waiting_.empty() ? 0 : send(messages);
  if (sent == messages.sizes.size()) return;
  waiting_.push(tail_of(messages, sent), {.may_retry = config.spec.retry == Retry::always});
  advance();
}

bool PooledOutlet::send_waiting() {
  const size_t sent = send(waiting_.view());
  if (sent == 0) return false;
  waiting_.pop(sent);
  waiting_since_ = client_.active = client_.now();
  if (waiting_.empty()) client_.wake();
  return true;
}

uint64_t PooledOutlet::next_key() const {
  const FrameTag tag = waiting_.view().tag_of(0);
  return tag.has_key ? tag.key : key_;
}

void PooledOutlet::discard_waiting(LossReason reason) {
  pool_->links().count_lost(std::exchange(waiting_, {}).count(), reason);
  in_queue.unlink();
}

Placement PooledOutlet::placement() const {
  return {.home = pool_->is_at_home() ? std::nullopt : std::optional(pool_->home_for(client_.id))};
}

void PooledOutlet::restore(OutletRecord& record) {
  waiting_.restore(record.waiting);
  advance();
}

}  // namespace culvert
