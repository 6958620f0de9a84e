#include "core/stream/channel.h"

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr int kTlsFailure = EPROTO;
constexpr size_t kTlsRecordSize = 16 * kKiB;
constexpr Duration kKeepAliveProbing = 30s;
constexpr Duration kPeerCheck = 3s;

}  // namespace

void Channel::adopt(ChannelRecord record) {
  socket = record.socket.release();
  outbox_.append(record.unsent);
  input_ = record.input;
  output_ = record.output;
  error_ = record.error;
  has_sent_fin_ = output_ == OutputState::ended && !failed();
  tls_ = std::move(record.tls);
  writable = true;
  if (const int result = network().watch(socket, *this, false); result < 0) fail(-result);
}

ChannelRecord Channel::release() {
  ChannelRecord record{.input = input_, .output = output_, .error = error_, .tls = std::move(tls_)};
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
  assert(!is_open() && other.is_open() && owner == other.owner && !other.pipe_);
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
  if (is_open()) network().close(std::exchange(socket, -1), reset);
  drop_backlog();
  tls_.reset();
  static_cast<Readiness&>(*this) = {.owner = owner};
  input_ = InputState::open;
  output_ = OutputState::open;
  ends_soon_ = has_keep_alive_ = has_sent_fin_ = false;
  error_ = 0;
  written_ = 0;
}

void Channel::connect(const SocketAddress& address) {
  const int result = network().connect(address, *this);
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
  tls_ = std::move(session);
  tls_->handshake(early, outbox_);
}

bool Channel::shake_hands() {
  if (tls_->state() == TlsSession::State::handshaking && input_ == InputState::open && readable) {
    const MutableBytes ciphertext = actor().context.cipher_scratch().first(4 * kTlsRecordSize);
    if (const size_t size = receive(ciphertext)) tls_->handshake({ciphertext.data(), size}, outbox_);
    if (can_read()) actor().wake();
  }
  write_backlog();
  if (tls_->state() != TlsSession::State::failed) return tls_->state() != TlsSession::State::handshaking;
  error_ = kTlsFailure;
  input_ = InputState::failed;
  return false;
}

void Channel::peek() {
  if (input_ != InputState::open || !readable || tls_->has_unread()) return;
  const MutableBytes ciphertext = actor().context.cipher_scratch().first(kTlsRecordSize);
  const ssize_t size = network().read(socket, ciphertext);
  if (size == -EAGAIN) readable = false;
  if (size < 0 && size != -EAGAIN) fail(static_cast<int>(-size));
  if (size <= 0) return;
  tls_->peek({ciphertext.data(), static_cast<size_t>(size)}, outbox_);
  follow_session();
  actor().wake();
}

size_t Channel::read(MutableBytes into) {
  size_t size = tls_ ? decrypt(into) : receive(into);
  // Learning of the end now lets it leave with these bytes.
  if (irregular && readable && !tls_ && size < into.size()) size += receive(into.subspan(size));
  if (size > 0) actor().active = actor().now();
  return size;
}

size_t Channel::receive(MutableBytes into) {
  const ssize_t result = network().read(socket, into);
  if (result > 0) {
    // A short read has emptied the socket, which saves the call that would say so.
    if (static_cast<size_t>(result) < into.size() && !irregular) readable = false;
    return result;
  }
  readable = false;
  if (result == -EAGAIN && !failed()) return 0;
  if (result < 0) fail(static_cast<int>(-result));
  // Once a reset has been reported, the kernel shows it as an end of stream.
  if (failed() && !failed_after_end()) {
    input_ = InputState::failed;
  } else {
    input_ = tls_ ? InputState::truncated : InputState::ended;
  }
  return 0;
}

size_t Channel::decrypt(MutableBytes into) {
  const MutableBytes ciphertext = actor().context.cipher_scratch();
  size_t received = 0;
  if (!tls_->has_unread()) {
    received = receive(ciphertext.first(std::min(into.size(), ciphertext.size())));
    if (received == 0) return 0;
  }
  const size_t size = tls_->decrypt({ciphertext.data(), received}, into, outbox_);
  follow_session();
  return size;
}

void Channel::follow_session() {
  if (failed() || output_ == OutputState::ended) outbox_.clear();
  write_backlog();
  if (tls_->state() == TlsSession::State::peer_closed) input_ = InputState::ended;
  if (tls_->state() == TlsSession::State::failed) {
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
  if (tls_) {
    tls_->encrypt(bytes, outbox_);
    return write_backlog();
  }
  if (backlog() == 0) bytes.remove_prefix(transmit(bytes));
  if (!failed()) outbox_.append(bytes);
}

size_t Channel::offer(Bytes bytes) {
  if (failed() || backlog() > 0 || !writable) return 0;
  if (!tls_) return transmit(bytes);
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
  if (result == -EAGAIN && !source.irregular) {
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
  if (!tls_ || !close_notify || failed()) return;
  const bool is_alone = backlog() == 0;
  tls_->close(outbox_);
  if (!is_alone || input_ == InputState::open) return;
  // A peer that has closed need not wait for our close_notify, so failing to send it is no fault.
  const ssize_t result = network().write(socket, outbox_.view(), true);
  written_ += std::max<ssize_t>(result, 0);
  if (result == -EAGAIN) return;
  outbox_.consume(result < 0 ? outbox_.size() : result);
  // But the write has taken the socket's error, and nothing else would say that earlier bytes will never arrive.
  if (result < 0 && network().unacknowledged(socket) > 0) fail(static_cast<int>(-result));
}

void Channel::catch_up() {
  if (std::exchange(faulted, false)) {
    if (const int error = network().take_error(socket)) fail(error);
  }
  write_backlog();
  if (output_ == OutputState::ending && backlog() == 0) {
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
  return failed() || !is_open() ? 0 : backlog() + network().unacknowledged(socket);
}

void Channel::limit_unsent(size_t bytes) {
  network().limit_unsent(socket, bytes);
  writable = true;
}

SendProgress Channel::check_progress(Duration keepalive) {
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

size_t Channel::held() const { return outbox_.capacity() + (tls_ && tls_->has_unread() ? kTlsRecordSize : 0); }

CloseCause Channel::failure(Party party) const {
  if (error_ == kTlsFailure && tls_) return {CloseReason::tls_error, party, tls_->error()};
  if (error_ == ECONNRESET || error_ == EPIPE) return {CloseReason::reset, party};
  if (error_ == ENOMEM || error_ == ENOSPC) return {CloseReason::local_error, Party::culvert, error_text(error_)};
  const bool is_silent = error_ == ETIMEDOUT || error_ == EHOSTUNREACH || error_ == ENETUNREACH;
  return {is_silent ? CloseReason::dead_peer : CloseReason::reset, party, error_text(error_)};
}

}  // namespace culvert
