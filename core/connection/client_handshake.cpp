#include "core/connection/client_handshake.h"

#include "core/script/error.h"

namespace culvert {
namespace {

constexpr size_t kHandshakeRead = 16 * kKiB;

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

ClientHandshake::Outcome ClientHandshake::advance(Client& client) {
  std::optional<Outcome> outcome;
  if (step_ == Step::header) outcome = read_header(client);
  if (!outcome && step_ == Step::access) outcome = check_access(client);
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
    client.dialled = std::make_unique<Endpoint>(header.addresses->destination);
  }
  received.consume(header.size);
  has_spoken_ = !received.empty();
  step_ = Step::access;
  return std::nullopt;
}

std::optional<ClientHandshake::Outcome> ClientHandshake::check_access(Client& client) {
  Channel& channel = client.channel;
  if (std::optional<CloseCause> refusal = admit(*frontend_->spec, client)) return std::move(*refusal);
  step_ = needs_tls() ? Step::handshake : Step::route;
  if (needs_tls()) {
    channel.secure(TlsSession::accept(frontend_->tls, frontend_->spec->name), received.view());
    received.clear();
  }
  return std::nullopt;
}

std::optional<ClientHandshake::Outcome> ClientHandshake::shake_hands(Channel& channel) {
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
  if (const TlsSession* tls = channel.tls(); tls && !frontend_->routes.empty()) {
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
      return frontend_->routes[choice.index];
    case RouteChoice::Kind::need_bytes:
      return wait_for("the first bytes", channel, CloseReason::no_route);
    case RouteChoice::Kind::bad_hello:
      return CloseCause{is_late ? CloseReason::handshake_timeout : CloseReason::bad_client_hello, Party::culvert,
                        std::string(choice.error)};
    case RouteChoice::Kind::none:
      break;
  }
  if (frontend_->fallback) return frontend_->fallback;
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
