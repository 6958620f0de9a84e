#include "core/outlet/multiplex.h"

#include <cassert>

#include "core/outlet/pool.h"

namespace culvert {
namespace {

// A shared link never pauses for one client, so a client that does not read must be stopped some other way.
constexpr size_t kMostUnreadReplies = 64 * kMiB;

}  // namespace

Multiplex::Multiplex(OutletClient& client, const OutletConfig& its_config)
    : Outlet(its_config),
      client_(client),
      pool_(Pool::serving(client.context, config)),
      key_(client.origin(*config.upstream).key),
      never_migrates_(client.own_mobility() == Mobility::never) {
  pool_.join(*this);
}

Multiplex::~Multiplex() {
  detach();
  pool_.leave(*this);
}

void Multiplex::advance() {
  if (waiting_.empty() || is_behind()) return;
  if (!in_queue.is_linked()) {
    waiting_since_ = client_.now();
    pool_.enqueue(*this);
  }
  if (config.wire.one_way) return;
  const TimePoint deadline = after(waiting_since_, config.spec.multiplex.reply_timeout);
  if (client_.now() < deadline) return client_.wake_at(deadline);
  fail({CloseReason::reply_timeout, Party::culvert, "no server took the request in time"});
}

void Multiplex::review() {
  if (!pool_.is_at_home()) client_.wake();
}

Pause Multiplex::blocked() const {
  if (!pool_.is_at_home()) return Pause::connecting;
  return waiting_.empty() ? client_.replies_blocked(config) : Pause::in_flight;
}

void Multiplex::take(const Batch& requests) {
  if (requests.sizes.empty()) return;
  const size_t sent = pool_.has_queue() || !waiting_.empty() ? 0 : send(requests);
  if (sent == requests.sizes.size()) return;
  waiting_.push(tail_of(requests, sent));
  advance();
}

bool Multiplex::is_behind() const { return client_.replies_blocked(config) != Pause::none; }

bool Multiplex::migrates_with_link() const { return config.migrates_with_link && pool_.can_migrate(); }

bool Multiplex::is_held_back() const {
  return client_.context.phase == WorkerPhase::migrating && !never_migrates_ && !migrates_with_link();
}

bool Multiplex::send_waiting() {
  const size_t sent = send(waiting_.view());
  if (sent == 0) return false;
  waiting_.pop(sent);
  waiting_since_ = client_.active = client_.now();
  if (waiting_.empty()) client_.wake();
  return true;
}

size_t Multiplex::send(const Batch& requests) {
  if (is_held_back()) return 0;
  if (link_ && !pool_.keeps_using(*link_)) {
    if (in_flight_ > 0) return 0;
    detach();
  }
  SharedLink* link = link_ ? link_ : pool_.pick(key_);
  return link ? link->submit(this, requests, config.spec.multiplex.reply_timeout) : 0;
}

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
  if (is_finished_ || !pool_.is_at_home() || !config.migrates_with_link) client_.wake();
}

void Multiplex::fail(CloseCause cause) {
  detach();
  waiting_.clear();
  in_queue.unlink();
  is_finished_ = true;
  client_.close_after_replies(std::move(cause), false);
  client_.wake();
}

Placement Multiplex::placement() const {
  return {.is_attached = in_flight_ > 0 || (link_ && migrates_with_link() && pool_.is_at_home()),
          .home = pool_.is_at_home() ? std::nullopt : std::optional(pool_.home_for(client_.id))};
}

void Multiplex::restore(OutletRecord& record) {
  waiting_.restore(record.waiting);
  advance();
}

}  // namespace culvert
