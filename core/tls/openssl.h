#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>
#include <vector>

#include "core/base/bytes.h"

// OpenSSL's objects in C++ terms. Only core/tls includes this.
namespace culvert::tls {

struct Free {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(GENERAL_NAMES* names) const { GENERAL_NAMES_free(names); }
  void operator()(SSL* ssl) const { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(SSL_SESSION* session) const { SSL_SESSION_free(session); }
  void operator()(STACK_OF(X509) * certificates) const { sk_X509_pop_free(certificates, X509_free); }
  void operator()(STACK_OF(X509_CRL) * lists) const { sk_X509_CRL_pop_free(lists, X509_CRL_free); }
  void operator()(X509* certificate) const { X509_free(certificate); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;
using Certificates = Owned<STACK_OF(X509)>;
using RevocationLists = Owned<STACK_OF(X509_CRL)>;

// For calls that fail only when memory runs out.
template <class Result>
Result must(Result result) {
  if (!result) throw std::bad_alloc();
  return result;
}

inline Bytes as_bytes(const unsigned char* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }
inline const unsigned char* as_unsigned(Bytes bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

// This thread's latest error that names a cause, or 0. Empties the queue.
unsigned long take_error_code();
// OpenSSL's words for it.
std::string error_words(unsigned long code);
inline std::string take_error() { return error_words(take_error_code()); }

std::string sha256(Bytes bytes);

// TLS 1.2 and up with no renegotiation, and no buffers while idle.
Owned<SSL_CTX> new_context(const SSL_METHOD* method);

// Each name behind its length.
std::string alpn_list(const std::vector<std::string>& protocols);

}  // namespace culvert::tls
