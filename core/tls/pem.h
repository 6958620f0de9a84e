#pragma once

#include "core/tls/openssl.h"
#include "core/tls/tls_context.h"

// Loads PEM files. All of these throw std::runtime_error, which names the file and the cause.
namespace culvert::tls {

// A certificate with its key and chain.
struct Identity {
  Owned<X509> certificate;
  Owned<EVP_PKEY> key;
  Certificates chain;
  CertificateInfo info;

  // Also checks that `context` could use it.
  static Identity load(const KeyPair& files, SSL_CTX* context);
  bool install(SSL* ssl) const { return SSL_use_cert_and_key(ssl, certificate.get(), key.get(), chain.get(), 1) == 1; }
};

// The CAs to believe.
struct Trust {
  std::shared_ptr<X509_STORE> store;  // shared by all who load the same bytes, since a bundle is slow to parse
  std::string fingerprint;

  static Trust load(const std::filesystem::path& file);
  static Trust of_system();
};

RevocationLists load_revocation_lists(const std::filesystem::path& file);

}  // namespace culvert::tls
