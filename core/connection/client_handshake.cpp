#include "core/connection/client_handshake.h"

#include <algorithm>

#include "core/script/error.h"

namespace culvert {
namespace {

constexpr size_t kHandshakeRead = 16 * kKiB;

// Whether culvert itself asks the route's servers for TLS, so that a client's own cannot pass through.
bool asks_servers_for_tls(const std::shared_ptr<const Route>& route) {
  return std::ranges::any_of(route->upstream_specs,
                             [](const auto& upstream) { return upstream->tls && !upstream->tls->starttls.empty(); });
}

bool offers_tls(const Frontend& frontend) {
  return frontend.tls || !std::ranges::all_of(frontend.routes, asks_servers_for_tls) ||
         (frontend.fallback && !asks_servers_for_tls(frontend.fallback));
}

ClientHandshake::Outcome enter(const std::shared_ptr<const Route>& route, const Client& client) {
  if (!client.asked_for_tls || client.channel.tls() || !asks_servers_for_tls(route)) return route;
  return CloseCause{CloseReason::no_route, Party::culvert, "its TLS cannot pass through to an upstream with starttls"};
}

}  // namespace

std::optional<CloseCause> admit(const ListenerSpec& listener, Client& client) {
  const Endpoint& address = client.address;
  if (address.known() && listener.deny.contains(address.ip))
    return CloseCause{CloseReason::denied, Party::culvert, "in deny"};
  if (listener.allow && !(address.known() && listener.allow->contains(address.ip))) {
    return CloseCause{CloseReason::denied, Party::culvert, "not in allow"};
  }
  const std::optional<size_t> limit = listener.max_connections_per_client;
  if (limit && address.known() && !client.admission.admit(address.ip, *limit))
    return CloseCause{CloseReason::client_limit};
  return std::nullopt;
}

ClientHandshake::ClientHandshake(std::shared_ptr<const Frontend> frontend, TimePoint now)
    : frontend_(std::move(frontend)),
      deadline_(after(now, frontend_->spec->connection.handshake_timeout)),
      step_(frontend_->spec->trusted_proxies ? Step::header : Step::access) {}

ClientHandshake::ClientHandshake(std::shared_ptr<const Frontend> frontend, const HandshakeRecord& record, Bytes earlier)
    : received(earlier),
      frontend_(std::move(frontend)),
      deadline_(record.deadline),
      step_(record.awaits_header && frontend_->spec->trusted_proxies ? Step::header : Step::access) {}

bool ClientHandshake::follow(const std::shared_ptr<const Frontend>& frontend) {
  const auto greeting = [](const ListenerSpec& listener) {
    return std::tuple(listener.trusted_proxies.has_value(), listener.tls.has_value(), listener.connection.starttls);
  };
  if (is_broadcasting() || greeting(*frontend->spec) != greeting(*frontend_->spec)) return false;
  frontend_ = frontend;
  hello_ = {};
  first_route_ = 0;
  first_message_ = {};
  return true;
}

ClientHandshake::Outcome ClientHandshake::advance(Client& client) {
  std::optional<Outcome> outcome;
  if (step_ == Step::header) outcome = read_header(client);
  if (!outcome && step_ == Step::access) outcome = check_access(client);
  if (!outcome && step_ == Step::opening) outcome = read_opening(client);
  if (!outcome && step_ == Step::broadcast) outcome = await_broadcast(client.channel.actor());
  if (!outcome && step_ == Step::handshake) outcome = shake_hands(client.channel);
  return outcome ? std::move(*outcome) : find_route(client);
}

std::optional<ClientHandshake::Outcome> ClientHandshake::read_header(Client& client) {
  Channel& channel = client.channel;
  // Who may connect to a Unix socket is for its file mode to say.
  if (client.address.known() && !frontend_->spec->trusted_proxies->contains(client.address.ip)) {
    return CloseCause{CloseReason::denied, Party::culvert, "not in proxy_protocol.trusted"};
  }
  read_more(channel);
  const ProxyHeader header = parse_proxy_header(received.view());
  if (header.status == ProxyHeader::Status::incomplete) {
    return wait_for("the PROXY header", channel, CloseReason::bad_proxy_header);
  }
  if (header.status == ProxyHeader::Status::invalid) {
    return CloseCause{CloseReason::bad_proxy_header, Party::culvert, std::string(header.error)};
  }
  if (header.addresses) {
    client.address = header.addresses->source;
    client.introduce().dialled = header.addresses->destination;
  }
  received.consume(header.size);
  has_spoken_ = !received.empty();
  step_ = Step::access;
  return std::nullopt;
}

std::optional<ClientHandshake::Outcome> ClientHandshake::check_access(Client& client) {
  if (std::optional<CloseCause> refusal = admit(*frontend_->spec, client)) return std::move(*refusal);
  if (frontend_->spec->connection.starttls.empty() || client.asked_for_tls || client.channel.tls()) {
    begin_tls(client.channel);
  } else {
    step_ = Step::opening;
  }
  return std::nullopt;
}

std::optional<ClientHandshake::Outcome> ClientHandshake::read_opening(Client& client) {
  using Kind = StartTls::Opening::Kind;
  Channel& channel = client.channel;
  const StartTls& protocol = *find_starttls(frontend_->spec->connection.starttls);
  read_more(channel);
  const StartTls::Opening opening = protocol.read(received.view());
  switch (opening.kind) {
    case Kind::incomplete:
      return wait_for("the first packet", channel, CloseReason::tls_error);
    case Kind::request:
    case Kind::other_request:
      return answer_request(client, protocol, opening);
    case Kind::broadcast:
      begin_broadcast(client, received.view().substr(0, opening.size));
      break;
    case Kind::plain:
      if (needs_tls()) {
        channel.send(protocol.tls_required);
        return CloseCause{CloseReason::tls_error, Party::culvert, "the client did not ask for TLS"};
      }
      [[fallthrough]];
    case Kind::direct:
      begin_tls(channel);
      break;
  }
  return std::nullopt;
}

std::optional<ClientHandshake::Outcome> ClientHandshake::answer_request(Client& client, const StartTls& protocol,
                                                                        StartTls::Opening request) {
  Channel& channel = client.channel;
  // Anyone on the path could have put them there, to be taken for a part of the encrypted stream.
  if (received.size() > request.size) {
    return CloseCause{CloseReason::tls_error, Party::culvert, "the client sent more behind its request for encryption"};
  }
  received.clear();
  has_spoken_ = false;  // a probe may leave once it has the answer
  client.asked_for_tls = request.kind == StartTls::Opening::Kind::request && offers_tls(*frontend_);
  channel.send({client.asked_for_tls ? &protocol.yes : &protocol.no, 1});
  if (!client.asked_for_tls) return wait_for("the first packet", channel, CloseReason::tls_error);
  begin_tls(channel);
  return std::nullopt;
}

void ClientHandshake::begin_broadcast(const Client& client, Bytes message) {
  Actor& actor = client.channel.actor();
  broadcast_ = std::make_unique<Broadcast>(actor, frontend_->listener->budget(), message,
                                           Origin{.proxied = client.proxied(), .port = client.reached_port()});
  const auto add_servers_of = [&](const Route& route) {
    for (const OutletConfig& outlet : route.outlets) {
      if (outlet.upstream && outlet.traits.answers) broadcast_->add(outlet.upstream->view(actor.context.worker));
    }
  };
  for (const auto& route : frontend_->routes) add_servers_of(*route);
  if (frontend_->fallback) add_servers_of(*frontend_->fallback);
  step_ = Step::broadcast;
}

// The client takes our close to mean that its message has had its effect.
ClientHandshake::Outcome ClientHandshake::await_broadcast(Actor& actor) {
  if (broadcast_->advance() || actor.now() >= deadline_) {
    return CloseCause{
        CloseReason::closed, Party::culvert,
        fmt::format("its request went to {} of {} servers", broadcast_->reached(), broadcast_->servers())};
  }
  actor.wake_at(deadline_);
  return Waiting{};
}

void ClientHandshake::begin_tls(const Channel& channel) {
  step_ = needs_tls() || channel.tls() ? Step::handshake : Step::route;
}

// Handshakes that have begun do not queue behind those that have not.
bool ClientHandshake::awaits_turn(Channel& channel) {
  const bool has_hello = !channel.tls() && !received.empty();
  if (!channel.can_read() && !has_hello) return false;
  const Workload workload = has_spoken_ && !has_hello ? Workload::client_handshake : Workload::client_hello;
  return !channel.actor().context.scheduler.admits(channel.actor(), workload, ticket_);
}

std::optional<ClientHandshake::Outcome> ClientHandshake::shake_hands(Channel& channel) {
  // A client that is still silent needs no session, which would stay behind in an upgrade.
  if (!channel.tls() && received.empty() && !channel.can_read())
    return wait_for("the TLS handshake", channel, CloseReason::tls_error);
  if (awaits_turn(channel)) return wait_for("a turn for the TLS handshake", channel, CloseReason::tls_error);
  if (!channel.tls()) {  // it may have begun before an upgrade
    channel.secure(TlsSession::accept(frontend_->tls, frontend_->spec->name), received.view());
    received.clear();
  }
  const bool was_readable = channel.can_read();
  const bool is_done = channel.shake_hands();
  has_spoken_ |= was_readable && channel.input() == InputState::open;
  if (!is_done) return wait_for("the TLS handshake", channel, CloseReason::tls_error);
  step_ = Step::route;
  return std::nullopt;
}

ClientHandshake::Outcome ClientHandshake::find_route(Client& client) try {
  Channel& channel = client.channel;
  ClientHello terminated{.status = ClientHello::Status::complete};
  if (const TlsState* tls = channel.tls(); tls && !frontend_->routes.empty()) {
    terminated.server_name = tls->server_name();
    if (!tls->alpn().empty()) terminated.alpn.emplace_back(tls->alpn());
  }
  const bool is_late = channel.actor().now() >= deadline_;
  if (!frontend_->routes.empty()) read_more(channel);
  if (channel.input() == InputState::failed && received.empty()) return channel.failure(Party::client);
  const RouteChoice choice = choose_route(client, {.client = client.address,
                                                   .first_bytes = received.view(),
                                                   .terminated = channel.tls() ? &terminated : nullptr,
                                                   .no_more_bytes = is_late || channel.input() != InputState::open,
                                                   .progress = &hello_});
  switch (choice.kind) {
    case RouteChoice::Kind::route:
      return enter(frontend_->routes[choice.index], client);
    case RouteChoice::Kind::need_bytes:
      return wait_for("the first bytes", channel, CloseReason::no_route);
    case RouteChoice::Kind::bad_hello:
      return CloseCause{is_late ? CloseReason::handshake_timeout : CloseReason::bad_client_hello, Party::culvert,
                        std::string(choice.error)};
    case RouteChoice::Kind::none:
      break;
  }
  if (frontend_->fallback) return enter(frontend_->fallback, client);
  return CloseCause{is_late ? CloseReason::handshake_timeout : CloseReason::no_route};
} catch (const ScriptError& error) {
  return CloseCause{CloseReason::script_error, Party::culvert, error.what()};
}

RouteChoice ClientHandshake::choose_route(const Client& client, RouteQuery query) {
  using Result = FirstMessageTest::Result;
  const ClientFields owner(client);
  Message::Memory& memory = client.channel.actor().context.workspaces.inspection;
  for (;;) {
    query.first_route = first_route_;
    const RouteChoice choice = frontend_->table.choose(query);
    const auto when = frontend_->first_message_tests.find(choice.index);
    if (choice.kind != RouteChoice::Kind::route || when == frontend_->first_message_tests.end()) return choice;
    if (std::exchange(first_route_, choice.index) != choice.index) first_message_ = {};
    const Result result = when->second.test(received.view(), query.no_more_bytes, first_message_, owner, memory);
    if (result == Result::holds) return choice;
    if (result == Result::needs_bytes) return {.kind = RouteChoice::Kind::need_bytes};
    ++first_route_;
    first_message_ = {};
  }
}

void ClientHandshake::read_more(Channel& channel) {
  if (!channel.can_read()) return;
  const MutableBytes scratch = channel.actor().context.scratch().first(kHandshakeRead);
  received.append({scratch.data(), channel.read(scratch)});
  has_spoken_ |= !received.empty();
  if (channel.can_read()) channel.actor().wake();
}

ClientHandshake::Outcome ClientHandshake::wait_for(std::string_view what, Channel& channel,
                                                   CloseReason if_cut_short) const {
  if (channel.input() == InputState::failed) return channel.failure(Party::client);
  if (channel.input() != InputState::open) {
    // A client that says nothing at all is checking that the port is open.
    if (!has_spoken_) return CloseCause{CloseReason::closed, Party::client};
    return CloseCause{if_cut_short, Party::client, fmt::format("the stream ended during {}", what)};
  }
  if (channel.actor().now() >= deadline_) {
    return CloseCause{CloseReason::handshake_timeout, Party::culvert, fmt::format("waiting for {}", what)};
  }
  channel.actor().wake_at(deadline_);
  return Waiting{};
}

}  // namespace culvert
