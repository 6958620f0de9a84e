#pragma once

#include <variant>

#include "core/connection/client.h"
#include "core/connection/route.h"
#include "core/framing/proxy_header.h"
#include "core/protocol/starttls.h"
#include "core/upstream/broadcast.h"

namespace culvert {

// All that comes before a connection has a route, under one deadline: PROXY header, access rules, `starttls`, TLS
// handshake and the first bytes. No byte reaches a server meanwhile, but for a broadcast, which never gets a route.
class ClientHandshake {
 public:
  struct Waiting {};
  using Outcome = std::variant<Waiting, std::shared_ptr<const Route>, CloseCause>;

  ClientHandshake(std::shared_ptr<const Frontend> frontend, TimePoint now);
  ClientHandshake(std::shared_ptr<const Frontend> frontend, const HandshakeRecord& record, Bytes received);

  Outcome advance(Client& client);

  // Lets the routes of a new configuration choose, unless that would greet the client in another way. Says whether it
  // did.
  bool follow(const std::shared_ptr<const Frontend>& frontend);

  bool needs_tls() const { return frontend_->tls != nullptr; }
  bool has_access() const { return step_ > Step::access; }
  bool is_broadcasting() const { return step_ == Step::broadcast; }
  HandshakeRecord save() const { return {step_ == Step::header, deadline_}; }

  Buffer received;  // and not yet used

 private:
  enum class Step : uint8_t { header, access, opening, broadcast, handshake, route };

  std::optional<Outcome> read_header(Client& client);
  std::optional<Outcome> check_access(Client& client);
  std::optional<Outcome> read_opening(Client& client);
  std::optional<Outcome> answer_request(Client& client, const StartTls& protocol, StartTls::Opening request);
  void begin_broadcast(const Client& client, Bytes message);
  Outcome await_broadcast(Actor& actor);
  void begin_tls(const Channel& channel);
  bool awaits_turn(Channel& channel);
  std::optional<Outcome> shake_hands(Channel& channel);
  Outcome find_route(Client& client);
  RouteChoice choose_route(const Client& client, RouteQuery query);
  void read_more(Channel& channel);
  Outcome wait_for(std::string_view what, Channel& channel, CloseReason if_cut_short) const;

  std::shared_ptr<const Frontend> frontend_;
  std::unique_ptr<Broadcast> broadcast_;
  TimePoint deadline_;
  Ticket ticket_;
  HelloProgress hello_;
  size_t first_route_ = 0;   // that may still hold
  ScanState first_message_;  // as that route reads it
  Step step_;
  bool has_spoken_ = false;
};

// Why this client may not use the listener, if it may not. Otherwise it now counts against its limit.
std::optional<CloseCause> admit(const ListenerSpec& listener, Client& client);

}  // namespace culvert
