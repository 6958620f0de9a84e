#pragma once

#include <variant>

#include "core/proxy/channel.h"
#include "core/proxy/route.h"

namespace culvert {

// Who a connection is from.
struct Caller {
  Endpoint client;
  std::unique_ptr<Endpoint> dialled;  // only if a PROXY header named it
  Ticket ticket;
};

// All that comes before a connection has a route, under one deadline: PROXY header, access rules, TLS handshake and the
// first bytes. No byte reaches a server meanwhile.
class Greeting {
 public:
  struct Waiting {};
  using Outcome = std::variant<Waiting, std::shared_ptr<const Route>, Ending>;

  Greeting(std::shared_ptr<const Entrance> entrance, TimePoint now);
  Greeting(std::shared_ptr<const Entrance> entrance, const GreetingRecord& record, Bytes received);

  Outcome advance(Channel& channel, Caller& caller);

  bool needs_tls() const { return entrance_->spec->tls != nullptr; }
  GreetingRecord save() const { return {step_ == Step::header, deadline_}; }

  Buffer received;  // and not yet used

 private:
  enum class Step : uint8_t { header, access, handshake, route };

  std::optional<Outcome> read_header(Channel& channel, Caller& caller);
  std::optional<Outcome> check_access(Channel& channel, Caller& caller);
  std::optional<Outcome> shake_hands(Channel& channel);
  Outcome find_route(Channel& channel, const Caller& caller);
  void read_more(Channel& channel);
  Outcome wait_for(std::string_view what, Channel& channel, CloseReason if_cut_short) const;

  std::shared_ptr<const Entrance> entrance_;
  TimePoint deadline_;
  HelloProgress hello_;
  Step step_;
  bool has_spoken_ = false;
};

// Why this client may not use the listener, if it may not. Otherwise it now counts against its limit.
std::optional<Ending> admit(const ListenerSpec& listener, Caller& caller);

}  // namespace culvert
