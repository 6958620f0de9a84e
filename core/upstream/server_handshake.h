#pragma once

#include <optional>
#include <string>

#include "core/framing/proxy_header.h"
#include "core/stream/channel.h"
#include "core/upstream/upstream.h"

namespace culvert {

// Brings a channel to a server up: connect, `connect_delay`, PROXY header, TLS.
class ServerHandshake {
 public:
  // `proxied` is what a PROXY header would say.
  ServerHandshake(Channel& channel, const UpstreamView& view, const Member& member,
                  const std::optional<ProxiedAddresses>& proxied, Duration timeout);
  // Only connects.
  ServerHandshake(Channel& channel, const SocketAddress& address, Duration timeout);

  // Whether it has ended, well or not. Until then it asks for the wake-ups that it needs.
  bool advance();
  const std::optional<CloseCause>& failure() const { return failure_; }
  bool lacks_descriptor() const { return lacks_descriptor_; }

 private:
  enum class Step : uint8_t { connecting, delaying, securing, over };

  void await_connect();
  void await_delay();
  void await_handshake();
  void fail(CloseReason reason, std::string detail);

  Channel& channel_;
  TimePoint deadline_;
  TimePoint first_write_{};
  Duration delay_{};
  std::string header_;
  std::unique_ptr<TlsSession> tls_;
  std::optional<CloseCause> failure_;
  Step step_ = Step::connecting;
  bool lacks_descriptor_ = false;
};

}  // namespace culvert
