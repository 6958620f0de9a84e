#include "core/upstream/server_handshake.h"

#include "core/base/text.h"

namespace culvert {
namespace {

// For a TLS 1.3 server to refuse our certificate. One that accepts it need not say so.
constexpr Duration kVerdictWait = 25ms;

}  // namespace

ServerHandshake::ServerHandshake(Channel& channel, const SocketAddress& address, Duration timeout)
    : channel_(channel), began_(channel.actor().now()), deadline_(after(began_, timeout)) {
  channel.connect(address);
}

ServerHandshake::ServerHandshake(Channel& channel, const UpstreamView& view, const Member& member,
                                 const std::optional<ProxiedAddresses>& proxied, Duration timeout, Duration probation)
    : ServerHandshake(channel, member.server->socket_address, timeout) {
  const UpstreamSpec& upstream = *view.spec;
  delay_ = upstream.connect_delay;
  probation_ = probation;
  if (upstream.proxy_protocol) header_ = make_proxy_header(*upstream.proxy_protocol, proxied);
  if (upstream.tls) {
    const Server& server = *member.server;
    tls_ =
        TlsSession::connect(view.tls, member.host.empty() ? server.address.ip.to_string() : member.host, server.name);
  }
}

bool ServerHandshake::advance() {
  Actor& actor = channel_.actor();
  if (step_ == Step::connecting) await_connect();
  if (step_ == Step::delaying) await_delay();
  if (step_ == Step::securing) await_handshake();
  if (step_ == Step::confirming) await_confirmation();
  if (step_ != Step::over && actor.now() >= deadline_) {
    fail(CloseReason::connect_failed, step_ == Step::securing ? "the TLS handshake timed out" : "connect timed out");
  }
  if (step_ != Step::over) actor.wake_at(step_ == Step::delaying ? first_write_ : deadline_);
  return step_ == Step::over;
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
  const bool is_local = lacks_descriptor_ || *error == ENOBUFS || *error == ENOMEM || *error == ENOSPC;
  fail(is_local ? CloseReason::local_error : CloseReason::connect_failed, error_text(*error));
}

void ServerHandshake::await_delay() {
  if (channel_.actor().now() < first_write_) return;
  channel_.send(header_);
  if (!tls_) return begin_confirming();
  step_ = Step::securing;
  channel_.secure(std::move(tls_), {});
}

void ServerHandshake::await_handshake() {
  if (channel_.shake_hands()) {
    begin_confirming();
  } else if (channel_.input() != InputState::open) {
    const bool has_failed = channel_.tls()->state() == TlsSession::State::failed;
    if (channel_.tls()->was_refused()) strike_ = Strike::refused_certificate;
    fail(CloseReason::tls_error, has_failed ? channel_.tls()->error() : "the server closed during the TLS handshake");
  }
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
  const TlsSession* tls = channel_.tls();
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
