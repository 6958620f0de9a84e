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

  enum class Exit : uint8_t {
    none,
    in_order,  // or after a reset from the other end
    broke,     // the other end may get a reset with no FIN before it
    vanished,
  };

  Peer(FakeKernel& kernel, int socket) : kernel_(kernel), socket_(socket) {}

  void secure(TlsLayer::Role role, TlsVersion version);  // before the first pump()
  void expect_proxy_header() { awaits_header_ = true; }  // of version 1, which is skipped
  void send(Bytes bytes) { (tls_ ? unencrypted_ : unsent_) += bytes; }
  void finish() { finishes_ = true; }  // once all is sent
  void close(bool reset = false);
  void vanish();
  bool pump();  // whether anything happened
  std::string take() { return std::exchange(received, {}); }

  bool has_tls() const { return tls_.has_value(); }
  bool is_handshaking() const { return tls_ && !tls_->is_established(); }
  bool is_closed() const { return exit_ != Exit::none; }
  Exit exit() const { return exit_; }
  bool has_got_fin() const { return kernel_.has_fin(socket_); }
  bool is_orphaned() const { return kernel_.is_orphaned(socket_); }
  bool was_cut_off() const { return kernel_.was_cut_off(socket_); }
  bool has_finished() const { return has_finished_; }
  bool saw_fin() const { return end == End::fin || end == End::truncated; }
  bool has_transmitted_all() const { return unsent() == 0 && kernel_.send_state(socket_).unsent == 0; }
  size_t unsent() const { return unencrypted_.size() + unsent_.size(); }

  std::string received;
  End end = End::open;
  bool reads = true;
  bool reads_once_orphaned = false;  // whatever `reads` says
  bool omits_close_notify = false;

 private:
  bool read();
  void receive(Bytes bytes);
  bool write();

  FakeKernel& kernel_;
  int socket_;
  Exit exit_ = Exit::none;
  std::optional<TlsLayer> tls_;
  std::string unencrypted_;
  std::string unsent_;
  bool awaits_header_ = false;
  bool finishes_ = false;
  bool has_finished_ = false;
};

}  // namespace culvert::sim
