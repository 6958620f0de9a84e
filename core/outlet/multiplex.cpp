#include "core/outlet/multiplex.h"

#include <cassert>

#include "core/outlet/pool.h"
#include "core/outlet/shared_link.h"

namespace culvert {
namespace {

// A shared link never pauses for one client, so a client that does not read must be stopped some other way.
constexpr size_t kMostUnreadReplies = 64 * kMiB;

}  // namespace

bool Multiplex::is_held_back() const {
  if (client_.context.phase != WorkerPhase::migrating || never_migrates()) return false;
  return !config.migrates_with_link || !pool().can_migrate();
}

size_t Multiplex::send(const Batch& requests) {
  if (is_held_back() || (link_ && !pool().links().keeps_using(*link_))) return 0;
  auto* link = link_ ? link_ : static_cast<SharedLink*>(pool().links().pick(key_));
  // Waiting requests have their tags, and one that has been retried has lost its own.
  const bool retries_all = config.spec.retry == Retry::always && waiting_.empty();
  return link ? link->submit(*this, requests, retries_all) : 0;
}

void Multiplex::time_out() { fail({CloseReason::queue_timeout, Party::culvert, "no server took the request in time"}); }

void Multiplex::attach(SharedLink& link, size_t requests) {
  assert(!link_ || link_ == &link);
  if (!link_) link.add_client(*this);
  link_ = &link;
  in_flight_ += requests;
}

void Multiplex::detach() {
  if (link_) std::exchange(link_, nullptr)->remove_client(*this, std::exchange(in_flight_, 0) > 0);
}

void Multiplex::answer(const Batch& replies) {
  assert(replies.sizes.size() <= in_flight_);
  in_flight_ -= replies.sizes.size();
  if (in_flight_ == 0) detach();
  if (client_.unread_replies() > kMostUnreadReplies) {
    client_.abort({CloseReason::slow_client, Party::culvert, "over 64 MiB of replies are unread"});
  }
  client_.take_replies(config, replies);
  if (is_finished_ || !pool().is_at_home() || !config.migrates_with_link) client_.wake();
}

void Multiplex::take_back(FrameQueue& requests) {
  detach();
  waiting_.take_over(requests);
  client_.wake();
}

void Multiplex::fail(CloseCause cause) {
  detach();
  discard_waiting(loss_reason_of(cause.reason));
  is_finished_ = true;
  client_.close_after_replies(std::move(cause), false);
  client_.wake();
}

Placement Multiplex::placement() const {
  Placement placement = PooledOutlet::placement();
  placement.is_attached = in_flight_ > 0;
  return placement;
}

}  // namespace culvert
