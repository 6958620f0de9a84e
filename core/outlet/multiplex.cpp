#include "core/outlet/multiplex.h"

#include <cassert>

#include "core/outlet/pool.h"
#include "core/outlet/shared_link.h"

namespace culvert {
namespace {

// The link may have room for only a few, so servers are not picked for many more.
constexpr size_t kLongestKeyedRun = 32;

}  // namespace

bool Multiplex::is_held_back() const {
  if (client_.context.phase != WorkerPhase::migrating) return false;
  return !config().migrates_with_link || !pool().can_migrate();
}

size_t Multiplex::send(const Batch& requests) {
  awaits_turn_ = false;
  if (is_held_back() || (link_ && !pool().links().keeps_using(*link_))) return 0;
  // Waiting requests have their tags, and one that has been retried has lost its own.
  const bool retries_all = config().spec.retry == Retry::always && waiting_.empty();
  const size_t all = requests.sizes.size();
  size_t sent = 0;
  for (Batch rest = requests; sent < all;) {
    const auto [link, count] = link_for(rest);
    if (!link) break;
    const SharedLink::Submitted result = link->submit(*this, head_of(rest, count), retries_all);
    const bool is_refused = !result.refusal.empty();
    const size_t passed = result.count + (is_refused ? 1 : 0);
    sent += passed;
    awaits_turn_ = result.awaits_turn;
    if (is_refused && refuse(result.refusal, result.is_script_error)) {
      pool().links().count_lost(all - sent, LossReason::client_closed);
      return all;
    }
    if (sent == all || (passed < count && !is_refused)) break;
    rest = tail_of(rest, passed);
  }
  return sent;
}

std::pair<SharedLink*, size_t> Multiplex::link_for(const Batch& requests) {
  LinkSet& links = pool().links();
  const bool hashes = links.view().spec->balance == Balance::hash;
  const bool has_keys = hashes && requests.tag_of(0).has_key;
  size_t count = requests.sizes.size();
  if (link_ && !has_keys) return {link_, count};
  const auto member_at = [&](size_t index) {
    const FrameTag tag = requests.tag_of(index);
    return links.pick_member(tag.has_key ? tag.key : key_);
  };
  const std::optional<size_t> member = member_at(0);
  if (!member) return {hashes || link_ ? nullptr : busy_link(nullptr), count};
  if (has_keys) {
    const size_t most = std::min(count, kLongestKeyedRun);
    for (count = 1; count < most && member_at(count) == member;) ++count;
  }
  const Server* server = links.view().servers[*member].server.get();
  if (link_) return {&link_->server() == server ? link_ : nullptr, count};
  Link* link = links.link_to(*member);
  return {link ? static_cast<SharedLink*>(link) : busy_link(server), count};
}

// A request that gets no reply can use a link that is at `max_in_flight`.
SharedLink* Multiplex::busy_link(const Server* server) const {
  if (config().spec.no_reply.empty()) return nullptr;
  const LinkSet& links = pool().links();
  for (const auto& link : links.links()) {
    const bool suits =
        server ? &link->server() == server : !links.view().servers.is_down(link->server(), client_.now());
    if (suits && links.keeps_using(*link)) return static_cast<SharedLink*>(link.get());
  }
  return nullptr;
}

// Returns whether that ends the client.
bool Multiplex::refuse(std::string_view cause, bool is_script_error) {
  if (!is_script_error) ++config().counters(client_.context.worker, config().spec.source).bad_frames;
  if (!is_script_error && config().skips_bad_frames) return false;
  is_finished_ = true;
  client_.close_after_replies({is_script_error ? CloseReason::script_error : CloseReason::bad_frame, Party::culvert,
                               fmt::format("{}{}", is_script_error ? "" : "bad request: ", cause)},
                              false);
  return true;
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

void Multiplex::answer(const Batch& replies, size_t completed) {
  assert(completed <= in_flight_);
  in_flight_ -= completed;
  if (in_flight_ == 0) detach();
  deliver(replies);
}

void Multiplex::deliver(const Batch& replies) {
  client_.limit_unread_replies();  // a shared link never pauses for one client
  client_.take_replies(config(), replies);
  if (is_finished_ || !pool().is_at_home() || !config().migrates_with_link) client_.wake();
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

std::optional<size_t> Multiplex::replies_owed() const {
  if (is_waiting() && !config().spec.no_reply.empty()) return std::nullopt;
  return in_flight_ + waiting_.count();
}

Placement Multiplex::placement() const {
  Placement placement = PooledOutlet::placement();
  placement.is_attached = in_flight_ > 0;
  return placement;
}

}  // namespace culvert
