#include "core/upstream/server_handshake.h"

#include "core/base/text.h"

namespace culvert {

ServerHandshake::ServerHandshake(Channel& channel, const SocketAddress& address, Duration timeout)
    : channel_(channel), deadline_(after(channel.actor().now(), timeout)) {
  channel.connect(address);
}

ServerHandshake::ServerHandshake(Channel& channel, const UpstreamView& view, const Member& member,
                                 const std::optional<ProxiedAddresses>& proxied, Duration timeout)
    : ServerHandshake(channel, member.server->socket_address, timeout) {
  const UpstreamSpec& upstream = *view.spec;
  delay_ = upstream.connect_delay;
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
  step_ = tls_ ? Step::securing : Step::over;
  if (tls_) channel_.secure(std::move(tls_), {});
}

void ServerHandshake::await_handshake() {
  if (channel_.shake_hands()) {
    step_ = Step::over;
  } else if (channel_.input() != InputState::open) {
    const bool was_refused = channel_.tls()->state() == TlsSession::State::failed;
    fail(CloseReason::tls_error, was_refused ? channel_.tls()->error() : "the server closed during the TLS handshake");
  }
}

void ServerHandshake::fail(CloseReason reason, std::string detail) {
  failure_ = CloseCause{reason, reason == CloseReason::local_error ? Party::culvert : Party::server, std::move(detail)};
  step_ = Step::over;
  channel_.close(false);
}

}  // namespace culvert
