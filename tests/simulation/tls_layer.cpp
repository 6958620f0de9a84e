#include "tests/simulation/tls_layer.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>

#include "tests/simulation/promise.h"
#include "tests/support/files.h"

namespace culvert::sim {
namespace {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <class Result>
Result must(Result result) {
  if (!result) throw std::logic_error("OpenSSL works: error " + std::to_string(ERR_get_error()));
  return result;
}

// The groups that a machine's openssl.cnf names would change the size of each handshake, and so the course of a seed.
const bool kHasDefaultSettings = OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr) == 1;

// Ed25519, since the size of an ECDSA signature varies, and with it all that a seed does afterwards.
std::string write_certificate(const std::string& path) {
  must(kHasDefaultSettings);
  const Owned<EVP_PKEY> key(must(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519")), EVP_PKEY_free);
  const Owned<X509> cert(must(X509_new()), X509_free);
  const Owned<X509_EXTENSION> names(must(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "IP:127.0.0.1")),
                                    X509_EXTENSION_free);
  X509_NAME* subject = X509_get_subject_name(cert.get());
  must(X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_UTF8,
                                  reinterpret_cast<const unsigned char*>("simulation"), -1, -1, 0));
  must(X509_set_issuer_name(cert.get(), subject));
  must(X509_set_version(cert.get(), X509_VERSION_3));
  must(X509_time_adj_ex(X509_getm_notBefore(cert.get()), -1, 0, nullptr));
  must(X509_time_adj_ex(X509_getm_notAfter(cert.get()), 365, 0, nullptr));
  must(X509_add_ext(cert.get(), names.get(), -1));
  must(X509_set_pubkey(cert.get(), key.get()));
  must(X509_sign(cert.get(), key.get(), nullptr));

  const Owned<BIO> file(must(BIO_new_file(path.c_str(), "w")), BIO_free_all);
  must(PEM_write_bio_PrivateKey(file.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr));
  must(PEM_write_bio_X509(file.get(), cert.get()));
  return path;
}

Owned<SSL_CTX> make_peer_context() {
  Owned<SSL_CTX> context(must(SSL_CTX_new(TLS_method())), SSL_CTX_free);
  must(SSL_CTX_use_certificate_chain_file(context.get(), certificate_file().c_str()));
  must(SSL_CTX_use_PrivateKey_file(context.get(), certificate_file().c_str(), SSL_FILETYPE_PEM));
  // Resumption is by session id, since a sealed ticket holds a random integer, whose size varies.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET);
  SSL_CTX_sess_set_cache_size(context.get(), 1000);
  return context;
}

SSL_CTX* peer_context() {
  static const Owned<SSL_CTX> context = make_peer_context();
  return context.get();
}

}  // namespace

const std::string& certificate_file() {
  static const test::TempDir folder;
  static const std::string path = write_certificate(folder / "simulation.pem");
  return path;
}

TlsLayer::TlsLayer(Role role, TlsVersion version) : ssl_(must(SSL_new(peer_context())), SSL_free) {
  SSL_set_bio(ssl_.get(), must(BIO_new(BIO_s_mem())), must(BIO_new(BIO_s_mem())));
  must(SSL_set_max_proto_version(ssl_.get(), version == TlsVersion::v1_2 ? TLS1_2_VERSION : TLS1_3_VERSION));
  if (role == Role::server) {
    SSL_set_accept_state(ssl_.get());
  } else {
    SSL_set_connect_state(ssl_.get());
    decrypt({});
  }
}

std::string TlsLayer::decrypt(Bytes ciphertext) {
  BIO_write(SSL_get_rbio(ssl_.get()), ciphertext.data(), static_cast<int>(ciphertext.size()));
  ERR_clear_error();
  std::string plaintext;
  static std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  for (size_t size = 0; SSL_read_ex(ssl_.get(), record.data(), record.size(), &size) == 1;) {
    plaintext.append(record.data(), size);
  }
  const int error = SSL_get_error(ssl_.get(), 0);
  require(error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN, "a TLS peer gets sound records");
  return plaintext;
}

void TlsLayer::encrypt(Bytes plaintext) {
  size_t size = 0;
  if (!plaintext.empty()) must(SSL_write_ex(ssl_.get(), plaintext.data(), plaintext.size(), &size));
}

void TlsLayer::send_close_notify() {
  if ((SSL_get_shutdown(ssl_.get()) & SSL_SENT_SHUTDOWN) == 0) SSL_shutdown(ssl_.get());
}

std::string TlsLayer::take_ciphertext() {
  BIO* output = SSL_get_wbio(ssl_.get());
  std::string ciphertext(BIO_ctrl_pending(output), 0);
  if (!ciphertext.empty()) BIO_read(output, ciphertext.data(), static_cast<int>(ciphertext.size()));
  return ciphertext;
}

bool TlsLayer::is_established() const { return SSL_is_init_finished(ssl_.get()) == 1; }

bool TlsLayer::has_close_notify() const { return (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0; }

}  // namespace culvert::sim
