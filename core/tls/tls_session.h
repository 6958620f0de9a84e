#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/base/buffer.h"
#include "core/tls/tls_context.h"

namespace culvert {

// One TLS connection, with no socket: the caller brings the peer's bytes and sends what lands in `to_peer`. Used by
// one thread at a time.
class TlsSession {
 public:
  enum class State : uint8_t { handshaking, open, peer_closed, failed };

  static std::unique_ptr<TlsSession> accept(std::shared_ptr<const TlsContext> context);
  // `host` is the name or IP address to verify unless the context has one. `server` says whose session to resume.
  static std::unique_ptr<TlsSession> connect(std::shared_ptr<const TlsContext> context, const std::string& host,
                                             const std::string& server);

  // Both take all of `ciphertext`, and keep what they cannot use yet. A client starts with an empty handshake().
  void handshake(Bytes ciphertext, Buffer& to_peer);
  size_t decrypt(Bytes ciphertext, MutableBytes plaintext, Buffer& to_peer);
  bool has_unread() const;  // decrypt() may give more with no new ciphertext

  void encrypt(Bytes plaintext, Buffer& to_peer);  // also once the peer has closed
  void close(Buffer& to_peer);                     // close_notify; decrypt() goes on working

  State state() const;
  std::string error() const;  // why it failed, printable
  std::string_view server_name() const;
  std::string_view alpn() const;
};

}  // namespace culvert
