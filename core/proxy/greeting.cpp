#include "core/proxy/greeting.h"

namespace culvert {
namespace {

constexpr size_t kGreetingRead = 16 * kKiB;

}  // namespace

std::optional<Ending> admit(const ListenerSpec& listener, Caller& caller) {
  const Endpoint& client = caller.client;
  if (client.known() && listener.deny.contains(client.ip))
    return Ending{CloseReason::denied, Party::culvert, "in deny"};
  if (listener.allow && !(client.known() && listener.allow->contains(client.ip))) {
    return Ending{CloseReason::denied, Party::culvert, "not in allow"};
  }
  const std::optional<size_t> limit = listener.max_connections_per_client;
  if (limit && client.known() && !caller.ticket.admit(client.ip, *limit)) return Ending{CloseReason::client_limit};
  return std::nullopt;
}

Greeting::Greeting(std::shared_ptr<const Entrance> entrance, TimePoint now)
    : entrance_(std::move(entrance)),
      deadline_(after(now, entrance_->spec->connection.handshake_timeout)),
      step_(entrance_->spec->trusted_proxies ? Step::header : Step::access) {}

Greeting::Greeting(std::shared_ptr<const Entrance> entrance, const GreetingRecord& record, Bytes earlier)
    : received(earlier),
      entrance_(std::move(entrance)),
      deadline_(record.deadline),
      step_(record.awaits_header && entrance_->spec->trusted_proxies ? Step::header : Step::access) {}

Greeting::Outcome Greeting::advance(Channel& channel, Caller& caller) {
  std::optional<Outcome> outcome;
  if (step_ == Step::header) outcome = read_header(channel, caller);
  if (!outcome && step_ == Step::access) outcome = check_access(channel, caller);
  if (!outcome && step_ == Step::handshake) outcome = shake_hands(channel);
  return outcome ? std::move(*outcome) : find_route(channel, caller);
}

std::optional<Greeting::Outcome> Greeting::read_header(Channel& channel, Caller& caller) {
  // Who may connect to a Unix socket is for its file mode to say.
  if (caller.client.known() && !entrance_->spec->trusted_proxies->contains(caller.client.ip)) {
    return Ending{CloseReason::denied, Party::culvert, "not in proxy_protocol.trusted"};
  }
  read_more(channel);
  const ProxyHeader header = parse_proxy_header(received.view());
  if (header.status == ProxyHeader::Status::incomplete) {
    return wait_for("the PROXY header", channel, CloseReason::bad_proxy_header);
  }
  if (header.status == ProxyHeader::Status::invalid) {
    return Ending{CloseReason::bad_proxy_header, Party::culvert, std::string(header.error)};
  }
  if (header.addresses) {
    caller.client = header.addresses->source;
    caller.dialled = std::make_unique<Endpoint>(header.addresses->destination);
  }
  received.consume(header.size);
  has_spoken_ = !received.empty();
  step_ = Step::access;
  return std::nullopt;
}

std::optional<Greeting::Outcome> Greeting::check_access(Channel& channel, Caller& caller) {
  if (std::optional<Ending> refusal = admit(*entrance_->spec, caller)) return std::move(*refusal);
  step_ = needs_tls() ? Step::handshake : Step::route;
  if (needs_tls()) {
    channel.secure(TlsSession::accept(entrance_->spec->tls, entrance_->spec->name), received.view());
    received.clear();
  }
  return std::nullopt;
}

std::optional<Greeting::Outcome> Greeting::shake_hands(Channel& channel) {
  const bool was_readable = channel.can_read();
  const bool is_done = channel.shake_hands();
  has_spoken_ |= was_readable && channel.input() == InputState::open;
  if (!is_done) return wait_for("the TLS handshake", channel, CloseReason::tls_error);
  step_ = Step::route;
  return std::nullopt;
}

Greeting::Outcome Greeting::find_route(Channel& channel, const Caller& caller) {
  ClientHello terminated{.status = ClientHello::Status::complete};
  if (const TlsSession* tls = channel.tls(); tls && !entrance_->routes.empty()) {
    terminated.server_name = tls->server_name();
    if (!tls->alpn().empty()) terminated.alpn.emplace_back(tls->alpn());
  }
  const bool is_late = channel.actor().now() >= deadline_;
  if (!entrance_->routes.empty()) read_more(channel);
  if (channel.input() == InputState::failed) return channel.failure(Party::client);
  const RouteChoice choice = entrance_->table.choose({.client = caller.client,
                                                      .first_bytes = received.view(),
                                                      .terminated = channel.tls() ? &terminated : nullptr,
                                                      .no_more_bytes = is_late || channel.input() != InputState::open,
                                                      .progress = &hello_});
  switch (choice.kind) {
    case RouteChoice::Kind::route:
      return entrance_->routes[choice.index];
    case RouteChoice::Kind::need_bytes:
      return wait_for("the first bytes", channel, CloseReason::no_route);
    case RouteChoice::Kind::bad_hello:
      return Ending{is_late ? CloseReason::handshake_timeout : CloseReason::bad_client_hello, Party::culvert,
                    std::string(choice.error)};
    case RouteChoice::Kind::none:
      break;
  }
  if (entrance_->fallback) return entrance_->fallback;
  return Ending{is_late ? CloseReason::handshake_timeout : CloseReason::no_route};
}

void Greeting::read_more(Channel& channel) {
  if (!channel.can_read()) return;
  const MutableBytes scratch = channel.actor().context.scratch().first(kGreetingRead);
  received.append({scratch.data(), channel.read(scratch)});
  has_spoken_ |= !received.empty();
  if (channel.can_read()) channel.actor().wake();
}

Greeting::Outcome Greeting::wait_for(std::string_view what, Channel& channel, CloseReason if_cut_short) const {
  if (channel.input() == InputState::failed) return channel.failure(Party::client);
  if (channel.input() != InputState::open) {
    // A client that says nothing at all is checking that the port is open.
    if (!has_spoken_) return Ending{CloseReason::closed, Party::client};
    return Ending{if_cut_short, Party::client, fmt::format("the stream ended during {}", what)};
  }
  if (channel.actor().now() >= deadline_) {
    return Ending{CloseReason::handshake_timeout, Party::culvert, fmt::format("waiting for {}", what)};
  }
  channel.actor().wake_at(deadline_);
  return Waiting{};
}

}  // namespace culvert
