#include "core/tls/tls_session.h"

#include <fmt/core.h>

#include "core/tls/certificate.h"
#include "core/tls/failure.h"

namespace culvert {
namespace {

constexpr size_t kMostWaitingPlaintext = 1 * kMiB;

// Enough for the records of any cipher that is in common use; the buffer grows if not.
size_t encrypted_size(size_t size) { return size + 32 * (size / SSL3_RT_MAX_PLAIN_LENGTH + 1); }

// SSL_get_error() would blame this connection for anything left in the thread's queue. Looking is cheaper than
// clearing.
void forget_old_errors() {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

}  // namespace

std::unique_ptr<TlsSession> TlsSession::accept(std::shared_ptr<const TlsContext> context, std::string_view listener) {
  return std::unique_ptr<TlsSession>(new TlsSession(std::move(context), {.scope = std::string(listener)}));
}

std::unique_ptr<TlsSession> TlsSession::connect(std::shared_ptr<const TlsContext> context, const std::string& host,
                                                const std::string& server) {
  return std::unique_ptr<TlsSession>(new TlsSession(std::move(context), {.scope = server, .server_name = host}));
}

TlsSession::TlsSession(std::shared_ptr<const TlsContext> context, TlsPeer peer)
    : context_(std::move(context)), peer_(std::move(peer)) {
  tls::Owned<SSL> ssl(context_->open(peer_));
  wire_.attach(ssl.get());
  ssl_ = ssl.release();
  if (!peer_.refusal.empty()) state_ = State::failed;
}

TlsSession::~TlsSession() {
  // Otherwise OpenSSL forgets the session of every connection that ends with no close_notify.
  if (state_ != State::failed) SSL_set_shutdown(ssl_, SSL_SENT_SHUTDOWN);
  SSL_free(ssl_);
}

void TlsSession::handshake(Bytes ciphertext, Buffer& to_peer) {
  if (state_ == State::failed || (ciphertext.empty() && SSL_is_server(ssl_))) return;
  if (!ciphertext.empty() && !std::exchange(has_heard_, true)) {
    if (auto cause = tls::explain_if_not_tls(ssl_, ciphertext)) return fail(std::move(*cause));
  }
  wire_.lend(ciphertext, to_peer, [&] {
    if (state_ != State::handshaking) return;
    forget_old_errors();
    if (!succeeded(SSL_do_handshake(ssl_))) return;
    state_ = State::open;
    SSL_free_buffers(ssl_);
    write_waiting();
  });
}

template <class Read>
void TlsSession::receive(Bytes ciphertext, Buffer& to_peer, Read read) {
  if (state_ == State::handshaking) handshake(std::exchange(ciphertext, {}), to_peer);
  if (state_ != State::open) return;
  wire_.lend(ciphertext, to_peer, [&] {
    const size_t said_before = to_peer.size();
    forget_old_errors();
    read();
    // All that TLS 1.2 says while reading is a warning that refuses. A peer could ask without end, and never read them.
    if (to_peer.size() > said_before && SSL_version(ssl_) < TLS1_3_VERSION) {
      fail(fmt::format("{} asked to renegotiate, which is not allowed", tls::peer_of(ssl_)));
    }
    write_waiting();
  });
}

size_t TlsSession::decrypt(Bytes ciphertext, MutableBytes plaintext, Buffer& to_peer) {
  size_t total = 0;
  receive(ciphertext, to_peer, [&] {
    for (size_t size = 0; total < plaintext.size() && has_unread(); total += size) {
      if (!succeeded(SSL_read_ex(ssl_, plaintext.data() + total, plaintext.size() - total, &size))) break;
    }
  });
  return total;
}

void TlsSession::peek(Bytes ciphertext, Buffer& to_peer) {
  receive(ciphertext, to_peer, [&] {
    char first = 0;
    size_t size = 0;
    if (has_unread()) succeeded(SSL_peek_ex(ssl_, &first, 1, &size));
  });
}

// Takes the result of a call that reads.
bool TlsSession::succeeded(int result) {
  if (result == 1) return true;
  const int error = SSL_get_error(ssl_, result);
  if (error == SSL_ERROR_ZERO_RETURN && state_ == State::open) {
    state_ = State::peer_closed;
    wire_.drop_input();
  } else if (error != SSL_ERROR_WANT_READ) {
    const std::optional<int> alert = tls::received_alert();
    was_refused_ = alert && is_refusal(*alert);
    fail(tls::explain_failure(ssl_));
  }
  return false;
}

bool TlsSession::is_refusal(int alert) const {
  if (SSL_is_server(ssl_)) return false;
  // These two have other causes too, so they count only as the answer to our certificate.
  const bool is_vague = alert == SSL_AD_HANDSHAKE_FAILURE || alert == SSL_AD_DECRYPT_ERROR;
  const bool is_verdict = peer_.asked_for_certificate && (state_ == State::handshaking || peer_.later_records == 1);
  return tls::is_about_certificate(alert) || (is_vague && is_verdict);
}

bool TlsSession::awaits_verdict() const {
  return state_ == State::open && peer_.asked_for_certificate && peer_.later_records == 0 &&
         SSL_version(ssl_) >= TLS1_3_VERSION;
}

bool TlsSession::has_unread() const { return state_ == State::open && (wire_.has_input() || SSL_pending(ssl_) > 0); }

void TlsSession::encrypt(Bytes plaintext, Buffer& to_peer) {
  if (plaintext.empty() || state_ == State::failed) return;
  if (SSL_in_init(ssl_)) {
    if (waiting_.size() < kMostWaitingPlaintext) return waiting_.append(plaintext);
    return fail(fmt::format("{} left a handshake message unfinished", tls::peer_of(ssl_)));
  }
  to_peer.prepare(encrypted_size(plaintext.size()));
  wire_.lend({}, to_peer, [&] { write(plaintext); });
}

void TlsSession::close(Buffer& to_peer) {
  close_is_waiting_ = !(SSL_get_shutdown(ssl_) & SSL_SENT_SHUTDOWN);
  wire_.lend({}, to_peer, [&] { write_waiting(); });
}

void TlsSession::write(Bytes plaintext) {
  // A client that closes with anything unread sends a reset, which discards what it had yet to send. So a ticket goes
  // only with bytes that the client has reason to read. The call does nothing for a client, or before TLS 1.3.
  const bool sends_ticket = !std::exchange(has_written_, true) && SSL_new_session_ticket(ssl_) == 1;
  size_t written = 0;
  if (SSL_write_ex(ssl_, plaintext.data(), plaintext.size(), &written) != 1) return fail(tls::explain_failure(ssl_));
  if (!sends_ticket) return;
  // Sending a ticket leaves a read buffer behind. Before 3.0.14, OpenSSL would free one that is in use (CVE-2024-4741).
  const bool is_between_records = !SSL_has_pending(ssl_) && std::string_view(SSL_rstate_string(ssl_)) == "RH";
  if (is_between_records) SSL_free_buffers(ssl_);
}

void TlsSession::write_waiting() {
  if ((waiting_.empty() && !close_is_waiting_) || state_ == State::failed || SSL_in_init(ssl_)) return;
  if (!waiting_.empty()) write(std::exchange(waiting_, {}).view());
  if (std::exchange(close_is_waiting_, false) && state_ != State::failed) SSL_shutdown(ssl_);
}

void TlsSession::fail(std::string cause) {
  // The first cause is the most exact: a callback's comes before OpenSSL's own.
  if (peer_.refusal.empty()) peer_.refusal = std::move(cause);
  state_ = State::failed;
  wire_.drop_input();
  waiting_.clear();
}

std::string_view TlsSession::alpn() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &name, &size);
  return tls::as_bytes(name, size);
}

std::string_view TlsSession::peer_name() const {
  if (peer_name_) return *peer_name_;
  std::vector<std::string> names;
  if (const X509* certificate = SSL_get0_peer_certificate(ssl_)) {
    names = tls::alternative_names(certificate, {GEN_DNS, GEN_EMAIL, GEN_URI, GEN_IPADD});
    if (names.empty()) names = tls::common_names(certificate);
  }
  peer_name_ = std::make_unique<std::string>(names.empty() ? "" : names.front());
  return *peer_name_;
}

bool TlsSession::was_resumed() const { return SSL_session_reused(ssl_) == 1; }

}  // namespace culvert
