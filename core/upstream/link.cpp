#include "core/upstream/link.h"

#include <cassert>

#include "core/upstream/link_set.h"

namespace culvert {
namespace {

using Payload = LinkPolicy::Payload;

constexpr Duration kWorthWaitingFor = 250ms;
// A link is full when a write has left the first, or the second has gathered for the next write.
constexpr size_t kMostLeftOver = 64 * kKiB;
constexpr size_t kMostGathered = 256 * kKiB;
// What the kernel holds unsent can go to no other server until the connection ends. Below this, writes come up short.
constexpr size_t kMostUnsent = 512 * kKiB;

constexpr Duration kProbation = 10ms;
constexpr Duration kSuspectProbation = 250ms;
constexpr Duration kLongestProbation = 5s;
constexpr Duration kNewUnusedLink = 1s;
constexpr Duration kProvingAge = 30s;

// The kernel has no event for an acknowledgement. It is asked after so many bytes, and otherwise after a wait that
// grows while nothing changes.
constexpr size_t kBytesBetweenChecks = 64 * kKiB;
constexpr Duration kFirstCheck = 200ms;
constexpr Duration kFirstCheckIfQueued = 25ms;
constexpr Duration kFirstCheckAfterFin = 2ms;
constexpr Duration kLongestBetweenChecks = 1s;
constexpr Duration kLoadSampleLife = 1ms;

// Some servers send a FIN, and a moment later close with bytes unread. Our own FIN in between would hide their reset.
constexpr Duration kWaitForReset = 20ms;
// For the FIN of a server whose replies have ended in a close_notify or a bad frame.
constexpr Duration kLingerAfterReplies = 5s;

constexpr auto kLinkStateNames = std::to_array<std::string_view>({"dialling", "open", "retiring", "closing", "closed"});

Duration first_check(const LinkPolicy& policy) { return policy.is_queued ? kFirstCheckIfQueued : kFirstCheck; }

// A server that keeps closing new connections late, as a forwarder does whose own connect fails, is outwaited.
Duration probation_of_suspect(const Server& server) {
  const Duration usual = server.closed_after;
  if (server.strikes < 2 || usual > kLongestProbation) return kSuspectProbation;
  return std::clamp(2 * usual, kSuspectProbation, kLongestProbation);
}

}  // namespace

Link::Link(LinkSet& set) : set_(set), channel_(set.actor()), born_(set.actor().now()), lease_checked_(born_) {}

// The lease must outlast the socket.
Link::~Link() {
  channel_.close(true);
  if (has_reported_backlog_) actor().context.gauges.forget(this);
  count_as_shared(false);
}

void Link::count_as_shared(bool counts) {
  if (std::exchange(is_counted_as_shared_, counts) != counts)
    counts ? ++server_->shared_links : --server_->shared_links;
}

void Link::enter(State state) {
  assert(state > state_);
  state_ = state;
  log::debug("upstream {}: a connection to {} is {}", set_.upstream().name, server_->label(),
             kLinkStateNames[static_cast<size_t>(state)]);
}

bool Link::is_full() const { return is_backlogged_ || frames_.bytes() >= kMostGathered; }

bool Link::is_about_to_open() const {
  return state_ == State::dialling && actor().now() < born_ + kWorthWaitingFor && !server_->last_dial_failed &&
         !server_->closes_early;
}

size_t Link::load() {
  if (log_.unacknowledged() > 0 && actor().now() >= checked_ + kLoadSampleLife) check_progress();
  return log_.unacknowledged() + frames_.bytes();
}

// Until a failed link is settled, even what was acknowledged may yet go to another server.
size_t Link::undelivered() const {
  if (!is_up()) return frames_.bytes();
  return frames_.bytes() + (channel_.failed() && !is_settled_ ? log_.unacknowledged() + 1 : channel_.undelivered());
}

size_t Link::push(const Batch& frames, FrameTag common) {
  frames_.push(frames, common);
  return frames.sizes.size();
}

void Link::dial(const Member& member, ServerRef place) {
  const UpstreamSpec& spec = *set_.view().spec;
  server_ = std::move(place);
  count_as_shared(set_.is_shared());
  // One dial finds out whether a server that failed is back. Others need not wait for it too, unless they have
  // no other: under `failover`, being down meanwhile would cost it the role that it has just been given.
  const Failover* failover = set_.view().failover.get();
  if (server_->down_until.load() != TimePoint() && !(failover && failover->is_active(*server_))) {
    server_->down_until = actor().now() + Server::kDownAfterFailure;
    actor().context.coordinator.note_server_down();
  }
  log::debug("upstream {}: dialling {}", spec.name, server_->label());
  const LinkPolicy& policy = set_.policy();
  const bool is_suspect = server_->closes_early && policy.payload >= Payload::messages;
  const Duration probation = is_suspect          ? probation_of_suspect(*server_)
                             : policy.is_patient ? kProbation
                                                 : Duration::zero();
  handshake_.emplace(channel_, set_.view(), member, policy.origin, spec.connect_timeout, probation);
  // A connect that fails at once causes no event.
  if (handshake_->advance()) actor().wake();
}

std::optional<CloseCause> Link::advance_handshake() {
  assert(state_ == State::dialling);
  if (!handshake_->advance()) return std::nullopt;
  std::optional<CloseCause> failure = handshake_->failure();
  if (failure && !handshake_->blames_server()) return failure;
  if (!failure && !sign_on()) {
    if (!has_failed()) return std::nullopt;
    failure = {CloseReason::connect_failed, Party::server, fault_};
    if (!blames_server()) return failure;
  }
  if (failure) {
    note_failed_dial(*failure);
    return failure;
  }
  note_connected();
  if (set_.policy().keepalive != kOff) channel_.keep_alive(set_.policy().keepalive);
  handshake_.reset();
  enter(State::open);
  place_checked_ = actor().now();
  if (set_.policy().payload == Payload::nothing) return std::nullopt;
  channel_.limit_unsent(kMostUnsent);
  check_progress();  // for the window of an empty buffer
  return std::nullopt;
}

void Link::note_connected() {
  Upstream& upstream = set_.upstream();
  ++server_->connects;
  server_->last_dial_failed = false;
  server_->has_recovered = true;
  if (server_->down_until.load() != TimePoint() && server_->down_until.exchange({}) != TimePoint()) {
    log::info("upstream {}: server {} is up", upstream.name, server_->label());
    server_->returned_at = actor().now();
    if (set_.view().elect(actor().now()) || set_.view().waits()) actor().context.coordinator.servers_changed();
  }
  upstream.counters(actor().context.worker).connect_time.add(microseconds_in(actor().now() - born_));
}

void Link::note_failed_dial(const CloseCause& cause) {
  WorkerContext& context = actor().context;
  const TimePoint now = actor().now();
  const UpstreamSpec& spec = *set_.view().spec;
  if (cause.reason == CloseReason::local_error) {
    if (context.local_faults.allows(now)) {
      log::warn("upstream {}: a local fault keeps us from {}: {}", spec.name, server_->label(), cause.detail);
    }
    return;
  }
  ++server_->connect_failures;
  server_->last_dial_failed = true;
  if (const auto strike = handshake_->strike())
    return add_strike(context, set_.view(), *server_, *strike, cause.detail);
  put_down(cause.detail);
}

// Where checks say which servers are up, it takes strikes to overrule them.
void Link::note_failed_server(const std::string& cause) {
  set_.view().spec->health ? add_strike(actor().context, set_.view(), *server_, Strike::silence, cause)
                           : put_down(cause);
}

void Link::put_down(const std::string& cause) {
  const TimePoint now = actor().now();
  const UpstreamSpec& spec = *set_.view().spec;
  server_->set_last_error(cause);
  if (spec.health) return;
  const TimePoint before = server_->down_until.exchange(now + Server::kDownAfterFailure);
  actor().context.coordinator.note_server_down();
  if (before == TimePoint()) log::warn("upstream {}: server {} is down: {}", spec.name, server_->label(), cause);
  if (set_.view().elect(now) || (before <= now && spec.on_down == OnDown::close))
    actor().context.coordinator.servers_changed();
}

void Link::note_proof() {
  is_proven_ = true;
  clear_strikes(*server_);
}

void Link::note_all_answered() {
  if (!frames_.empty()) return;
  log_.forget();
  unchecked_ = 0;
  check_at_ = kNever;
}

void Link::time_replies(size_t count) {
  const TimePoint now = actor().now();
  if (const auto time = reply_timer_.note_replies(count, set_.policy().timed_replies, now)) {
    stats_of(*server_, actor().context).add_reply(*time, now);
  }
}

void Link::echo(Bytes keep_alives) {
  if (!frames_.is_inside_frame() && channel_.backlog() == 0) channel_.send(keep_alives);
}

void Link::send_own(Bytes frames) {
  if (state_ >= State::closing || has_failed()) return;
  frames_.is_inside_frame() || !own_.empty() ? own_.append(frames) : channel_.send(frames);
}

void Link::read_replies() {
  if (const Pipeline* cutter = replies_.over() ? nullptr : reply_cutter(); !cutter) {
    discard_input();
  } else if (replies_.has_work(&channel_)) {
    const FlowContext context{actor(), *cutter, actor().context.workspaces.cutter, *this};
    replies_.pump(&channel_, context);
    // Paused replies must not hide how the server ended. This read gives a byte only from behind urgent data.
    if (!channel_.has_hung_up() || !channel_.can_read() || channel_.tls() || channel_.unread() > 0) return;
    const MutableBytes byte = actor().context.scratch().first(1);
    if (channel_.read(byte) > 0) replies_.feed({byte.data(), 1}, actor().now(), context);
  }
}

void Link::receive() {
  assert(is_up());
  read_replies();
  // This takes the socket's error, so it comes second. Once we have sent our FIN, only a read that is made before that
  // can tell whether the server's came ahead of its reset.
  channel_.flush();
  // What its FIN covers must be known before more is written.
  // A close_notify is none, and a reset may follow it.
  const bool has_read_fin = channel_.input() == (channel_.tls() ? InputState::truncated : InputState::ended);
  const bool has_fin = has_read_fin || (channel_.failed() ? channel_.failed_after_end() : channel_.has_hung_up());
  if (has_fin && !log_.has_fin()) {
    progressed_ = actor().now();
    check_progress();
    log_.note_fin();
    check_at_ = actor().now();
  }
  if (has_server_ended()) server_ended_at_ = std::min(server_ended_at_, actor().now());
  if (!has_failed()) after_read();
}

// TLS is still decrypted, for its alerts.
void Link::discard_input() {
  if (channel_.can_read() && channel_.read(actor().context.scratch()) > 0) {
    heard_ = actor().now();
    if (set_.policy().timed_replies == ReplyTimer::Replies::bytes) time_replies(1);
  }
  if (channel_.can_read()) actor().wake();
  if (channel_.input() != InputState::open) replies_.end();
}

void Link::transmit() {
  const bool was_full = is_full();
  if (is_up()) {
    const bool was_owed_nothing = log_.unacknowledged() == 0;
    const size_t written = write_frames();
    after_write();
    const bool has_written_all = has_server_ended() ? !frames_.is_inside_frame() : frames_.empty() && !awaits_replies();
    const bool finishes = state_ == State::retiring && has_written_all && !awaits_reset();
    if (finishes) {
      has_ended_first_ = !has_server_ended();
      channel_.finish(true);
      enter(State::closing);
    }
    channel_.flush();

    const TimePoint now = actor().now();
    unchecked_ += written;
    if (written > 0 && was_owed_nothing) progressed_ = now;
    if (written > 0 || finishes) {
      check_at_ = std::min(check_at_, now + first_check(set_.policy()));
    }
    if (unchecked_ >= kBytesBetweenChecks || now >= check_at_) check_progress();
    actor().wake_at(check_at_);
  }
  is_backlogged_ = frames_.bytes() >= kMostLeftOver;
  if (was_full && !is_full()) actor().wake();
  report_backlog();
}

// What was written since the kernel was last asked has most likely been acknowledged.
void Link::report_backlog() {
  const size_t bytes = frames_.unwritten().size() + log_.unacknowledged() - std::min(log_.unacknowledged(), unchecked_);
  if (!std::exchange(has_reported_backlog_, bytes > 0) && bytes == 0) return;
  WorkerContext& context = actor().context;
  context.gauges.set(this, stats_of(*server_, context).backlog_bytes, bytes);
}

size_t Link::write(size_t most) {
  const uint64_t before = log_.frame_count();
  const size_t written = log_.write(frames_, most, channel_);
  if (written == 0) return 0;
  const LinkPolicy& policy = set_.policy();
  const size_t frames = log_.frame_count() - before;
  ServerStats::Part& stats = stats_of(*server_, actor().context);
  stats.bytes.add(written);
  if (policy.payload >= Payload::messages) stats.messages.add(frames);
  reply_timer_.note_requests(frames, policy.timed_replies, actor().now());
  return written;
}

// A server that has ended gets only the rest of a frame, and our own frames wait for no more than that.
size_t Link::write_frames() {
  if (!has_server_ended() && own_.empty()) return write(SIZE_MAX);
  const size_t written = write(frames_.is_inside_frame() ? frames_.rest_of_first() : 0);
  if (has_server_ended() || frames_.is_inside_frame()) return written;
  channel_.send(std::exchange(own_, {}).view());
  return written + write(SIZE_MAX);
}

bool Link::awaits_reset() {
  const TimePoint until = after(server_ended_at_, kWaitForReset);
  if (set_.policy().payload != Payload::messages || until == kNever || !log_.has_recent() || actor().now() >= until)
    return false;
  actor().wake_at(until);
  return true;
}

void Link::finish_frame() {
  if (!is_cut_short() || channel_.failed()) return;
  channel_.limit_unsent(SIZE_MAX);
  channel_.flush();
  if (frames_.is_inside_frame()) write(frames_.rest_of_first());
}

SendProgress Link::check_progress() {
  const LinkPolicy& policy = set_.policy();
  const TimePoint now = actor().now();
  const SendProgress progress = channel_.check_progress(policy.keepalive);
  if (log_.update(progress, policy.settled)) {
    progressed_ = now;
    // A server that gives replies proves itself by those.
    const bool is_reading = log_.is_surely_read_in_part() || now >= born_ + kProvingAge;
    if (is_reading && policy.payload != Payload::requests && !channel_.failed()) note_proof();
  }
  unchecked_ = 0;
  checked_ = now;
  check_at_ = progress.check_again;
  if (log_.unacknowledged() > 0 && !channel_.failed()) {
    const Duration first = log_.has_fin() ? kFirstCheckAfterFin : first_check(policy);
    check_at_ = std::min(check_at_, now + std::clamp((now - progressed_) / 2, first, kLongestBetweenChecks));
  }
  return progress;
}

// A server's FIN alone settles nothing, since it may read on.
bool Link::is_done() {
  if (state_ != State::closing || channel_.failed()) return false;
  if (channel_.input() == InputState::open || !log_.has_fin() || !replies_.over()) return has_lingered();
  return log_.unacknowledged() == 0 && channel_.backlog() == 0;
}

bool Link::has_lingered() {
  const LinkPolicy& policy = set_.policy();
  const Duration linger = replies_.over() ? std::min(policy.linger, kLingerAfterReplies) : policy.linger;
  if (linger == kOff) return false;
  const TimePoint now = actor().now();
  // Behind a TLS relay, our close_notify and FIN do not count as undelivered, but a dead server leaves them unanswered.
  const auto is_unsettled = [this] { return channel_.undelivered() > 0 || check_progress().is_unanswered; };
  if (closes_at_ == kNever || (now >= closes_at_ && is_unsettled())) closes_at_ = now + linger;
  if (policy.is_patient) closes_at_ = std::max(closes_at_, heard_ + linger);
  actor().wake_at(closes_at_);
  return now >= closes_at_;
}

CloseCause Link::ending() const {
  if (has_failed()) return {CloseReason::shared_link_failed, Party::server, fault_};
  if (has_ended_first_ && !channel_.failed()) return {CloseReason::closed, Party::server};
  const bool has_closed = !channel_.failed() || channel_.failed_after_end();
  const std::string detail = has_closed ? "the server closed the connection" : channel_.failure(Party::server).detail;
  return {CloseReason::shared_link_failed, Party::server, detail.empty() ? "the server reset the connection" : detail};
}

// A closed socket answers further bytes with a reset, which says nothing against those before them.
LinkEnd Link::kind_of_failure(const SendProgress& progress) const {
  if (!log_.has_fin() || log_.has_acknowledged_since_fin()) return LinkEnd::failed;
  if (server_->address.kind == Address::Kind::path)
    return channel_.failed_after_end() ? LinkEnd::refused : LinkEnd::abandoned;
  const bool was_provoked = progress.transmitted != progress.acknowledged;
  const bool had_backlog = progress.window < log_.largest_window() / 2;
  return was_provoked && !had_backlog ? LinkEnd::refused : LinkEnd::abandoned;
}

Settlement Link::take_settlement(LinkEnd end, const CloseCause& cause) {
  if (std::exchange(is_settled_, true)) return {};
  const LinkPolicy& policy = set_.policy();
  const bool had_frames = frames_taken() > 0;
  const SendProgress progress = check_progress();
  if (channel_.failed()) end = kind_of_failure(progress);
  Settlement settlement = log_.settle(end, progress, channel_.written(), frames_, policy.filler, policy.settled);
  if (policy.payload >= Payload::messages) judge_server(settlement, had_frames);
  settle(settlement, cause);
  return settlement;
}

void Link::judge_server(const Settlement& settlement, bool had_frames) {
  WorkerContext& context = actor().context;
  if (channel_.tls() && channel_.tls()->was_refused()) {
    return add_strike(context, set_.view(), *server_, Strike::refused_certificate, channel_.tls()->error());
  }
  if (channel_.failed() && channel_.failure(Party::server).reason == CloseReason::dead_peer) {
    return server_->set_last_error("it stopped answering TCP");
  }
  if (is_proven_ || !(channel_.failed() || log_.has_fin())) return;
  if (settlement.first_doubtful > 1) {
    if (set_.policy().payload == Payload::messages) note_proof();
  } else if (had_frames || (!has_ended_first_ && actor().now() < born_ + kNewUnusedLink)) {
    server_->closed_after = actor().now() - born_;
    add_strike(context, set_.view(), *server_, Strike::early_close, kClosedEarly);
  }
}

void Link::close(bool reset) {
  handshake_.reset();
  channel_.close(reset);
  in_slot_.unlink();
  enter(State::closed);
}

Mobility Link::mobility() const {
  const bool is_young = state_ == State::dialling && actor().now() < born_ + kWorthWaitingFor;
  // One-way clients move apart from their links, and their next messages must not overtake those that wait here.
  const bool is_left_by_clients = set_.policy().payload == Payload::messages && set_.is_shared();
  return is_young && !is_left_by_clients ? Mobility::soon : Mobility::now;
}

LinkRecord Link::save() {
  assert(is_up());
  check_progress();
  server_.note_departure();
  SendLogRecord written = log_.save(channel_);
  LinkRecord record{.server = server_->name,
                    .channel = channel_.release(),
                    .frames = std::exchange(frames_, {}).save(),
                    .replies = replies_.save(actor().now()),
                    .retiring = state_ != State::open,
                    .lease = std::move(lease_),
                    .heard = heard_,
                    .written = std::move(written),
                    .proven = is_proven_,
                    .own = std::string(own_.view())};
  close(false);
  return record;
}

void Link::restore(LinkRecord& record) {
  server_ = ServerRef::arrived(set_.view().server_at(record.server));
  count_as_shared(set_.is_shared());
  channel_.adopt(std::move(record.channel));
  frames_.restore(record.frames);
  replies_.restore(record.replies, actor().now());
  heard_ = record.heard;
  lease_ = std::move(record.lease);
  if (lease_) lease_limit_ = set_.view().limits.connections;
  if (lease_limit_) Leases::renew(lease_, set_.lease_keys(*server_), *lease_limit_);
  is_proven_ = record.proven;
  own_.append(record.own);
  has_ended_first_ = channel_.is_finished() && !record.written.uncovered_by_fin;
  log_.restore(record.written, record.frames.sent, channel_);
  channel_.limit_unsent(kMostUnsent);
  progressed_ = check_at_ = actor().now();
  enter(channel_.is_finished() ? State::closing : record.retiring ? State::retiring : State::open);
}

}  // namespace culvert
