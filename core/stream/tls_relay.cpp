#include "core/stream/tls_relay.h"

#include <fcntl.h>

#include <algorithm>
#include <system_error>

namespace culvert {
namespace {

// All that a relay holds in each direction, since no `memory_limit` covers it.
constexpr size_t kRelayRead = 64 * kKiB;

// The kernel has no event for an acknowledgement, so it is asked after a wait that grows while nothing moves.
constexpr Duration kFirstAckCheck = 25ms;
constexpr Duration kFirstAckCheckWhenEnding = 2ms;
constexpr Duration kLongestAckCheck = 1s;

// By then the engine has said what `keepalive` is.
constexpr Duration kFirstLook = 1s;

// For a peer to take what is left once the engine has closed.
constexpr Duration kRelayStallTimeout = 30s;
constexpr Duration kLingerInShutdown = 1s;

bool has_sent_fin(const Channel& peer) { return peer.has_hung_up() || peer.input() == InputState::truncated; }

RelayStatus::Input relayed_input(InputState input) {
  using Input = RelayStatus::Input;
  return input == InputState::ended ? Input::close_notify : input == InputState::truncated ? Input::fin : Input::failed;
}

}  // namespace

void TlsRelay::take_over(WorkerContext& context, ChannelRecord& record, const Descriptor& lease) {
  Descriptor shared_lease(lease ? fcntl(lease.get(), F_DUPFD_CLOEXEC, 0) : -1);
  if (lease && !shared_lease) throw std::system_error(errno, std::generic_category(), "cannot copy a lease");
  std::shared_ptr<RelayTable> table = context.relay_table.lock();
  if (!table || table->is_full()) context.relay_table = table = RelayTable::create();
  std::array<Descriptor, 2> ends;
  if (const int result = context.network.socket_pair(ends); result < 0) {
    throw std::system_error(-result, std::generic_category(), "cannot make a socket pair");
  }
  ChannelRecord relayed{.socket = std::move(ends[0]),
                        .input = record.input,
                        .output = record.output == OutputState::open ? OutputState::open : OutputState::ended,
                        .error = record.error,
                        .relay = {table, table->add_session()}};
  auto* relay = new TlsRelay(context, std::move(record), std::move(ends[1]), relayed.relay);
  relay->lease_ = std::move(shared_lease);
  record = std::move(relayed);
}

TlsRelay::TlsRelay(WorkerContext& home, ChannelRecord peer, Descriptor engine, const RelayRecord& place)
    : Actor(home), table_(place.table), status_((*table_)[place.slot]), first_look_(now() + kFirstLook) {
  context.tls_relays.push_back(*this);
  peer_.adopt(std::move(peer));
  engine_.adopt({.socket = std::move(engine)});

  // The ciphertext that is still on its way counts as bytes that the engine has written.
  const size_t pending = peer_.backlog() + context.network.unacknowledged(peer_.descriptor());
  sent_.restore(peer_, 0, pending);
  status_.written = static_cast<uint32_t>(pending);
  status_.has_finished = peer_.is_finished();
  const Endpoint local = peer_.local_endpoint();
  status_.local_ip = local.ip.octets;
  status_.local_port = local.port;
  status_.awaits_handshake = peer_.tls()->state() == TlsState::State::handshaking;
  if (!status_.awaits_handshake) publish_identity();
  publish_progress();
  context.network.reset_on_close(peer_.descriptor(), true);  // should this process be killed
  wake();
}

TlsRelay::~TlsRelay() { table_->remove_session(); }

void TlsRelay::run() {
  engine_.flush();
  if (is_abandoned()) return end(true);
  follow_keepalive();
  if (!status_.is_established) shake_hands();
  // A flush takes the socket's error, so the read comes first, as a Link's does.
  if (status_.is_established) pass_on(peer_, engine_);
  peer_.flush();
  if (status_.is_established) send_to_peer();
  peer_.flush();
  const bool has_news = peer_.failed() ? status_.error == 0 : has_sent_fin(peer_) && !status_.has_fin;
  if (has_news || unchecked_ >= kRelayRead || now() >= check_at_) publish_progress();
  publish_end();

  if (status_.close != RelayStatus::Close::none || engine_.failed()) return finish_closing();
  if (engine_.is_finished() && peer_.failed()) return end(status_.is_established);
  if (has_completed()) return end(false);
  wake_at(now() < first_look_ ? std::min(check_at_, first_look_) : check_at_);
}

// By a reset, or by an engine that has died: a stream that was cut short must not look complete.
bool TlsRelay::is_abandoned() const {
  // Only a write tells an engine that has closed its socket from one that has just ended its stream.
  const auto is_closed = [this] {
    return !engine_.is_finished() && context.network.write(engine_.descriptor(), {}, false) == -EPIPE;
  };
  const bool has_gone = engine_.has_hung_up() && !peer_.failed() && (!status_.has_finished || is_closed());
  const RelayStatus::Close close = status_.close;
  return close == RelayStatus::Close::reset || (has_gone && close == RelayStatus::Close::none);
}

void TlsRelay::follow_keepalive() {
  const std::chrono::nanoseconds asked(status_.keepalive_ns);
  if (asked != 0ns && asked != keepalive_) peer_.keep_alive(keepalive_ = asked);
}

// With both streams ended, the death of the engine cannot be seen. So a FIN is not awaited for ever.
bool TlsRelay::has_completed() {
  if (!engine_.is_finished() || !peer_.is_finished() || peer_.undelivered() > 0) return false;
  if (!status_.has_fin && now() < active + kRelayStallTimeout) {
    wake_at(active + kRelayStallTimeout);
    return false;
  }
  publish_progress();
  return !peer_.failed();
}

void TlsRelay::shake_hands() {
  if (peer_.can_read() && !context.scheduler.admits(*this, Workload::client_handshake, ticket_)) return;
  if (!peer_.shake_hands()) return;
  publish_identity();
  engine_.send("!");
}

void TlsRelay::publish_identity() {
  const TlsState& tls = *peer_.tls();
  status_.server_name.set(tls.server_name());
  status_.alpn.set(tls.alpn());
  status_.peer_name.set(tls.peer_name());
  status_.is_established = true;
}

size_t TlsRelay::pass_on(Channel& from, Channel& to) {
  if (!from.can_read() || to.backlog() > 0) return 0;
  const MutableBytes scratch = context.scratch().first(kRelayRead);
  const size_t size = from.read(scratch);
  to.send({scratch.data(), size});
  if (from.can_read() && to.backlog() == 0) wake();
  return size;
}

void TlsRelay::send_to_peer() {
  if (peer_.failed()) return;
  const uint32_t wire_start = peer_.written();
  if (const size_t size = pass_on(engine_, peer_)) {
    if (!peer_.failed()) sent_.add(peer_, wire_start, size);
    unchecked_ += size;
    check_at_ = std::min(check_at_, now() + kFirstAckCheck);
  }
  if (engine_.input() != InputState::open && status_.has_finished && !peer_.is_finished()) {
    peer_.finish(status_.wants_close_notify);
    check_at_ = std::min(check_at_, now() + kFirstAckCheckWhenEnding);
  }
}

// The positions go first, since the engine reads them when it sees the FIN or the error.
void TlsRelay::publish_progress() {
  const SendProgress progress = peer_.check_progress(keepalive_);
  const uint64_t before = sent_.acknowledged();
  sent_.acknowledge(progress.acknowledged);
  if (sent_.acknowledged() > before) active = now();
  status_.acknowledged = static_cast<uint32_t>(sent_.acknowledged());
  // Whatever is in flight may provoke a reset, even a close_notify, so it counts as one byte at least.
  const uint64_t least = sent_.acknowledged() + (progress.transmitted != progress.acknowledged ? 1 : 0);
  status_.transmitted = static_cast<uint32_t>(std::max(sent_.offset_at(progress.transmitted), least));
  status_.window = static_cast<uint32_t>(progress.window);
  status_.is_unanswered = progress.is_unanswered;

  unchecked_ = 0;
  check_at_ = kNever;
  if (!peer_.failed() && (sent_.acknowledged() < sent_.written() || peer_.undelivered() > 0)) {
    const Duration first = peer_.is_finished() ? kFirstAckCheckWhenEnding : kFirstAckCheck;
    check_at_ = now() + std::clamp((now() - active) / 2, first, kLongestAckCheck);
  }
  // Each shutdown() of a Unix socket wakes its peer, even one that has unread bytes or has seen the end before.
  if (peer_.failed() && status_.error == 0) {
    status_.failure.set(peer_.tls()->error().substr(0, status_.failure.bytes.size()));
    status_.was_refused = peer_.tls()->was_refused();
    status_.error = static_cast<uint8_t>(peer_.error());
    context.network.end_reading(engine_.descriptor());
  } else if (!peer_.failed() && has_sent_fin(peer_) && !status_.has_fin.exchange(true) && engine_.is_finished()) {
    context.network.end_writing(engine_.descriptor());
  }
}

void TlsRelay::publish_end() {
  if (peer_.input() == InputState::open || engine_.backlog() > 0 || engine_.is_finished()) return;
  status_.input = relayed_input(peer_.input());
  engine_.finish(false);
  engine_.flush();
}

// As after a close(), what was written is still sent, and what the engine has left unread makes a reset of it.
void TlsRelay::finish_closing() {
  if (closed_at_ == kNever) {
    closed_at_ = now();
    peer_.limit_unsent(SIZE_MAX);
    return wake();
  }
  const bool is_cut_short = engine_.failed() || status_.close != RelayStatus::Close::orderly;
  if (peer_.failed() || !status_.is_established) return end(peer_.failed() && status_.is_established);
  if (peer_.backlog() == 0 && engine_.input() != InputState::open) return end(is_cut_short);
  if (peer_.backlog() > 0 && is_cut_short) return end(true);
  const TimePoint deadline =
      std::min(active + kRelayStallTimeout, std::max(closed_at_ + kLingerInShutdown, context.reads_until));
  if (now() < deadline) return wake_at(std::min({deadline, check_at_, now() + kLingerInShutdown}));
  context.coordinator.abandoned_bytes += peer_.undelivered() + engine_.unread();
  end(true);
}

void TlsRelay::end(bool reset) {
  if (context.reads_until != kNever) context.coordinator.abandoned_bytes += peer_.unread() + engine_.backlog();
  if (!reset) context.network.reset_on_close(peer_.descriptor(), false);
  peer_.close(reset);
  engine_.close(false);
  delete this;
}

void TlsRelay::recover(const std::exception& error) {
  log::error("a TLS relay: {}", error.what());
  delete this;
}

}  // namespace culvert
