#include "tests/support/certificates.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <atomic>
#include <memory>
#include <stdexcept>

namespace culvert::test {
namespace {

template <class Result>
Result made(Result result) {
  if (!result) throw std::runtime_error("cannot make a certificate: OpenSSL error " + std::to_string(ERR_get_error()));
  return result;
}

template <class T>
auto holding(T* object, void (*free)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(made(object), free);
}

auto pem_file(const std::string& path, const char* mode) {
  return holding(BIO_new_file(path.c_str(), mode), BIO_free_all);
}

auto certificate_in(const std::string& path) {
  return holding(PEM_read_bio_X509(pem_file(path, "r").get(), {}, {}, {}), X509_free);
}

auto key_in(const std::string& path) {
  return holding(PEM_read_bio_PrivateKey(pem_file(path, "r").get(), {}, {}, {}), EVP_PKEY_free);
}

std::string alternative_names(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) {
    in6_addr ip{};
    const char* kind = name.find('@') != std::string::npos ? "email:" : "DNS:";
    if (name.find("://") != std::string::npos) kind = "URI:";
    if (inet_pton(AF_INET, name.c_str(), &ip) == 1 || inet_pton(AF_INET6, name.c_str(), &ip) == 1) kind = "IP:";
    list.append(list.empty() ? "" : ",").append(kind).append(name);
  }
  return list;
}

void add_extension(X509* cert, int kind, const std::string& value) {
  const auto extension = holding(X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()), X509_EXTENSION_free);
  made(X509_add_ext(cert, extension.get(), -1));
}

void describe(X509* cert, const CertificateOptions& options, bool is_authority) {
  const std::string& name = options.common_name.empty() ? options.names.at(0) : options.common_name;
  made(X509_set_version(cert, X509_VERSION_3));
  made(X509_NAME_add_entry_by_NID(X509_get_subject_name(cert), NID_commonName, MBSTRING_UTF8,
                                  reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0));
  made(X509_time_adj_ex(X509_getm_notBefore(cert), options.first_day, 0, nullptr));
  made(X509_time_adj_ex(X509_getm_notAfter(cert), options.last_day, options.extra_seconds, nullptr));
  add_extension(cert, NID_basic_constraints, is_authority ? "critical,CA:TRUE" : "CA:FALSE");
  if (is_authority) add_extension(cert, NID_key_usage, "critical,keyCertSign,cRLSign");
  if (!options.names.empty()) add_extension(cert, NID_subject_alt_name, alternative_names(options.names));
}

void sign_as(const Certificate& authority, X509* cert) {
  const auto issuer = certificate_in(authority.cert);
  const auto key = key_in(authority.key);
  made(X509_set_issuer_name(cert, X509_get_subject_name(issuer.get())));
  made(X509_sign(cert, key.get(), EVP_sha256()));
}

}  // namespace

Authority::Authority(const std::string& name, const Authority* parent) {
  own_ = make({.common_name = name, .first_day = -365, .last_day = 365}, parent, true);
  if (parent) chain_ = read_file(own_.cert);
}

Certificate Authority::issue(const CertificateOptions& options) { return make(options, this, false); }

std::string Authority::revoke(const std::vector<std::string>& certificates, int last_day) {
  const auto day = [](int from_now) {
    return holding(X509_time_adj_ex(nullptr, from_now, 0, nullptr), ASN1_TIME_free);
  };
  const auto list = holding(X509_CRL_new(), X509_CRL_free);
  made(X509_CRL_set_issuer_name(list.get(), X509_get_subject_name(certificate_in(own_.cert).get())));
  made(X509_CRL_set1_lastUpdate(list.get(), day(-9).get()));
  made(X509_CRL_set1_nextUpdate(list.get(), day(last_day).get()));
  for (const std::string& file : certificates) {
    X509_REVOKED* entry = made(X509_REVOKED_new());
    made(X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate_in(file).get())));
    made(X509_REVOKED_set_revocationDate(entry, day(-9).get()));
    made(X509_CRL_add0_revoked(list.get(), entry));
  }
  made(X509_CRL_sign(list.get(), key_in(own_.key).get(), EVP_sha256()));
  std::string path = folder_ / (std::to_string(++made_) + ".crl");
  made(PEM_write_bio_X509_CRL(pem_file(path, "w").get(), list.get()));
  return path;
}

Certificate Authority::make(const CertificateOptions& options, const Authority* signer, bool is_authority) {
  const auto key = holding(options.rsa_bits ? EVP_RSA_gen(options.rsa_bits) : EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto cert = holding(X509_new(), X509_free);
  describe(cert.get(), options, is_authority);
  static std::atomic<int> serial = 0;  // shared, since an intermediate's must differ from its parent's others
  made(ASN1_INTEGER_set(X509_get_serialNumber(cert.get()), ++serial));
  made(X509_set_pubkey(cert.get(), key.get()));
  if (signer) {
    sign_as(signer->own_, cert.get());
  } else {
    made(X509_set_issuer_name(cert.get(), X509_get_subject_name(cert.get())));
    made(X509_sign(cert.get(), key.get(), EVP_sha256()));
  }

  const std::string stem = folder_ / std::to_string(++made_);
  Certificate files{stem + ".pem", stem + ".key"};
  std::string passphrase = options.passphrase;
  made(PEM_write_bio_PrivateKey(pem_file(files.key, "w").get(), key.get(),
                                passphrase.empty() ? nullptr : EVP_aes_128_cbc(), nullptr, 0, nullptr,
                                passphrase.data()));
  const auto file = pem_file(files.cert, "w");
  made(PEM_write_bio_X509(file.get(), cert.get()));
  if (signer) BIO_puts(file.get(), signer->chain_.c_str());
  return files;
}

}  // namespace culvert::test
