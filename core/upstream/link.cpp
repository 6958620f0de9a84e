#include "core/upstream/link.h"

#include <cassert>

#include "core/upstream/link_set.h"

namespace culvert {
namespace {

constexpr Duration kWorthWaitingFor = 250ms;
// A link that has this much left after a write is full.
constexpr size_t kFullLink = 64 * kKiB;
constexpr auto kLinkStateNames = std::to_array<std::string_view>({"dialling", "open", "retiring", "closing", "closed"});

}  // namespace

Link::Link(LinkSet& set) : set_(set), channel_(set.actor()), born_(set.actor().now()), lease_checked_(born_) {}

// The lease must outlast the socket.
Link::~Link() { channel_.close(true); }

void Link::enter(State state) {
  assert(state > state_);
  state_ = state;
  log::debug("upstream {}: a connection to {} is {}", set_.upstream().name, server_->name,
             kLinkStateNames[static_cast<size_t>(state)]);
}

size_t Link::push(const Batch& frames) {
  frames_.push(frames);
  return frames.sizes.size();
}

void Link::dial(const Member& member) {
  const UpstreamSpec& spec = *set_.view().spec;
  server_ = ServerRef(member.server);
  // One dial finds out whether a server that failed is back. Others need not wait for it too.
  if (server_->down_until.load() != TimePoint()) server_->down_until = actor().now() + Server::kDownAfterFailure;
  log::debug("upstream {}: dialling {}", spec.name, server_->name);
  // A connect that fails at once causes no event.
  if (handshake_.emplace(channel_, set_.view(), member, set_.policy().origin.proxied, spec.connect_timeout).advance()) {
    actor().wake();
  }
}

std::optional<CloseCause> Link::advance_handshake() {
  assert(state_ == State::dialling);
  if (!handshake_->advance()) return std::nullopt;
  if (const std::optional<CloseCause>& failure = handshake_->failure()) {
    note_failed_dial(*failure);
    return failure;
  }
  note_connected();
  if (set_.policy().keepalive != kOff) channel_.keep_alive(set_.policy().keepalive);
  handshake_.reset();
  enter(State::open);
  return std::nullopt;
}

void Link::note_connected() {
  Upstream& upstream = set_.upstream();
  ++server_->connects;
  server_->last_dial_failed = false;
  if (server_->down_until.load() != TimePoint() && server_->down_until.exchange({}) != TimePoint()) {
    log::info("upstream {}: server {} is up", upstream.name, server_->name);
  }
  upstream.counters(actor().context.worker).connect_time.add(microseconds_in(actor().now() - born_));
}

void Link::note_failed_dial(const CloseCause& cause) {
  WorkerContext& context = actor().context;
  const TimePoint now = actor().now();
  const UpstreamSpec& spec = *set_.view().spec;
  if (cause.reason == CloseReason::local_error) {
    if (context.local_faults.allows(now)) {
      log::warn("upstream {}: a local fault keeps us from {}: {}", spec.name, server_->name, cause.detail);
    }
    return;
  }
  ++server_->connect_failures;
  server_->last_dial_failed = true;
  server_->set_last_error(cause.detail);
  if (spec.health) return;
  const TimePoint before = server_->down_until.exchange(now + Server::kDownAfterFailure);
  if (before == TimePoint()) log::warn("upstream {}: server {} is down: {}", spec.name, server_->name, cause.detail);
  if (before <= now && spec.close_on_down) context.coordinator.servers_changed();
}

std::optional<CloseCause> Link::receive() {
  assert(is_up());
  channel_.flush();
  if (const Pipeline* cutter = reply_cutter(); !cutter) {
    channel_.discard();
    if (channel_.input() != InputState::open) replies_.end();
  } else if (replies_.has_work(&channel_)) {
    replies_.pump(&channel_, {actor(), *cutter, actor().context.workspaces.cutter, *this});
  }
  if (!has_failed()) after_read();

  if (has_failed()) return CloseCause{CloseReason::shared_link_failed, Party::server, fault_};
  if (!replies_.over()) return std::nullopt;
  if (!channel_.failed() && state_ == State::closing) return CloseCause{CloseReason::closed, Party::server};
  std::string detail = channel_.failed() ? channel_.failure(Party::server).detail : "the server closed the connection";
  return CloseCause{CloseReason::shared_link_failed, Party::server,
                    detail.empty() ? "the server reset the connection" : std::move(detail)};
}

void Link::transmit() {
  if (is_up()) {
    while (const size_t taken = frames_.bytes() > 0 ? channel_.offer(frames_.unwritten()) : 0)
      frames_.take_written(taken);
    after_write();
    if (state_ == State::retiring && frames_.empty() && !awaits_replies()) {
      channel_.finish(true);
      enter(State::closing);
    }
    channel_.flush();
  }
  is_full_ = frames_.bytes() >= kFullLink || channel_.has_hung_up();
}

bool Link::has_lingered() {
  const LinkPolicy& policy = set_.policy();
  if (state_ != State::closing || policy.linger == kOff) return false;
  const TimePoint now = actor().now();
  if (closes_at_ == kNever || (now >= closes_at_ && channel_.undelivered() > 0)) closes_at_ = now + policy.linger;
  if (policy.lingers_while_heard) closes_at_ = std::max(closes_at_, heard_ + policy.linger);
  actor().wake_at(closes_at_);
  return now >= closes_at_;
}

void Link::close(bool reset) {
  handshake_.reset();
  channel_.close(reset);
  in_slot_.unlink();
  enter(State::closed);
}

Mobility Link::mobility() const {
  if (channel_.tls()) return Mobility::never;
  const bool is_young = state_ == State::dialling && actor().now() < born_ + kWorthWaitingFor;
  return is_young ? Mobility::soon : Mobility::now;
}

LinkRecord Link::save() {
  assert(is_up());
  LinkRecord record{.server = server_->name,
                    .channel = channel_.release(),
                    .frames = std::exchange(frames_, {}).save(),
                    .replies = replies_.save(actor().now()),
                    .retiring = state_ != State::open,
                    .lease = std::move(lease_),
                    .heard = heard_};
  close(false);
  return record;
}

void Link::restore(LinkRecord& record) {
  server_ = ServerRef(set_.view().server_at(record.server));
  channel_.adopt(std::move(record.channel));
  frames_.restore(record.frames);
  replies_.restore(record.replies, actor().now());
  heard_ = record.heard;
  lease_ = std::move(record.lease);
  if (lease_) lease_limit_ = set_.view().limits.connections;
  enter(channel_.is_finished() ? State::closing : record.retiring ? State::retiring : State::open);
}

}  // namespace culvert
