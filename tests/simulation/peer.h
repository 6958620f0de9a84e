#pragma once

#include "tests/simulation/fake_kernel.h"
#include "tests/simulation/tls_layer.h"

namespace culvert::sim {

// A client, or a server's end of one connection. What it sends and receives is plain text, with or without TLS.
class Peer {
 public:
  enum class End : uint8_t {
    open,
    fin,        // under TLS, close_notify
    truncated,  // under TLS, a FIN with no close_notify
    reset,
  };

  Peer(FakeKernel& kernel, int socket) : kernel_(kernel), socket_(socket) {}

  void secure(TlsLayer::Role role, TlsVersion version);  // before the first pump()
  void send(Bytes bytes) { (tls_ ? unencrypted_ : unsent_) += bytes; }
  void finish() { finishes_ = true; }  // once all is sent
  void close(bool reset = false);
  bool pump();  // whether anything happened
  std::string take() { return std::exchange(received, {}); }

  bool has_tls() const { return tls_.has_value(); }
  bool is_handshaking() const { return tls_ && !tls_->is_established(); }
  bool is_closed() const { return socket_ < 0; }
  bool has_finished() const { return has_finished_; }
  bool saw_fin() const { return end == End::fin || end == End::truncated; }
  size_t unsent() const { return unencrypted_.size() + unsent_.size(); }

  std::string received;
  End end = End::open;
  bool reads = true;
  bool omits_close_notify = false;

 private:
  bool read();
  bool write();

  FakeKernel& kernel_;
  int socket_;
  std::optional<TlsLayer> tls_;
  std::string unencrypted_;
  std::string unsent_;
  bool finishes_ = false;
  bool has_finished_ = false;
};

}  // namespace culvert::sim
