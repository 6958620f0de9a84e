#include "core/tls/pem.h"

#include <fmt/core.h>
#include <openssl/pem.h>

#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#include "core/base/text.h"
#include "core/tls/certificate.h"

namespace culvert::tls {
namespace {

using Path = std::filesystem::path;

constexpr size_t kLargestPemFile = 16 * kMiB;
constexpr Bytes kBlockStart = "-----BEGIN ";

[[noreturn]] void refuse_file(const Path& file, std::string_view cause) {
  ERR_clear_error();
  throw std::runtime_error(fmt::format("{}: {}", printable(file.string()), cause));
}

std::string contents_of(std::ifstream stream) { return (std::ostringstream() << stream.rdbuf()).str(); }

// OpenSSL silently skips a block that does not start a line, as after a BOM or in files that were joined.
std::string with_blocks_on_new_lines(std::string_view text) {
  std::string clean;
  for (size_t block = 0; (block = text.find(kBlockStart, 1)) != Bytes::npos; text.remove_prefix(block)) {
    clean.append(text.substr(0, block)).append("\n");
  }
  return clean.append(text);
}

std::string read_pem(const Path& file) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  if (error == std::errc::not_supported) refuse_file(file, "not a regular file");
  if (error) refuse_file(file, "cannot read it: " + error.message());
  if (size > kLargestPemFile) refuse_file(file, "a PEM file has at most 16 MiB");
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse_file(file, "cannot read it: " + error_text(errno));
  const std::string text = contents_of(std::move(stream));
  if (text.find(kBlockStart) != Bytes::npos) return with_blocks_on_new_lines(text);
  if (text.empty()) refuse_file(file, "the file is empty");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) refuse_file(file, "it is UTF-16; save it as UTF-8");
  if (text.starts_with("\x30\x81") || text.starts_with("\x30\x82") || text.starts_with("\x30\x83")) {
    refuse_file(file, "it looks like DER or PKCS#12; convert it to PEM");
  }
  refuse_file(file, "not a PEM file: it has no -----BEGIN line");
}

Owned<BIO> reader_of(Bytes text) {
  return Owned<BIO>(must(BIO_new_mem_buf(text.data(), static_cast<int>(text.size()))));
}

// Without this, OpenSSL would ask on the terminal.
int no_passphrase(char*, int, int, void* was_asked) {
  if (was_asked) *static_cast<bool*>(was_asked) = true;
  return -1;
}

Certificates parse_certificates(Bytes text, const Path& file) {
  Certificates all(must(sk_X509_new_null()));
  const Owned<BIO> reader = reader_of(text);
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, no_passphrase, nullptr)) {
    must(sk_X509_push(all.get(), next));
  }
  const int count = sk_X509_num(all.get());
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    refuse_file(file, fmt::format("certificate {} in it is damaged: {}", count + 1, take_error()));
  }
  ERR_clear_error();
  if (count > 0) return all;
  refuse_file(file, text.find("PRIVATE KEY-----") == Bytes::npos ? "it holds no certificate"
                                                                 : "it holds a private key but no certificate");
}

Owned<EVP_PKEY> read_key(const Path& file) {
  const std::string text = read_pem(file);
  if (text.find("PRIVATE KEY-----") == Bytes::npos) refuse_file(file, "it holds no private key");
  bool is_encrypted = false;
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(reader_of(text).get(), nullptr, no_passphrase, &is_encrypted));
  if (is_encrypted) refuse_file(file, "the private key is encrypted; remove its passphrase with `openssl pkey`");
  if (!key) refuse_file(file, "the private key is damaged or not in a form that OpenSSL reads");
  return key;
}

// TLS 1.2 wants each certificate to be followed by its issuer. Those that belong to no such path go last.
void put_in_order(STACK_OF(X509) * chain, X509* leaf) {
  X509* subject = leaf;
  for (int placed = 0, next = 0; next < sk_X509_num(chain); ++next) {
    X509* const candidate = sk_X509_value(chain, next);
    if (X509_check_issued(candidate, subject) != X509_V_OK) continue;
    must(sk_X509_insert(chain, sk_X509_delete(chain, next), placed));
    subject = candidate;
    next = placed++;
  }
}

template <class Fill>
Trust shared_trust(Bytes source, Fill fill) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<X509_STORE>> stores;
  const std::scoped_lock lock(mutex);
  Trust trust{.fingerprint = sha256(source)};
  trust.store = stores[trust.fingerprint].lock();
  if (trust.store) return trust;
  std::erase_if(stores, [](const auto& entry) { return entry.second.expired(); });
  trust.store.reset(must(X509_STORE_new()), X509_STORE_free);
  // An intermediate or a single certificate that the user names is as good as a root.
  X509_STORE_set_flags(trust.store.get(), X509_V_FLAG_PARTIAL_CHAIN);
  fill(trust.store.get());
  stores[trust.fingerprint] = trust.store;
  return trust;
}

}  // namespace

Identity Identity::load(const KeyPair& files, SSL_CTX* context) {
  Identity identity;
  identity.chain = parse_certificates(read_pem(files.cert), files.cert);
  identity.key = read_key(files.key);
  for (int i = 0; !identity.certificate && i < sk_X509_num(identity.chain.get()); ++i) {
    const bool fits = X509_check_private_key(sk_X509_value(identity.chain.get(), i), identity.key.get()) == 1;
    if (fits) identity.certificate.reset(sk_X509_delete(identity.chain.get(), i));
  }
  if (!identity.certificate) {
    refuse_file(files.key, "the private key does not match the certificate " + printable(files.cert.string()));
  }
  put_in_order(identity.chain.get(), identity.certificate.get());
  if (!identity.install(Owned<SSL>(must(SSL_new(context))).get())) {
    refuse_file(files.cert, "the certificate cannot be used: " + take_error());
  }
  ERR_clear_error();
  identity.info = {files.cert, expiry_of(identity.certificate.get())};
  return identity;
}

RevocationLists load_revocation_lists(const Path& file) {
  const std::string text = read_pem(file);
  RevocationLists all(must(sk_X509_CRL_new_null()));
  const Owned<BIO> reader = reader_of(text);
  while (X509_CRL* next = PEM_read_bio_X509_CRL(reader.get(), nullptr, no_passphrase, nullptr)) {
    must(sk_X509_CRL_push(all.get(), next));
  }
  const int count = sk_X509_CRL_num(all.get());
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    refuse_file(file, fmt::format("revocation list {} in it is damaged: {}", count + 1, take_error()));
  }
  if (count == 0) refuse_file(file, "it holds no revocation list, which starts with -----BEGIN X509 CRL-----");
  ERR_clear_error();
  return all;
}

Trust Trust::load(const Path& file) {
  const std::string text = read_pem(file);
  return shared_trust(text, [&](X509_STORE* store) {
    const Certificates all = parse_certificates(text, file);
    for (int i = 0; i < sk_X509_num(all.get()); ++i) must(X509_STORE_add_cert(store, sk_X509_value(all.get(), i)));
  });
}

Trust Trust::of_system() {
  const char* chosen = std::getenv(X509_get_default_cert_file_env());
  const std::string bundle = contents_of(std::ifstream(chosen ? chosen : X509_get_default_cert_file()));
  return shared_trust("system " + bundle, [](X509_STORE* store) { must(X509_STORE_set_default_paths(store)); });
}

}  // namespace culvert::tls
