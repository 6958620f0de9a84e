#include "core/tls/failure.h"

#include <fmt/core.h>

namespace culvert::tls {
namespace {

std::string needed_version(const SSL* ssl) {
  const bool needs_1_3 = SSL_CTX_get_min_proto_version(SSL_get_SSL_CTX(ssl)) >= TLS1_3_VERSION;
  return needs_1_3 ? "we need 1.3" : "we need 1.2 or later";
}

std::string meaning_of_alert(const SSL* ssl, int alert) {
  switch (alert) {
    case SSL_AD_UNKNOWN_CA:
      return "does not trust the CA of our certificate";
    case SSL_AD_CERTIFICATE_EXPIRED:
      return "says that our certificate has expired";
    case SSL_AD_CERTIFICATE_REVOKED:
      return "says that our certificate has been revoked";
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_UNKNOWN:
      return "refused our certificate";
    case SSL_AD_CERTIFICATE_REQUIRED:
      return "requires a client certificate";
    case SSL_AD_PROTOCOL_VERSION:
      return "shares no TLS version with us; " + needed_version(ssl);
    case SSL_AD_NO_APPLICATION_PROTOCOL:
      return "accepts none of the protocols in alpn";
    case SSL_AD_UNRECOGNIZED_NAME:
      return "does not know the server name that we sent";
    default:
      return "gave up";
  }
}

std::string meaning_of_reason(const SSL* ssl, int reason) {
  switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "sent no certificate, and client_ca requires one";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW:
      return "offers only TLS versions that are too old; " + needed_version(ssl);
    case SSL_R_NO_SHARED_CIPHER:
    case SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS:
    case SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM:
      return "offers no cipher or signature that we accept with this certificate";
    case SSL_R_NO_APPLICATION_PROTOCOL:
      return "offers none of the protocols in alpn";
    case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
      return "sent a record that does not decrypt";
    default:
      return "could not go on with TLS";
  }
}

int ssl_reason_in(unsigned long error) {
  return ERR_GET_LIB(error) == ERR_LIB_SSL && !ERR_COMMON_ERROR(error) ? ERR_GET_REASON(error) : 0;
}

}  // namespace

const char* peer_of(const SSL* ssl) { return SSL_is_server(ssl) ? "the client" : "the server"; }

std::optional<std::string> explain_if_not_tls(const SSL* ssl, Bytes first_bytes) {
  if (first_bytes.front() == SSL3_RT_HANDSHAKE || first_bytes.front() == SSL3_RT_ALERT) return std::nullopt;
  if (!SSL_is_server(ssl)) return "the server answered in plain text, not TLS";
  if (first_bytes.starts_with("PROXY ") || first_bytes.starts_with(Bytes("\r\n\r\n\0", 5))) {
    return "the client sent a PROXY header, not TLS; set proxy_protocol on the listener";
  }
  return "the client sent plain text to a TLS port";
}

std::optional<int> received_alert() {
  const int reason = ssl_reason_in(ERR_peek_last_error());
  return reason >= SSL_AD_REASON_OFFSET ? std::optional(reason - SSL_AD_REASON_OFFSET) : std::nullopt;
}

bool is_about_certificate(int alert) {
  switch (alert) {
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_ACCESS_DENIED:
      return true;
    default:
      return false;
  }
}

std::string explain_failure(const SSL* ssl) {
  const std::optional<int> alert = received_alert();
  const unsigned long error = take_error_code();
  const std::string detail = error_words(error);
  if (alert) return fmt::format("{} {} (its alert: {})", peer_of(ssl), meaning_of_alert(ssl, *alert), detail);
  if (SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN) return fmt::format("{} closed during the handshake", peer_of(ssl));
  return fmt::format("{} {} ({})", peer_of(ssl), meaning_of_reason(ssl, ssl_reason_in(error)), detail);
}

}  // namespace culvert::tls
