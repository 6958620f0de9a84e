#include "core/upstream/link_set.h"

#include <algorithm>
#include <cassert>
#include <cerrno>

#include "core/base/text.h"
#include "core/upstream/dealer.h"
#include "core/upstream/waiting_keys.h"

namespace culvert {
namespace {

using Topology = LinkPolicy::Topology;

constexpr Duration kPlaceCheck = 250ms;
constexpr Duration kLeaseCheck = 250ms;
constexpr Duration kLeaseYield = 50ms;  // long enough for whoever wanted the lease to take it

}  // namespace

LinkSet::LinkSet(Actor& actor, Upstream& upstream, LinkPolicy policy)
    : actor_(actor), upstream_(upstream), policy_(std::move(policy)), view_(upstream.view(actor.context.worker)) {}

LinkSet::~LinkSet() { actor_.context.gauges.forget(&queue_); }

LinkSet::Slot& LinkSet::slot_of(size_t member) {
  if (member >= slots_.size()) slots_.resize(member + 1);
  if (!slots_[member]) slots_[member] = std::make_unique<Slot>(Slot{view_->servers[member].server});
  return *slots_[member];
}

LinkSet::Slot* LinkSet::slot_of(const Link& link) {
  const std::optional<size_t> member = view_->servers.index_of(link.server());
  return member ? &slot_of(*member) : nullptr;
}

void LinkSet::index_slots() {
  for (std::unique_ptr<Slot>& slot : std::exchange(slots_, {})) {
    const std::optional<size_t> member = slot ? view_->servers.index_of(*slot->server) : std::nullopt;
    if (!member) continue;
    slot->links.clear();
    slots_.resize(std::max(slots_.size(), *member + 1));
    slots_[*member] = std::move(slot);
  }
  for (const auto& link : links_) {
    if (Slot* slot = slot_of(*link)) slot->links.push_back(*link);
  }
}

// Picking.

Tier LinkSet::tier() const {
  // A server's time down can run out with no event.
  if (view_->elect(actor_.now())) actor_.context.coordinator.servers_changed();
  return view_->tier(actor_.now(), [this](size_t member) {
    const Slot* slot = find_slot(member);
    return slot && slot->rests_until == kNever;
  });
}

// A retired link still takes up one of a server's few connections.
size_t LinkSet::count_links(const Slot& slot) const {
  return std::ranges::count_if(slot.links, [this](const Link& link) { return is_shared() || link.takes_frames(); });
}

bool LinkSet::has_link_to(size_t member) const {
  const Slot* slot = find_slot(member);
  return slot && count_links(*slot) > 0;
}

bool LinkSet::can_take(size_t member, Tier tier) {
  if (!view_->serves(member, view_->waits() ? Tier::primary : tier, actor_.now())) return false;
  const Slot* slot = find_slot(member);
  const bool has_link = has_link_to(member);
  const bool is_barred = policy_.is_patient && view_->servers[member].server->is_ejected(actor_.now());
  const bool is_rested = (!slot || actor_.now() >= slot->rests_until) && !is_barred;
  // A key waits for its own server, unless that has just failed.
  if (view_->spec->balance == Balance::hash) return has_link || is_rested;
  if (is_shared() || has_link) return link_to(member) != nullptr;
  return is_rested && is_allowed_to_dial() && places_.has_place(member);
}

size_t LinkSet::load_of(size_t member) const {
  if (policy_.topology == Topology::single) return view_->servers[member].server->connections;
  size_t sum = 0;
  if (Slot* slot = find_slot(member)) {
    for (Link& link : slot->links) sum += link.load();
  }
  return sum;
}

std::optional<size_t> LinkSet::pick_member(uint64_t key) {
  if (policy_.only_server != 0) {
    const std::optional<size_t> member = view_->servers.index_of(policy_.only_server);
    return member && can_take(*member, Tier::last_resort) ? member : std::nullopt;
  }
  RotationCursor cursor(upstream_.rotation);
  const size_t picked = choose(cursor, key, [this, tier = tier()](size_t member) { return can_take(member, tier); });
  return picked == UpstreamView::kNoMember ? std::nullopt : std::optional(picked);
}

std::optional<size_t> LinkSet::awaited_member(uint64_t key) {
  if (!view_->waits()) return pick_member(key);
  const size_t owner = view_->owner_of(key);
  return owner == UpstreamView::kNoMember ? std::nullopt : std::optional(owner);
}

Link* LinkSet::pick(uint64_t key) {
  if (policy_.topology == Topology::single) {
    if (!links_.empty() && links_.back()->takes_frames()) return links_.back().get();
    if (connector_.is_backing_off(actor_.now())) return nullptr;
  }
  const std::optional<size_t> member = pick_member(key);
  if (!member) return nullptr;
  // A single link needs no slot, and so costs the same however many servers there are.
  return policy_.topology == Topology::single ? start_dial(*member) : link_to(*member);
}

Link* LinkSet::link_to(size_t member) {
  Slot& slot = slot_of(member);
  Link* best = nullptr;
  bool is_dialling = false;
  for (Link& link : slot.links) {
    is_dialling |= link.state() == Link::State::dialling;
    if (link.room() > 0 && (!best || link.load() < best->load())) best = &link;
  }
  if (is_dialling || count_links(slot) >= quota_ || (best && best->load() == 0)) return best;
  Link* fresh = dial(member);
  return fresh && fresh->room() > 0 ? fresh : best;
}

bool LinkSet::keeps_using(const Link& link) const {
  if (link.state() != Link::State::open) return false;
  // Only a backup gives way to other servers while it still works.
  const std::optional<size_t> member = view_->servers.index_of(link.server());
  return member && (!view_->servers[*member].backup || view_->failover || tier() != Tier::primary);
}

// Sending.

WaitingKeys* LinkSet::waiting_keys() {
  if (!view_->waits() || policy_.topology == Topology::single) return nullptr;
  if (!waiting_keys_) waiting_keys_ = std::make_unique<WaitingKeys>(*this);
  return waiting_keys_.get();
}

bool LinkSet::holds_back_frames() const { return !queue_.empty() && !(waiting_keys_ && waiting_keys_->has_room()); }

bool LinkSet::has_queued_for(size_t member) {
  return !queue_.empty() && waiting_keys() && waiting_keys_->holds(member);
}

bool LinkSet::has_keys_waiting() { return !queue_.empty() && waiting_keys() && waiting_keys_->awaits_return(); }

size_t LinkSet::offer(const Batch& frames, FrameTag common) {
  if (WaitingKeys* keys = waiting_keys()) return keys->offer(frames, common);
  return queue_.empty() ? Dealer(*this, common).deal(frames) : 0;
}

void LinkSet::send(const Batch& frames, FrameTag common) {
  queue_.push(tail_of(frames, offer(frames, common)), common);
}

void LinkSet::send_queued() {
  if (queue_.empty()) return;
  if (WaitingKeys* keys = waiting_keys()) return keys->send_queued();
  queue_.pop(Dealer(*this).deal(queue_.view()));
  queue_.pop(Dealer(*this).overfill(queue_.view()));
}

Pause LinkSet::pause() const { return std::ranges::any_of(links_, &Link::is_up) ? Pause::backlog : Pause::connecting; }

void LinkSet::recall_unbegun() {
  for (auto link = links_.rbegin(); link != links_.rend(); ++link) queue_.take_over_unbegun((*link)->frames_);
}

void LinkSet::each_undelivered(const std::function<void(FrameQueue&)>& visit) {
  for (const auto& link : links_) {
    link->log_.each_unsettled(visit);
    visit(link->frames_);
  }
  visit(queue_);
}

// Losing.

void LinkSet::count_lost(size_t messages, LossReason reason, std::string_view server) const {
  if (messages == 0 || policy_.payload == LinkPolicy::Payload::bytes) return;
  WorkerContext& context = actor_.context;
  upstream_.counters(context.worker).add_lost(reason, messages, std::chrono::system_clock::now());
  context.coordinator.lost_messages += messages;
  context.losses.add(upstream_.name, server, reason, messages);
}

size_t LinkSet::discard_queue(LossReason reason) {
  const FrameQueue frames = std::exchange(queue_, {});
  if (policy_.settled) policy_.settled(frames.view().tags);
  count_lost(frames.count(), reason);
  report_waiting(0);
  return frames.count();
}

bool LinkSet::expire() {
  if (policy_.queue_timeout == kOff) return false;
  const auto waits_for_dial = [](const auto& link) { return !link->is_up() && !link->frames_.empty(); };
  const bool is_waiting = !queue_.empty() || std::ranges::any_of(links_, waits_for_dial);
  waiting_since_ = is_waiting ? std::min(waiting_since_, actor_.now()) : kNever;
  const TimePoint deadline = after(waiting_since_, policy_.queue_timeout);
  actor_.wake_at(deadline);
  if (actor_.now() < deadline) return false;
  for (const auto& link : links_) {
    if (waits_for_dial(link)) queue_.take_over(link->frames_);
  }
  discard_queue(LossReason::queue_timeout);
  waiting_since_ = kNever;
  return true;
}

// Dialling.

std::unique_ptr<Link> LinkSet::make_link() {
  return policy_.make_link ? policy_.make_link(*this) : std::make_unique<Link>(*this);
}

Link* LinkSet::dial(size_t member) {
  Slot& slot = slot_of(member);
  if (!is_allowed_to_dial() || (policy_.is_patient && slot.server->is_ejected(actor_.now()))) return nullptr;
  if (actor_.now() >= slot.next_dial() && !places_.has_place(member)) return nullptr;
  const std::optional<uint32_t> limit = is_shared() ? view_->limits.connections : std::nullopt;
  Descriptor lease = limit && actor_.now() >= slot.next_dial() ? take_lease(slot, *limit) : Descriptor();
  if (actor_.now() < slot.next_dial()) {
    actor_.wake_at(slot.next_dial());
    return nullptr;
  }
  Link* link = start_dial(member);
  if (!link) return nullptr;
  link->lease_ = std::move(lease);
  link->lease_limit_ = limit;
  slot.links.push_back(*link);
  return link;
}

Link* LinkSet::start_dial(size_t member) {
  ServerRef place = places_.take_place(member);
  if (!place) return nullptr;
  std::unique_ptr<Link> link = make_link();
  link->dial(view_->servers[member], std::move(place));
  return links_.emplace_back(std::move(link)).get();
}

LeaseKeys LinkSet::lease_keys(const Server& server) const {
  return {server.lease_keys[0] ^ policy_.lease_group, server.lease_keys[1] ^ policy_.lease_group};
}

// Without one, the dial is put off for a moment.
Descriptor LinkSet::take_lease(Slot& slot, uint32_t limit) {
  const Leases& leases = actor_.context.coordinator.leases;
  Descriptor lease = leases.take(lease_keys(*slot.server), limit);
  if (lease) {
    slot.lease_request = {};
    return lease;
  }
  if (errno != EAGAIN && actor_.context.local_faults.allows(actor_.now())) {
    log::warn("upstream {}: cannot count the connections to {}: {}", upstream_.name, slot.server->label(),
              error_text(errno));
  }
  if (slot.links.empty() && policy_.borrow && policy_.borrow(*slot.server)) {
    slot.lease_request = {};
  } else if (slot.links.empty() && !slot.lease_request) {
    slot.lease_request = leases.want(lease_keys(*slot.server));
  }
  has_lease_requests_ = true;
  slot.next_lease = actor_.now() + Leases::kRetry;
  return {};
}

void LinkSet::cancel_lease_requests() {
  if (!std::exchange(has_lease_requests_, false)) return;
  for (const auto& slot : slots_) {
    if (slot) slot->lease_request = {};
  }
}

// Another pool, or another process after an upgrade, may need this link's place within `connections`. A set that may
// not dial could not take a place back, so it yields none.
void LinkSet::watch_lease(Link& link) {
  if (actor_.now() >= link.lease_checked_ + kLeaseCheck) {
    link.lease_checked_ = actor_.now();
    if (is_allowed_to_dial() && actor_.context.coordinator.leases.is_wanted(lease_keys(link.server()))) {
      link.is_yielding_ = true;
      retire(link);
    }
  }
  actor_.wake_at(link.lease_checked_ + kLeaseCheck);
}

// A shared link would keep its place for ever. Two clients that each held what the other waits for would too.
void LinkSet::watch_place(Link& link) {
  const std::optional<size_t> index = view_->servers.index_of(link.server());
  if (link.state() != Link::State::open || !index || !view_->servers[*index].max_connections) return;
  if (actor_.now() >= link.place_checked_ + kPlaceCheck) {
    link.place_checked_ = actor_.now();
    // It is uncounted first, so that two that look at once do not each take the other to be staying.
    link.count_as_shared(false);
    const bool is_last = is_shared() && link.server().shared_links == 0;
    if (is_allowed_to_dial() && places_.is_place_wanted(view_->servers[*index], is_last)) {
      link.is_yielding_ = true;
      return retire(link);
    }
    link.count_as_shared(is_shared());
  }
  actor_.wake_at(link.place_checked_ + kPlaceCheck);
}

void LinkSet::dial_failed(Link& link, CloseCause cause) {
  const bool tries_again =
      policy_.topology == Topology::single && link.handshake_->lacks_descriptor() && connector_.back_off();
  Slot* slot = tries_again ? nullptr : slot_of(link);
  if (slot && (!link.was_refused() || count_links(*slot) > 1 || !is_shared())) {
    slot->rests_until = after(actor_.now(), policy_.rest);
  }
  cause.detail.insert(0, link.server().label() + ": ");
  connector_.note_failure(std::move(cause), link.server().last_dial_failed);
  retire(link);
}

void LinkSet::forget_failures() {
  for (const auto& slot : slots_) {
    if (slot && slot->rests_until == kNever) slot->rests_until = {};
  }
}

ServerRef LinkSet::extract(Link& link, Channel& into) {
  assert(link.state() == Link::State::open && link.frames_.empty());
  into.take_over(link.channel_);
  ServerRef server = std::move(link.server_);
  std::erase_if(links_, [&link](const auto& other) { return other.get() == &link; });
  return server;
}

// Running.

void LinkSet::advance() {
  places_.leave_unwanted();
  for (const auto& owned : links_) {
    Link& link = *owned;
    if (link.state() == Link::State::dialling) {
      if (std::optional<CloseCause> failure = link.advance_handshake()) dial_failed(link, std::move(*failure));
      // Its owner may want the socket before anything is read from it.
      if (policy_.topology == Topology::single && link.is_up()) {
        connector_.finish();
        continue;
      }
    }
    if (link.is_up()) read_from(link);
  }
  erase_closed();
}

void LinkSet::read_from(Link& link) {
  link.receive();
  if (link.channel_.failed()) {
    const bool is_dead = link.channel_.failure(Party::server).reason == CloseReason::dead_peer;
    const LossReason reason = is_dead ? LossReason::dead_peer : LossReason::server_reset;
    if (link.replies_.over() || link.has_failed()) return end(link, LinkEnd::failed, link.ending(), reason);
    // Replies may wait for a slow client, which need not hold up the other frames.
    if (link.sink_blocked() != Pause::none) settle(link, LinkEnd::failed, link.ending(), reason);
    retire(link);
  } else if (link.has_failed()) {
    end(link, LinkEnd::aborted, link.ending(), LossReason::link_closed);
  } else if (link.has_server_ended()) {
    if (link.takes_frames()) rest_server(link);
    if (requeues()) queue_.take_over_unbegun(link.frames_);
    retire(link);
  }
}

void LinkSet::flush() {
  size_t waiting = 0;
  for (const auto& link : links_) {
    if (link->is_up() && link->lease_) watch_lease(*link);
    if (view_->has_max_connections() && (is_shared() || is_in_line())) watch_place(*link);
    if (link->is_up() && (link->is_worn_out() || can_leave_relay(*link))) retire(*link);
    const uint64_t written = link->log_.frame_count();
    link->transmit();
    if (!link->is_up()) waiting += link->frames_.count();
    // What waits for a server that is down gains nothing from the progress of others.
    if (link->log_.frame_count() > written && !(waiting_keys_ && !queue_.empty() && waiting_keys_->awaits_return()))
      waiting_since_ = kNever;
    if (link->is_done()) end(*link, LinkEnd::closed, link->ending(), LossReason::link_closed);
  }
  erase_closed();
  report_waiting(waiting);
}

void LinkSet::report_waiting(size_t for_dials) {
  actor_.context.gauges.set(&queue_, upstream_.waiting(actor_.context.worker), queue_.count() + for_dials);
}

// Retiring.

// A shared link would keep an old process for ever, so it is dialled again at a moment when that holds up no request.
bool LinkSet::can_leave_relay(const Link& link) const {
  return link.channel_.is_relayed() && is_shared() && link.frames_.empty() && !link.awaits_replies() &&
         is_allowed_to_dial();
}

bool LinkSet::suits(const Link& link) const {
  const bool is_secured_as_asked = !link.is_up() || !link.channel_.tls() == !view_->spec->tls;
  const bool is_within_limit =
      !is_shared() || link.lease_limit_.value_or(UINT32_MAX) <= view_->limits.connections.value_or(UINT32_MAX);
  return view_->keeps(link.server()) && is_secured_as_asked && is_within_limit;
}

void LinkSet::review() {
  view_ = upstream_.view(actor_.context.worker);
  index_slots();
  waiting_keys_.reset();
  for (const auto& owned : links_) {
    Link& link = *owned;
    // A planned failover should cost no message, so a server that still works gets time to finish.
    const bool may_finish = view_->failover && policy_.retires && link.server().drain != Drain::closing &&
                            !view_->servers.is_down(link.server(), actor_.now());
    const std::optional<CloseReason> eviction = may_finish ? std::nullopt : view_->evicts(link.server(), actor_.now());
    if (eviction && link.is_up()) {
      end(link, LinkEnd::aborted, {*eviction}, LossReason::link_closed);
    } else if (eviction || (policy_.retires && !suits(link))) {
      // A server that fails its check may only be slow, and a close would cost it what it has not yet read.
      if (requeues() && view_->fails_checks(link.server())) queue_.take_over_unbegun(link.frames_);
      retire(link);
    }
  }
  for (const auto& slot : slots_) {
    if (!slot) continue;
    size_t kept = 0;
    for (auto next = slot->links.begin(); next != slot->links.end();) {
      if (Link& link = *next++; link.takes_frames() && ++kept > quota_) retire(link);
    }
  }
  erase_closed();
  actor_.wake();
}

void LinkSet::finish() {
  for (const auto& link : links_) {
    if (link->is_up() || link->frames_.empty()) retire(*link);
  }
  erase_closed();
}

// One that is still dialling has nothing to finish.
void LinkSet::retire(Link& link) {
  if (link.state() == Link::State::open) link.enter(Link::State::retiring);
  if (link.state() != Link::State::dialling) return;
  queue_.take_over(link.frames_);
  link.close(true);
}

// Its frames go, whole, ahead of any that came later.
void LinkSet::settle(Link& link, LinkEnd how, const CloseCause& cause, LossReason reason) {
  Settlement settlement = link.take_settlement(how, cause);
  queue_.take_over(settlement.again);
  if (settlement.retried > 0) upstream_.counters(actor_.context.worker).retried += settlement.retried;
  count_lost(settlement.lost, reason, link.server().label());
  rest_server(link);
}

void LinkSet::rest_server(const Link& link) {
  Slot* slot = slot_of(link);
  if (!slot) return;
  if (link.is_yielding_) {
    slot->next_lease = actor_.now() + kLeaseYield;
  } else if (!link.is_proven_ && link.ending().reason != CloseReason::closed) {
    slot->rests_until = std::max(slot->rests_until, after(link.born_, policy_.rest));
  }
}

void LinkSet::end(Link& link, LinkEnd how, const CloseCause& cause, LossReason reason) {
  if (!link.is_up()) return retire(link);
  settle(link, how, cause, reason);
  link.close(how != LinkEnd::closed);
}

void LinkSet::reset(Link& link, const CloseCause& cause, LossReason reason) {
  end(link, LinkEnd::aborted, cause, reason);
  erase_closed();
}

void LinkSet::reset(const CloseCause& cause, LossReason reason) {
  while (!links_.empty()) reset(*links_.back(), cause, reason);
}

void LinkSet::close(const CloseCause& cause, LossReason reason, bool recalls) {
  for (; !links_.empty(); links_.pop_back()) {
    Link& link = *links_.back();
    if (link.is_up()) link.channel_.flush();
    if (link.is_up() && !recalls) link.finish_frame();
    const bool is_whole = link.is_up() && !link.is_cut_short();
    const bool is_alive = is_whole && !link.check_progress().is_unanswered;
    // With replies unread, the kernel would make a reset of it.
    // And a relay, unlike the kernel, may give up on the rest when the service stops.
    const bool leaves_rest = !recalls && !link.channel_.is_relayed();
    const bool closes = is_alive && link.channel_.unread() == 0 && (leaves_rest || link.log_.unacknowledged() == 0);
    if (closes) {
      link.channel_.finish(true);
      link.channel_.flush();
    }
    end(link, closes ? LinkEnd::closed : LinkEnd::aborted, cause, reason);
  }
}

// The place that a link leaves may be what somebody waits for.
void LinkSet::erase_closed() {
  if (std::erase_if(links_, [](const auto& link) { return link->state() == Link::State::closed; }) > 0) actor_.wake();
}

size_t LinkSet::held() const {
  size_t bytes = queue_.held();
  for (const auto& link : links_) bytes += link->held();
  return bytes;
}

size_t LinkSet::held_for_retry() const {
  size_t bytes = 0;
  for (const auto& link : links_) bytes += link->log_.held_for_retry();
  return bytes;
}

void LinkSet::give_up_retries() {
  for (const auto& link : links_) link->log_.give_up_retries();
}

size_t LinkSet::backlog() const {
  size_t bytes = queue_.bytes();
  for (const auto& link : links_) bytes += link->frames_.bytes();
  return bytes;
}

size_t LinkSet::undelivered() const {
  size_t bytes = queue_.bytes();
  for (const auto& link : links_) bytes += link->undelivered();
  return bytes;
}

// Migrating.

Mobility LinkSet::mobility() const {
  Mobility least = Mobility::now;
  for (const auto& link : links_) least = std::max(least, link->mobility());
  return least;
}

std::optional<LinkRecord> LinkSet::save(Link& link) {
  std::optional<LinkRecord> record;
  if (link.is_up()) record = link.save();
  retire(link);
  erase_closed();
  return record;
}

void LinkSet::save(OutletRecord& record) {
  while (!links_.empty()) {
    if (std::optional<LinkRecord> saved = save(*links_.front())) record.links.push_back(std::move(*saved));
  }
  record.waiting = std::exchange(queue_, {}).save();
  record.waiting_since = waiting_since();
}

// It goes first, so that a link that was dialled meanwhile is the one to give way.
Link& LinkSet::restore(LinkRecord& record) {
  std::unique_ptr<Link> link = make_link();
  link->restore(record);
  if (Slot* slot = slot_of(*link)) {
    slot->lease_request = {};
    slot->next_lease = {};
  }
  return **links_.insert(is_shared() ? links_.begin() : links_.end(), std::move(link));
}

void LinkSet::restore(OutletRecord& record) {
  queue_.restore(record.waiting);
  if (record.waiting_since) resume_waiting(*record.waiting_since);
  for (LinkRecord& link : record.links) restore(link);
  review();
}

}  // namespace culvert
