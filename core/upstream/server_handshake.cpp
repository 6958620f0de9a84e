#include "core/upstream/server_handshake.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/protocol/starttls.h"

namespace culvert {
namespace {

// For a TLS 1.3 server to refuse our certificate. One that accepts it need not say so.
constexpr Duration kVerdictWait = 25ms;

SocketAddress address_for(const Server& server, const Origin& origin) {
  if (!server.address.lacks_port() || server.address.needs_dns()) return server.socket_address;
  return SocketAddress(Address::of({server.address.ip, origin.port}));
}

}  // namespace

ServerHandshake::ServerHandshake(Channel& channel, const SocketAddress& address, const std::optional<IpAddress>& source,
                                 Duration timeout)
    : channel_(channel), began_(channel.actor().now()), deadline_(after(began_, timeout)) {
  if (address.family() == AF_UNSPEC) {
    fail(CloseReason::connect_failed, "its host has no address");
  } else if (address.family() != AF_UNIX && address.endpoint().port == 0) {
    fail(CloseReason::local_error, "port: same needs a connection of its own for a client that came over TCP");
  } else {
    channel.connect(address, source);
  }
}

ServerHandshake::ServerHandshake(Channel& channel, const UpstreamView& view, const Member& member, const Origin& origin,
                                 Duration timeout, Duration probation)
    : ServerHandshake(channel, address_for(*member.server, origin), view.spec->source_ip, timeout) {
  has_clients_port_ = member.server->address.lacks_port();
  const UpstreamSpec& upstream = *view.spec;
  delay_ = upstream.connect_delay;
  probation_ = probation;
  client_request_ = origin.starttls;
  if (upstream.proxy_protocol) header_ = make_proxy_header(*upstream.proxy_protocol, origin.proxied);
  if (upstream.tls) set_tls(view.tls, upstream.tls->starttls, member);
  if (upstream.tls && !view.tls)
    fail(CloseReason::local_error, "the files of its `tls` could not be read in the upgrade");
}

void ServerHandshake::set_tls(const std::shared_ptr<const TlsContext>& context, std::string_view starttls,
                              const Member& member) {
  const Server& server = *member.server;
  own_request_ = find_starttls(starttls);
  tls_ = context ? TlsSession::connect(context, member.host.empty() ? server.address.ip.to_string() : member.host,
                                       server.name)
                 : nullptr;
}

bool ServerHandshake::advance() {
  Actor& actor = channel_.actor();
  if (step_ == Step::connecting) await_connect();
  if (awaits_turn()) return false;
  if (step_ == Step::delaying) await_delay();
  if (step_ == Step::asking && has_agreed(*own_request_)) begin_securing();
  if (step_ == Step::securing) await_handshake();
  if (step_ == Step::repeating && has_agreed(*client_request_)) begin_confirming();
  if (step_ == Step::confirming) await_confirmation();
  if (step_ != Step::over && actor.now() >= deadline_) {
    const bool has_asked = step_ == Step::asking || step_ == Step::repeating;
    fail(CloseReason::connect_failed, has_asked                 ? "the server did not answer the request for TLS"
                                      : step_ == Step::securing ? "the TLS handshake timed out"
                                                                : "connect timed out");
  }
  if (step_ != Step::over) actor.wake_at(step_ == Step::delaying ? first_write_ : deadline_);
  return step_ == Step::over;
}

// The wait is not the server's fault, so the time that the server has does not run meanwhile.
bool ServerHandshake::awaits_turn() {
  Actor& actor = channel_.actor();
  const bool sends_hello = step_ == Step::delaying && tls_ && !own_request_ && actor.now() >= first_write_;
  const bool has_answer = (step_ == Step::asking || step_ == Step::securing) && channel_.can_read();
  if (skips_queue_ || (!sends_hello && !has_answer)) return false;
  waits_since_ = std::min(waits_since_, actor.now());
  if (!actor.context.scheduler.admits(actor, Workload::server_handshake, ticket_)) return true;
  const Duration waited = actor.now() - std::exchange(waits_since_, kNever);
  began_ += waited;
  deadline_ = after(deadline_, waited);
  return false;
}

void ServerHandshake::await_connect() {
  const std::optional<int> error = channel_.connect_result();
  if (!error) return;
  if (*error == 0) {
    first_write_ = after(channel_.actor().now(), delay_);
    deadline_ = after(deadline_, delay_);
    step_ = Step::delaying;
    return;
  }
  // EAGAIN is a Unix socket's full backlog, which passes as a lack of descriptors does.
  lacks_descriptor_ = *error == EMFILE || *error == ENFILE || *error == EAGAIN;
  if (*error == EADDRNOTAVAIL) return fail(CloseReason::local_error, "no local port is free");
  if (*error == Network::kUnknownSource) {
    return fail(CloseReason::connect_failed, "the upstream's source is not an address of this machine");
  }
  // Or any client could put a server down, by asking for a port that it does not have open.
  blames_server_ = !has_clients_port_ || *error != ECONNREFUSED;
  const bool is_local = lacks_descriptor_ || *error == ENOBUFS || *error == ENOMEM || *error == ENOSPC;
  fail(is_local ? CloseReason::local_error : CloseReason::connect_failed, error_text(*error));
}

void ServerHandshake::await_delay() {
  if (channel_.actor().now() < first_write_) return;
  channel_.send(header_);
  if (own_request_) return ask(*own_request_, Step::asking);
  tls_ ? begin_securing() : begin_repeating();
}

void ServerHandshake::ask(const StartTls& protocol, Step step) {
  channel_.send(protocol.request);
  step_ = step;
}

// Nothing vouches for the server yet, so no more of its answer is used, or even quoted.
bool ServerHandshake::has_agreed(const StartTls& protocol) {
  channel_.flush();
  const MutableBytes scratch = channel_.actor().context.scratch();
  const Bytes answer(scratch.data(), channel_.can_read() ? channel_.read(scratch) : 0);
  if (answer.empty()) {
    if (channel_.can_read()) channel_.actor().wake();
    if (channel_.input() != InputState::open) fail(CloseReason::tls_error, "the server closed when asked for TLS");
  } else if (answer.front() == protocol.no) {
    // It still serves the clients that do not ask.
    blames_server_ = step_ == Step::asking;
    fail(CloseReason::tls_error, "the server does not offer TLS");
  } else if (answer.front() != protocol.yes) {
    fail(CloseReason::tls_error, "the server answered the request for TLS with an error, or in another protocol");
  } else if (answer.size() > 1) {
    fail(CloseReason::tls_error, "the server sent plain text behind its agreement to TLS");
  }
  return !answer.empty() && !failure_;
}

void ServerHandshake::begin_securing() {
  step_ = Step::securing;
  channel_.secure(std::move(tls_), {});
}

void ServerHandshake::await_handshake() {
  if (channel_.shake_hands()) {
    begin_repeating();
  } else if (channel_.input() != InputState::open) {
    const bool has_failed = channel_.tls()->state() == TlsSession::State::failed;
    if (channel_.tls()->was_refused()) strike_ = Strike::refused_certificate;
    fail(CloseReason::tls_error, has_failed ? channel_.tls()->error() : "the server closed during the TLS handshake");
  }
}

void ServerHandshake::begin_repeating() {
  client_request_ ? ask(*client_request_, Step::repeating) : begin_confirming();
}

void ServerHandshake::begin_confirming() {
  const bool awaits_verdict = channel_.tls() && channel_.tls()->awaits_verdict();
  step_ = probation_ > Duration::zero() || awaits_verdict ? Step::confirming : Step::over;
  const TimePoint now = channel_.actor().now();
  const Duration round_trip = now - began_ - delay_;
  confirmed_at_ = now + round_trip + probation_;
  deadline_ = confirmed_at_ + kVerdictWait;
}

void ServerHandshake::await_confirmation() {
  Actor& actor = channel_.actor();
  const TlsState* tls = channel_.tls();
  if (tls) channel_.peek();
  channel_.flush();
  if (tls && tls->was_refused()) {
    strike_ = Strike::refused_certificate;
    return fail(CloseReason::tls_error, tls->error());
  }
  const bool has_closed = channel_.has_hung_up() || channel_.input() != InputState::open;
  const bool is_on_probation = probation_ > Duration::zero();
  if (has_closed && is_on_probation) {
    strike_ = Strike::early_close;
    return fail(CloseReason::connect_failed, kClosedEarly);
  }
  if (is_on_probation && actor.now() < confirmed_at_) return actor.wake_at(confirmed_at_);
  if (has_closed || !tls || !tls->awaits_verdict() || actor.now() >= deadline_) step_ = Step::over;
}

void ServerHandshake::fail(CloseReason reason, std::string detail) {
  failure_ = CloseCause{reason, reason == CloseReason::local_error ? Party::culvert : Party::server, std::move(detail)};
  step_ = Step::over;
  channel_.close(false);
}

}  // namespace culvert
