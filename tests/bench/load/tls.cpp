#include "tls.h"

#include "fail.h"

namespace load {
namespace {

// One version and one cipher, so that every proxy does the same cryptography.
SSL_CTX* make_context(const Options& options, const SSL_METHOD* method) {
  SSL_CTX* context = SSL_CTX_new(method);
  const int version = options.tls_version == "1.2" ? TLS1_2_VERSION : TLS1_3_VERSION;
  SSL_CTX_set_min_proto_version(context, version);
  SSL_CTX_set_max_proto_version(context, version);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM+AES128");
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(context, 1);
  if (SSL_CTX_use_certificate_chain_file(context, options.pem.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(context, options.pem.c_str(), SSL_FILETYPE_PEM) != 1) {
    fail("cannot load the certificate");
  }
  return context;
}

}  // namespace

SSL_CTX* client_context(const Options& options) {
  if (!options.client_tls) return nullptr;
  SSL_CTX* context = make_context(options, TLS_client_method());
  // TLS 1.2 needs the certificate's curve.
  SSL_CTX_set1_groups_list(context, options.tls_version == "1.2" ? "P-256" : "X25519");
  return context;
}

// A server takes whichever group the proxy offers, to avoid a retry.
SSL_CTX* server_context(const Options& options) {
  return options.server_tls ? make_context(options, TLS_server_method()) : nullptr;
}

}  // namespace load
