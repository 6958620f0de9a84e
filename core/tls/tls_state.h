#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace culvert {

// What is known of a TLS connection, whichever process has its session.
class TlsState {
 public:
  enum class State : uint8_t { handshaking, open, peer_closed, failed };

  virtual ~TlsState() = default;

  virtual State state() const = 0;
  virtual std::string error() const = 0;  // why it failed, printable
  virtual std::string_view server_name() const = 0;
  virtual std::string_view alpn() const = 0;
  // Of the peer's verified certificate: its first alternative name, or else its common name. Empty if it has none.
  virtual std::string_view peer_name() const = 0;

  // In TLS 1.3 a client's handshake is done before the server has seen its certificate. These are for a client.
  virtual bool awaits_verdict() const = 0;  // the server asked for one and has said nothing since, so it may refuse us
  virtual bool was_refused() const = 0;     // it failed by an alert about our certificate, or our lack of one
};

}  // namespace culvert
