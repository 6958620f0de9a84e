#include "tests/simulation/peer.h"

#include <array>

namespace culvert::sim {

void Peer::secure(TlsLayer::Role role, TlsVersion version) {
  if (version != TlsVersion::none) tls_.emplace(role, version);
}

void Peer::close(bool reset) {
  if (!is_closed()) kernel_.close(std::exchange(socket_, -1), reset);
}

bool Peer::pump() {
  if (is_closed() || end == End::reset) return false;
  const bool has_read = reads && read();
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
    } else if (tls_) {
      received += tls_->decrypt({scratch.data(), static_cast<size_t>(result)});
      if (tls_->has_close_notify()) end = End::fin;
    } else {
      received.append(scratch.data(), result);
    }
  }
  if (saw_fin() && kernel_.take_error(socket_) != 0) unsent_.clear();
  return happened;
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
