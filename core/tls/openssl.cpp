#include "core/tls/openssl.h"

namespace culvert::tls {

unsigned long take_error_code() {
  unsigned long latest = 0;
  while (const unsigned long code = ERR_get_error()) {
#ifdef SSL_R_RECORD_LAYER_FAILURE
    // Newer versions add this one after the error that says what was wrong with a record.
    if (latest != 0 && code == ERR_PACK(ERR_LIB_SSL, 0, SSL_R_RECORD_LAYER_FAILURE)) continue;
#endif
    latest = code;
  }
  return latest;
}

std::string error_words(unsigned long code) {
  const char* reason = ERR_reason_error_string(code);
  return reason ? reason : "unknown error";
}

std::string sha256(Bytes bytes) {
  static const EVP_MD* const algorithm = must(EVP_MD_fetch(nullptr, "SHA256", nullptr));
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  must(EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr, algorithm, {}));
  return digest;
}

Owned<SSL_CTX> new_context(const SSL_METHOD* method) {
  ERR_clear_error();
  Owned<SSL_CTX> context(must(SSL_CTX_new(method)));
  // The system's openssl.cnf may ask for more.
  if (SSL_CTX_get_min_proto_version(context.get()) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  }
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  must(SSL_CTX_set_ciphersuites(context.get(),
                                "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"));
  return context;
}

std::string alpn_list(const std::vector<std::string>& protocols) {
  std::string list;
  for (const std::string& protocol : protocols) list.append(1, static_cast<char>(protocol.size())).append(protocol);
  return list;
}

}  // namespace culvert::tls
