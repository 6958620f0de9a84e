#include "core/tls/ticket_keys.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>

#include <algorithm>
#include <utility>

namespace culvert::tls {
namespace {

enum TicketVerdict : int8_t { kTicketError = -1, kTicketUnknown, kTicketGood, kTicketGoodButRenew };

void randomise(std::span<unsigned char> bytes) { must(RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) == 1); }

int prepare_ticket(SSL* ssl, unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac,
                   int is_sealing) try {
  static TicketKeys keys;
  static const EVP_CIPHER* const algorithm = must(EVP_CIPHER_fetch(nullptr, "AES-256-CBC", nullptr));
  const TimePoint now = Clock::now();
  std::optional<TicketKeys::Key> key;
  if (is_sealing) {
    key = keys.current(now);
    std::ranges::copy(key->name, name);
    randomise({iv, EVP_MAX_IV_LENGTH});
  } else {
    TicketKeys::Name wanted;
    std::copy_n(name, wanted.size(), wanted.begin());
    key = keys.find(wanted, now);
    if (!key) return kTicketUnknown;
  }
  char digest[] = "SHA256";
  const std::array settings{OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key->mac.data(), key->mac.size()),
                            OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                            OSSL_PARAM_construct_end()};
  must(EVP_MAC_CTX_set_params(mac, settings.data()));
  must(EVP_CipherInit_ex2(cipher, algorithm, key->cipher.data(), iv, is_sealing, nullptr));
  // A TLS 1.3 client uses a ticket only once.
  return !is_sealing && SSL_version(ssl) >= TLS1_3_VERSION ? kTicketGoodButRenew : kTicketGood;
} catch (const std::bad_alloc&) {
  return kTicketError;
}

}  // namespace

TicketKeys::Key TicketKeys::current(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  if (!current_ || now - current_->made >= kSessionLifetime) {
    Key fresh{.made = now};
    randomise(fresh.name);
    randomise(fresh.cipher);
    randomise(fresh.mac);
    previous_ = std::exchange(current_, fresh);
  }
  return *current_;
}

std::optional<TicketKeys::Key> TicketKeys::find(const Name& name, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  for (const std::optional<Key>* key : {&current_, &previous_}) {
    if (*key && (*key)->name == name && now - (*key)->made < 2 * kSessionLifetime) return *key;
  }
  return std::nullopt;
}

void use_process_ticket_keys(SSL_CTX* context) {
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context, prepare_ticket);
  SSL_CTX_set_timeout(context, kSessionLifetime.count());
}

}  // namespace culvert::tls
