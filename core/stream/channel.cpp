#include "core/stream/channel.h"

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr int kTlsFailure = EPROTO;
constexpr int kRelayGone = EOWNERDEAD;
constexpr Duration kKeepAliveProbing = 30s;
constexpr Duration kPeerCheck = 3s;

}  // namespace

void Channel::adopt(ChannelRecord record) {
  socket = record.socket.release();
  outbox_.append(record.unsent);
  input_ = record.input;
  output_ = record.output;
  error_ = record.error;
  is_local_ = record.is_unix;
  has_sent_fin_ = output_ == OutputState::ended && !failed();
  tls_ = std::move(record.tls);
  if (record.relay.table) {
    tls_ = std::make_unique<RelayedTls>(std::move(record.relay));
    is_relayed_ = true;
    written_ = relay().written;
  }
  writable = true;
  readable = irregular = failed();
  if (const int result = network().watch(socket, *this, false); result < 0) fail(-result);
}

ChannelRecord Channel::release() {
  // Only an error in the record says that a reset kept our FIN from being sent.
  if (output_ == OutputState::ended && !has_sent_fin_ && !failed()) error_ = take_error();
  ChannelRecord record{.input = input_, .output = output_, .error = error_, .is_unix = is_local_};
  if (is_relayed_) {
    is_relayed_ = false;
    relay().written = written_;
    record.relay = static_cast<RelayedTls&>(*std::exchange(tls_, nullptr)).record();
  }
  record.tls.reset(static_cast<TlsSession*>(tls_.release()));
  if (pipe_) {
    record.unsent.resize(pipe_->size);
    network().read_pipe(*pipe_, record.unsent);
  }
  record.unsent += outbox_.view();
  drop_backlog();
  network().unwatch(socket);
  record.socket = Descriptor(std::exchange(socket, -1));
  return record;
}

void Channel::take_over(Channel& other) {
  assert(!is_open() && other.is_open() && owner == other.owner && !other.pipe_ && !other.is_relayed_);
  static_cast<Readiness&>(*this) = other;
  other.socket = -1;
  network().redirect(socket, *this);
  input_ = other.input_;
  output_ = other.output_;
  watches_writes_ = other.watches_writes_;
  is_local_ = other.is_local_;
  ends_soon_ = other.ends_soon_;
  has_keep_alive_ = other.has_keep_alive_;
  has_sent_fin_ = other.has_sent_fin_;
  error_ = other.error_;
  written_ = other.written_;
  outbox_ = std::move(other.outbox_);
  tls_ = std::move(other.tls_);
}

void Channel::close(bool reset) {
  if (is_relayed_) relay().close = reset ? RelayStatus::Close::reset : RelayStatus::Close::orderly;
  if (is_open()) network().close(std::exchange(socket, -1), reset);
  drop_backlog();
  tls_.reset();
  static_cast<Readiness&>(*this) = {.owner = owner};
  input_ = InputState::open;
  output_ = OutputState::open;
  ends_soon_ = has_keep_alive_ = has_sent_fin_ = is_relayed_ = false;
  error_ = 0;
  written_ = 0;
}

void Channel::connect(const SocketAddress& address, const std::optional<IpAddress>& source) {
  const int result = network().connect(address, source, *this);
  if (result < 0) {
    error_ = -result;
    return;
  }
  socket = result;
  watches_writes_ = true;
  is_local_ = address.family() == AF_UNIX;
}

std::optional<int> Channel::connect_result() {
  if (!is_open()) return error_;
  if (!writable) return std::nullopt;
  if (std::exchange(faulted, false)) {
    const int error = network().take_error(socket);
    // These two come only once connected, and the server may have said something first.
    if (error != ECONNRESET && error != EPIPE) return error;
    fail(error);
  }
  if (is_local_) {
    // A Unix socket would report room after every read of its peer's.
    network().rewatch(socket, *this, false);
    watches_writes_ = false;
  }
  return 0;
}

void Channel::secure(std::unique_ptr<TlsSession> session, Bytes early) {
  session->handshake(early, outbox_);
  tls_ = std::move(session);
}

