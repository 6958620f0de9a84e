#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/base/buffer.h"
#include "core/tls/tls_context.h"
#include "core/tls/tls_state.h"
#include "core/tls/tls_wire.h"

namespace culvert {

// One TLS connection, with no socket: the caller brings the peer's bytes and sends what lands in `to_peer`. Used by
// one thread at a time.
class TlsSession final : public TlsState {
 public:
  // A client resumes only the sessions that it began on the same `listener`.
  static std::unique_ptr<TlsSession> accept(std::shared_ptr<const TlsContext> context, std::string_view listener = {});
  // `host` is the name or IP address to verify unless the context has one. `server` says whose session to resume.
  static std::unique_ptr<TlsSession> connect(std::shared_ptr<const TlsContext> context, const std::string& host,
                                             const std::string& server);

  TlsSession(const TlsSession&) = delete;
  ~TlsSession() override;

  // Both take all of `ciphertext`, and keep what they cannot use yet. A client starts with an empty handshake().
  void handshake(Bytes ciphertext, Buffer& to_peer);
  size_t decrypt(Bytes ciphertext, MutableBytes plaintext, Buffer& to_peer);
  // Takes `ciphertext` and acts on tickets and alerts, as far as the first application data, which is left unread.
  void peek(Bytes ciphertext, Buffer& to_peer);
  bool has_unread() const;  // decrypt() may give more with no new ciphertext

  void encrypt(Bytes plaintext, Buffer& to_peer);  // also once the peer has closed
  void close(Buffer& to_peer);                     // close_notify; decrypt() goes on working

  State state() const override { return state_; }
  std::string error() const override { return peer_.refusal; }
  std::string_view server_name() const override { return peer_.server_name; }
  std::string_view alpn() const override;
  std::string_view peer_name() const override;
  bool awaits_verdict() const override;
  bool was_refused() const override { return was_refused_; }
  bool was_resumed() const;

 private:
  TlsSession(std::shared_ptr<const TlsContext> context, TlsPeer peer);

  template <class Read>
  void receive(Bytes ciphertext, Buffer& to_peer, Read read);
  bool succeeded(int result);
  bool is_refusal(int alert) const;
  void write(Bytes plaintext);
  void write_waiting();
  void fail(std::string cause);

  std::shared_ptr<const TlsContext> context_;
  TlsPeer peer_;
  TlsWire wire_;
  Buffer waiting_;  // plaintext that OpenSSL cannot take while it has half of a handshake message
  ssl_st* ssl_;
  mutable std::unique_ptr<std::string> peer_name_;  // once it has been asked for
  State state_ = State::handshaking;
  bool has_heard_ = false;
  bool has_written_ = false;
  bool close_is_waiting_ = false;
  bool was_refused_ = false;
};

}  // namespace culvert
