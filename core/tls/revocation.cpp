#include "core/tls/revocation.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/tls/certificate.h"

namespace culvert::tls {
namespace {

enum class Signer : uint8_t { unknown, namesake, trusted };

Signer signer_of(X509_CRL* list, const Certificates& authorities) {
  Signer signer = Signer::unknown;
  for (int i = 0; i < sk_X509_num(authorities.get()) && signer != Signer::trusted; ++i) {
    const X509* authority = sk_X509_value(authorities.get(), i);
    if (X509_NAME_cmp(X509_get_subject_name(authority), X509_CRL_get_issuer(list)) != 0) continue;
    signer = X509_CRL_verify(list, X509_get0_pubkey(authority)) == 1 ? Signer::trusted : Signer::namesake;
  }
  ERR_clear_error();
  return signer;
}

}  // namespace

Revocations::Revocations(const std::filesystem::path& file)
    : file_(printable(file.string())), lists_(load_revocation_lists(file)) {
  // The first look-up sorts a list, which must not fall to a worker.
  const std::unique_ptr<ASN1_INTEGER, void (*)(ASN1_INTEGER*)> serial(must(ASN1_INTEGER_new()), ASN1_INTEGER_free);
  for (int i = 0; i < sk_X509_CRL_num(lists_.get()); ++i) {
    X509_CRL_get0_by_serial(sk_X509_CRL_value(lists_.get(), i), nullptr, serial.get());
  }
}

// The lists stay out of the store, which other contexts share.
void Revocations::enforce_in(SSL_CTX* context) { SSL_CTX_set_cert_verify_callback(context, verify, this); }

int Revocations::verify(X509_STORE_CTX* verification, void* self) {
  X509_STORE_CTX_set0_crls(verification, static_cast<const Revocations*>(self)->lists_.get());
  X509_STORE_CTX_set_flags(verification, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
  return X509_verify_cert(verification) == 1;
}

std::vector<std::string> Revocations::review(const Trust& trust, bool is_system_trust) const {
  const Certificates authorities(must(X509_STORE_get1_all_certs(trust.store.get())));
  std::vector<std::string> warnings;
  Signer best = Signer::unknown;
  std::string issuer;
  for (int i = 0; i < sk_X509_CRL_num(lists_.get()); ++i) {
    X509_CRL* list = sk_X509_CRL_value(lists_.get(), i);
    const std::string name = quoted_name(X509_CRL_get_issuer(list));
    if (const Signer signer = signer_of(list, authorities); i == 0 || signer > best) {
      best = signer;
      issuer = name;
    }
    if (const ASN1_TIME* due = X509_CRL_get0_nextUpdate(list); due && X509_cmp_current_time(due) < 0) {
      warnings.push_back(
          fmt::format("{}: the revocation list of {} expired on {}; without a newer one, every "
                      "certificate of that CA is refused",
                      file_, name, time_text(due)));
    }
  }
  if (best == Signer::namesake) {
    throw std::runtime_error(fmt::format(
        "{}: the revocation list of {} was not signed by the key of the trusted CA of that name", file_, issuer));
  }
  if (best == Signer::unknown && !is_system_trust) {
    warnings.push_back(
        fmt::format("{}: it has no revocation list from a trusted CA, so peers are refused unless their "
                    "certificate is from an intermediate with a list here, such as {}",
                    file_, issuer));
  }
  return warnings;
}

bool excuse_missing_list(X509_STORE_CTX* verification) {
  if (X509_STORE_CTX_get_error(verification) != X509_V_ERR_UNABLE_TO_GET_CRL) return false;
  const bool has_issuer = sk_X509_num(X509_STORE_CTX_get0_chain(verification)) > 1;
  if (X509_STORE_CTX_get_error_depth(verification) == 0 && has_issuer) return false;
  X509_STORE_CTX_set_error(verification, X509_V_OK);
  return true;
}

}  // namespace culvert::tls