bool Channel::shake_hands() {
  if (is_relayed_) return await_relayed_handshake();
  if (session().state() == TlsSession::State::handshaking && input_ == InputState::open && readable) {
    const MutableBytes ciphertext = actor().context.cipher_scratch().first(4 * kTlsRecordSize);
    if (const size_t size = receive(ciphertext)) session().handshake({ciphertext.data(), size}, outbox_);
    if (can_read()) actor().wake();
  }
  write_backlog();
  if (session().state() != TlsSession::State::failed) return session().state() != TlsSession::State::handshaking;
  error_ = kTlsFailure;
  input_ = InputState::failed;
  return false;
}

bool Channel::await_relayed_handshake() {
  char done = 0;
  if (relay().awaits_handshake && can_read() && receive({&done, 1}) > 0) relay().awaits_handshake = false;
  return !relay().awaits_handshake;
}

void Channel::peek() {
  if (input_ != InputState::open || !readable || session().has_unread()) return;
  const MutableBytes ciphertext = actor().context.cipher_scratch().first(kTlsRecordSize);
  const ssize_t size = network().read(socket, ciphertext);
  if (size == -EAGAIN) readable = false;
  if (size < 0 && size != -EAGAIN) fail(static_cast<int>(-size));
  if (size <= 0) return;
  session().peek({ciphertext.data(), static_cast<size_t>(size)}, outbox_);
  follow_session();
  actor().wake();
}

size_t Channel::read(MutableBytes into) {
  size_t size = encrypts() ? decrypt(into) : receive(into);
  // Learning of the end now lets it leave with these bytes.
  if (irregular && readable && !encrypts() && size < into.size()) size += receive(into.subspan(size));
  if (size > 0) actor().active = actor().now();
  return size;
}

size_t Channel::receive(MutableBytes into) {
  const ssize_t result = is_local_ ? network().read_unix(*this, into) : network().read(socket, into);
  if (result > 0) {
    // A short read has emptied the socket, which saves the call that would say so.
    if (static_cast<size_t>(result) < into.size() && !irregular && !stops_short) readable = false;
    return result;
  }
  readable = false;
  // A relay goes on passing what it received before a failure.
  if (result == -EAGAIN && (!failed() || is_relayed_)) return 0;
  if (is_relayed_) {
    end_relayed_input();
    return 0;
  }
  if (result < 0) fail(static_cast<int>(-result));
  // Once a reset has been reported, the kernel shows it as an end of stream.
  if (failed() && !failed_after_end()) {
    input_ = InputState::failed;
  } else {
    input_ = tls_ ? InputState::truncated : InputState::ended;
  }
  return 0;
}

void Channel::end_relayed_input() {
  using Input = RelayStatus::Input;
  const Input input = relay().input;
  if (!failed() && (input == Input::open || relay().error != 0)) fail(kRelayGone);
  input_ = input == Input::close_notify ? InputState::ended
           : input == Input::fin        ? InputState::truncated
                                        : InputState::failed;
}

size_t Channel::decrypt(MutableBytes into) {
  const MutableBytes ciphertext = actor().context.cipher_scratch();
  size_t received = 0;
  if (!session().has_unread()) {
    received = receive(ciphertext.first(std::min(into.size(), ciphertext.size())));
    if (received == 0) return 0;
  }
  const size_t size = session().decrypt({ciphertext.data(), received}, into, outbox_);
  follow_session();
  return size;
}

void Channel::follow_session() {
  if (failed() || output_ == OutputState::ended) outbox_.clear();
  write_backlog();
  if (session().state() == TlsSession::State::peer_closed) input_ = InputState::ended;
  if (session().state() == TlsSession::State::failed) {
    fail(kTlsFailure);
    input_ = InputState::failed;
  }
}

void Channel::discard() {
  if (input_ != InputState::open || !readable) return;
  receive(actor().context.scratch());
  if (readable) actor().wake();
}

