#pragma once

#include "core/tls/certificate.h"
#include "core/tls/failure.h"
#include "core/tls/revocation.h"
#include "core/tls/tls_context.h"

// What the callbacks of servers and clients share.
namespace culvert::tls {

inline TlsPeer& peer_data(const SSL* ssl) { return *static_cast<TlsPeer*>(SSL_get_app_data(ssl)); }

template <class Context>
const Context& context_of(const SSL* ssl) {
  return *static_cast<const Context*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
}

inline SSL* connection_of(X509_STORE_CTX* verification) {
  return static_cast<SSL*>(X509_STORE_CTX_get_ex_data(verification, SSL_get_ex_data_X509_STORE_CTX_idx()));
}

// A verify callback that notes the reason for a bad verdict.
inline int note_rejection(int is_good, X509_STORE_CTX* verification) try {
  if (is_good || excuse_missing_list(verification)) return 1;
  const SSL* ssl = connection_of(verification);
  peer_data(ssl).refusal = std::string(peer_of(ssl)) + "'s " + explain_rejection(verification);
  return 0;
} catch (const std::exception&) {
  return 0;
}

}  // namespace culvert::tls
