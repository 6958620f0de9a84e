#pragma once

#include <optional>
#include <string>

#include "core/stream/channel.h"
#include "core/upstream/link_policy.h"
#include "core/upstream/outlier.h"
#include "core/upstream/upstream.h"

namespace culvert {

// Brings a channel to a server up: connect, `connect_delay`, PROXY header, `starttls`, TLS. Then it may wait to see
// whether the server keeps the connection, since what is written to one that it is about to close can be lost.
class ServerHandshake {
 public:
  // `probation` is that wait, besides a round trip, or zero for none.
  ServerHandshake(Channel& channel, const UpstreamView& view, const Member& member, const Origin& origin,
                  Duration timeout, Duration probation = {});
  // Only connects.
  ServerHandshake(Channel& channel, const SocketAddress& address, const std::optional<IpAddress>& source,
                  Duration timeout);

  void set_header(std::string header) { header_ = std::move(header); }  // in place of the PROXY header
  // In place of the upstream's. Null is none.
  void set_tls(const std::shared_ptr<const TlsContext>& context, std::string_view starttls, const Member& member);
  // For a health check, whose time runs on however many clients wait for their handshakes.
  void skip_queue() { skips_queue_ = true; }

  // Whether it has ended, well or not. Until then it asks for the wake-ups that it needs.
  bool advance();
  const std::optional<CloseCause>& failure() const { return failure_; }
  std::optional<Strike> strike() const { return strike_; }  // if the server connected, and then refused us
  bool blames_server() const { return blames_server_; }     // otherwise it is only of no use to this client
  bool lacks_descriptor() const { return lacks_descriptor_; }

 private:
  enum class Step : uint8_t { connecting, delaying, asking, securing, repeating, confirming, over };

  bool awaits_turn();
  void await_connect();
  void await_delay();
  void ask(const StartTls& protocol, Step step);
  bool has_agreed(const StartTls& protocol);
  void begin_securing();
  void await_handshake();
  void begin_repeating();
  void begin_confirming();
  void await_confirmation();
  void fail(CloseReason reason, std::string detail);

  Channel& channel_;
  TimePoint began_;
  TimePoint deadline_;
  TimePoint first_write_{};
  TimePoint confirmed_at_{};
  TimePoint waits_since_ = kNever;  // for its turn
  Ticket ticket_;
  Duration delay_{};
  Duration probation_{};
  std::string header_;
  std::unique_ptr<TlsSession> tls_;
  const StartTls* own_request_ = nullptr;
  const StartTls* client_request_ = nullptr;
  std::optional<CloseCause> failure_;
  std::optional<Strike> strike_;
  Step step_ = Step::connecting;
  bool lacks_descriptor_ = false;
  bool blames_server_ = true;
  bool has_clients_port_ = false;
  bool skips_queue_ = false;
};

}  // namespace culvert
