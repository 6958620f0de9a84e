#include "tests/simulation/peer.h"

#include <array>

namespace culvert::sim {

void Peer::secure(TlsLayer::Role role, TlsVersion version) {
  if (version != TlsVersion::none) tls_.emplace(role, version);
}

void Peer::close(bool reset) {
  if (is_closed()) return;
  const bool is_abrupt = reset || kernel_.unread(socket_) > 0 || (!saw_fin() && kernel_.send_state(socket_).unsent > 0);
  exit_ = is_abrupt && end != End::reset ? Exit::broke : Exit::in_order;
  kernel_.close(socket_, reset);
}

void Peer::vanish() {
  exit_ = Exit::vanished;
  kernel_.vanish(socket_);
}

bool Peer::pump() {
  if (is_closed() || end == End::reset) return false;
  const bool has_read = (reads || (reads_once_orphaned && is_orphaned())) && read();
  return write() || has_read;
}

bool Peer::read() {
  static std::array<char, 64 * kKiB> scratch;
  bool happened = false;
  while (end == End::open) {
    const ssize_t result = kernel_.read(socket_, scratch);
    if (result == -EAGAIN) break;
    happened = true;
    if (result <= 0) {
      end = result < 0 ? End::reset : tls_ ? End::truncated : End::fin;
    } else {
      receive({scratch.data(), static_cast<size_t>(result)});
    }
  }
  if (saw_fin() && kernel_.take_error(socket_) != 0) unsent_.clear();
  return happened;
}

void Peer::receive(Bytes bytes) {
  for (; awaits_header_ && !bytes.empty(); bytes.remove_prefix(1)) awaits_header_ = bytes[0] != '\n';
  if (!tls_) {
    received += bytes;
    return;
  }
  received += tls_->decrypt(bytes);
  if (tls_->has_close_notify()) end = End::fin;
}

bool Peer::write() {
  if (tls_ && tls_->is_established()) {
    tls_->encrypt(std::exchange(unencrypted_, {}));
    if (finishes_ && !omits_close_notify) tls_->send_close_notify();
  }
  if (tls_) unsent_ += tls_->take_ciphertext();
  bool happened = false;
  if (const ssize_t result = unsent_.empty() ? -EAGAIN : kernel_.write(socket_, unsent_); result != -EAGAIN) {
    happened = true;
    unsent_.erase(0, std::max<ssize_t>(result, 0));
    if (result < 0) end = End::reset;
  }
  if (finishes_ && unsent() == 0 && !is_handshaking() && !std::exchange(has_finished_, true)) {
    kernel_.end_writing(socket_);
    happened = true;
  }
  return happened;
}

}  // namespace culvert::sim
