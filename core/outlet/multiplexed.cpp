#include "core/outlet/multiplexed.h"

#include "core/connection/connection.h"
#include "core/outlet/pool.h"

namespace culvert {
namespace {

// A shared link never pauses for one client, so a client that does not read must be stopped some other way.
constexpr size_t kMostUnreadReplies = 64 * kMiB;

}  // namespace

Multiplexed::Multiplexed(Connection& connection)
    : connection_(connection),
      pool_(Pool::serving(connection.context, connection.shared_route())),
      key_(connection.origin(*connection.route().upstream).key),
      is_pinned_(connection.is_encrypted()) {
  pool_.join(*this);
}

Multiplexed::~Multiplexed() {
  alight();
  pool_.leave(*this);
}

void Multiplexed::advance() {
  if (waiting_.empty() || is_behind()) return;
  if (!in_queue.is_linked()) {
    waiting_since_ = connection_.now();
    pool_.enqueue(*this);
  }
  if (pool_.is_one_way()) return;
  const TimePoint deadline = after(waiting_since_, connection_.route().spec.multiplex.reply_timeout);
  if (connection_.now() < deadline) return connection_.wake_at(deadline);
  fail({CloseReason::reply_timeout, Party::culvert, "no server took the request in time"});
}

void Multiplexed::review() {
  if (!pool_.is_at_home()) connection_.wake();
}

Pause Multiplexed::blocked() const {
  if (!pool_.is_at_home()) return Pause::connecting;
  return waiting_.empty() ? connection_.replies_blocked() : Pause::in_flight;
}

void Multiplexed::take(const Batch& requests) {
  if (requests.sizes.empty()) return;
  const size_t sent = pool_.has_queue() ? 0 : send(requests);
  if (sent == requests.sizes.size()) return;
  waiting_.push(tail_of(requests, sent));
  advance();
}

bool Multiplexed::is_behind() const { return connection_.replies_blocked() != Pause::none; }

bool Multiplexed::send_waiting() {
  const size_t sent = send(waiting_.view());
  if (sent == 0) return false;
  waiting_.pop(sent);
  waiting_since_ = connection_.active = connection_.now();
  if (waiting_.empty()) connection_.wake();
  return true;
}

size_t Multiplexed::send(const Batch& requests) {
  if (pool_.holds_back(*this)) return 0;
  if (link_ && !pool_.keeps_using(*link_)) {
    if (in_flight_ > 0) return 0;
    alight();
  }
  SharedLink* link = link_ ? link_ : pool_.choose(key_);
  return link ? link->submit(this, requests, connection_.route().spec.multiplex.reply_timeout) : 0;
}

void Multiplexed::board(SharedLink& link, size_t requests) {
  if (!link_) link.add_rider(*this);
  link_ = &link;
  in_flight_ += requests;
}

void Multiplexed::alight() {
  if (link_) std::exchange(link_, nullptr)->remove_rider(*this, std::exchange(in_flight_, 0) > 0);
}

void Multiplexed::answer(const Batch& replies) {
  in_flight_ -= replies.sizes.size();
  if (in_flight_ == 0) alight();
  if (connection_.unread_replies() > kMostUnreadReplies) {
    connection_.abort({CloseReason::slow_client, Party::culvert, "over 64 MiB of replies are unread"});
  }
  connection_.take_replies(replies);
  if (is_finished_ || !pool_.is_at_home() || connection_.needs_attention()) connection_.wake();
}

void Multiplexed::fail(CloseCause ending) {
  alight();
  waiting_.clear();
  in_queue.unlink();
  is_finished_ = true;
  connection_.turn_away(std::move(ending));
}

std::string Multiplexed::name() const { return connection_.route().upstream->name; }

std::optional<size_t> Multiplexed::better_worker() const {
  if (in_flight_ > 0 || pool_.is_at_home()) return std::nullopt;
  return pool_.home_for(connection_.id());
}

// On a link, it moves with that link, or once it has its replies.
Mobility Multiplexed::mobility() const {
  return link_ && (in_flight_ > 0 || pool_.can_move()) ? Mobility::soon : Mobility::now;
}

void Multiplexed::restore(ConnectionRecord& record) {
  waiting_.restore(record.waiting);
  advance();
}

}  // namespace culvert