size_t Channel::transmit(Bytes bytes) {
  if (!writable) return 0;
  const ssize_t result = network().write(socket, bytes, ends_soon_);
  if (result < 0 && result != -EAGAIN) {
    // A Unix socket says EPIPE even while it has a reset to report.
    const int pending = result == -EPIPE ? network().take_error(socket) : 0;
    fail(pending != 0 ? pending : static_cast<int>(-result));
    return 0;
  }
  const size_t size = std::max<ssize_t>(result, 0);
  written_ += size;
  if (size > 0) actor().active = actor().now();
  if (size < bytes.size()) await_room();
  return size;
}

void Channel::await_room() {
  writable = false;
  if (!watches_writes_) network().rewatch(socket, *this, true);
  watches_writes_ = true;
}

void Channel::send(Bytes bytes) {
  if (bytes.empty() || failed() || is_finished()) return;
  if (encrypts()) {
    session().encrypt(bytes, outbox_);
    return write_backlog();
  }
  if (backlog() == 0) bytes.remove_prefix(transmit(bytes));
  if (!failed()) outbox_.append(bytes);
}

size_t Channel::offer(Bytes bytes) {
  if (failed() || backlog() > 0 || !writable) return 0;
  if (!encrypts()) return transmit(bytes);
  bytes = bytes.substr(0, WorkerContext::kReadSize);
  send(bytes);
  return failed() ? 0 : bytes.size();
}

std::optional<size_t> Channel::splice_from(Channel& source) {
  if (tls_ || source.tls_ || failed() || source.failed() || backlog() > 0) return std::nullopt;
  pipe_ = network().borrow_pipe();
  if (!pipe_) return std::nullopt;
  const ssize_t result = network().fill_pipe(*pipe_, source.socket);
  write_backlog();
  if (result > 0) {
    actor().active = actor().now();
    return result;
  }
  if (result == -EAGAIN && !source.irregular && !source.stops_short) {
    source.readable = false;
    return 0;
  }
  // splice() also stops at urgent data, and a sandbox may forbid it: a plain read finds out what happened.
  const bool is_forbidden = result == -EINVAL || result == -ENOSYS || result == -EPERM;
  if (result < 0 && result != -EAGAIN && !is_forbidden) source.fail(static_cast<int>(-result));
  return std::nullopt;
}

void Channel::finish(bool close_notify) {
  if (is_finished()) return;
  output_ = OutputState::ending;
  ends_soon_ = true;
  if (is_relayed_) relay().wants_close_notify = close_notify;
  if (!encrypts() || !close_notify || failed()) return;
  const bool is_alone = backlog() == 0;
  session().close(outbox_);
  if (!is_alone || input_ == InputState::open) return;
  // A peer that has closed need not wait for our close_notify, so failing to send it is no fault.
  const ssize_t result = network().write(socket, outbox_.view(), true);
  written_ += std::max<ssize_t>(result, 0);
  if (result == -EAGAIN) return;
  outbox_.consume(result < 0 ? outbox_.size() : result);
  // But the write has taken the socket's error, and nothing else would say that earlier bytes will never arrive.
  if (result < 0 && network().unacknowledged(socket) > 0) fail(static_cast<int>(-result));
}

// Once we have sent our FIN, only a read tells whether the peer's came ahead of its reset. After a close_notify, no
// other read is made, and a TLS read that took the last bytes has not seen what follows them.
int Channel::take_error() {
  char byte = 0;
  const bool is_at_end = encrypts() && (input_ == InputState::ended || unread() == 0);
  const ssize_t result = is_at_end ? network().read(socket, {&byte, 1}) : -EAGAIN;
  const int error = result < 0 && result != -EAGAIN ? static_cast<int>(-result) : network().take_error(socket);
  return result == 0 && error == ECONNRESET ? EPIPE : error;
}

void Channel::catch_up() {
  if (std::exchange(faulted, false)) {
    if (const int error = take_error()) fail(error);
  }
  if (is_relayed_ && !failed() && relay().error != 0) fail(relay().error);
  write_backlog();
  if (output_ == OutputState::ending && backlog() == 0) {
    if (is_relayed_) relay().has_finished = true;
    has_sent_fin_ = !failed() && network().end_writing(socket);
    output_ = OutputState::ended;
  }
}

