#pragma once

#include <variant>

#include "core/connection/route.h"
#include "core/stream/channel.h"

namespace culvert {

// Who a connection is from.
struct Client {
  Endpoint client;
  std::unique_ptr<Endpoint> dialled;  // only if a PROXY header named it
  Admission admission;
};

// All that comes before a connection has a route, under one deadline: PROXY header, access rules, TLS handshake and the
// first bytes. No byte reaches a server meanwhile.
class ClientHandshake {
 public:
  struct Waiting {};
  using Outcome = std::variant<Waiting, std::shared_ptr<const Route>, CloseCause>;

  ClientHandshake(std::shared_ptr<const Frontend> frontend, TimePoint now);
  ClientHandshake(std::shared_ptr<const Frontend> frontend, const HandshakeRecord& record, Bytes received);

  Outcome advance(Channel& channel, Client& caller);

  bool needs_tls() const { return frontend_->spec->tls != nullptr; }
  HandshakeRecord save() const { return {step_ == Step::header, deadline_}; }

  Buffer received;  // and not yet used

 private:
  enum class Step : uint8_t { header, access, handshake, route };

  std::optional<Outcome> read_header(Channel& channel, Client& caller);
  std::optional<Outcome> check_access(Channel& channel, Client& caller);
  std::optional<Outcome> shake_hands(Channel& channel);
  Outcome find_route(Channel& channel, const Client& caller);
  void read_more(Channel& channel);
  Outcome wait_for(std::string_view what, Channel& channel, CloseReason if_cut_short) const;

  std::shared_ptr<const Frontend> frontend_;
  TimePoint deadline_;
  HelloProgress hello_;
  Step step_;
  bool has_spoken_ = false;
};

// Why this client may not use the listener, if it may not. Otherwise it now counts against its limit.
std::optional<CloseCause> admit(const ListenerSpec& listener, Client& caller);

}  // namespace culvert