void Channel::write_backlog() {
  while (pipe_ && pipe_->size > 0 && writable) {
    const ssize_t result = network().drain_pipe(*pipe_, socket);
    if (result > 0) {
      actor().active = actor().now();
    } else if (result == -EAGAIN) {
      await_room();
    } else if (result == -EPIPE && !irregular) {
      // A splice() that met a reset midway has swallowed it. No FIN was seen, so the peer's stream may be cut short.
      fail(ECONNRESET);
    } else {
      fail(result < 0 ? static_cast<int>(-result) : EIO);
    }
  }
  if (pipe_ && pipe_->size == 0) network().return_pipe(std::exchange(pipe_, nullptr));
  if (!pipe_ && !outbox_.empty()) outbox_.consume(transmit(outbox_.view()));
}

void Channel::fail(int error) {
  // An error of the socket pair says only that the relay has stopped.
  if (is_relayed_ && error != ENOMEM && error != ENOSPC) error = relay().error != 0 ? relay().error.load() : kRelayGone;
  if (!failed()) error_ = error;
  drop_backlog();
  readable = true;
  irregular = true;
  actor().wake();
}

void Channel::drop_backlog() {
  outbox_.clear();
  if (pipe_) network().return_pipe(std::exchange(pipe_, nullptr));
}

size_t Channel::undelivered() const {
  if (failed() || !is_open()) return 0;
  return backlog() + (is_relayed_ ? written_ - relay().acknowledged : network().unacknowledged(socket));
}

void Channel::limit_unsent(size_t bytes) {
  if (!is_relayed_) network().limit_unsent(socket, bytes);
  writable = true;
}

SendProgress Channel::check_progress(Duration keepalive) {
  if (is_relayed_) {
    keep_alive(keepalive);  // the relay finds a dead peer
    // Until it has failed, it may transmit the rest at any moment.
    const uint32_t transmitted = relay().error != 0 ? relay().transmitted.load() : written_;
    return {relay().acknowledged, transmitted, relay().window, relay().is_unanswered};
  }
  const SendState state = network().send_state(socket);
  const auto before = [this](size_t bytes) {
    return static_cast<uint32_t>(written_ - bytes + (has_sent_fin_ && bytes > 0 ? 1 : 0));
  };
  SendProgress progress{before(state.unacknowledged), before(state.unsent), state.window,
                        state.silence > Duration::zero()};
  if (state.unacknowledged == 0 || keepalive == kOff || failed()) return progress;
  const Duration left = keepalive + kKeepAliveProbing - state.silence;
  if (left <= Duration::zero()) {
    fail(ETIMEDOUT);
  } else {
    progress.check_again = after(actor().now(), state.silence > Duration::zero() ? left : kPeerCheck);
  }
  return progress;
}

size_t Channel::held() const {
  return outbox_.capacity() + (encrypts() && session().has_unread() ? kTlsRecordSize : 0);
}

Endpoint Channel::local_endpoint() const {
  return is_relayed_ ? Endpoint{{relay().local_ip}, relay().local_port} : network().local_endpoint(socket);
}

void Channel::keep_alive(Duration silence) {
  is_relayed_ ? relay().keepalive_ns.store(silence / 1ns) : network().keep_alive(socket, silence);
  has_keep_alive_ = true;
}

CloseCause Channel::failure(Party party) const {
  if (error_ == kRelayGone)
    return {CloseReason::local_error, Party::culvert, "the process with its TLS session has died"};
  if (error_ == kTlsFailure && tls_) return {CloseReason::tls_error, party, tls_->error()};
  if (error_ == ECONNRESET || error_ == EPIPE) return {CloseReason::reset, party};
  if (error_ == ENOMEM || error_ == ENOSPC) return {CloseReason::local_error, Party::culvert, error_text(error_)};
  const bool is_silent = error_ == ETIMEDOUT || error_ == EHOSTUNREACH || error_ == ENETUNREACH;
  return {is_silent ? CloseReason::dead_peer : CloseReason::reset, party, error_text(error_)};
}

}  // namespace culvert
