#include "core/tls/certificate.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/base/ip.h"
#include "core/base/text.h"

namespace culvert::tls {
namespace {

constexpr size_t kLongestQuotedName = 200;

Bytes text_of(const ASN1_STRING* text) { return as_bytes(ASN1_STRING_get0_data(text), ASN1_STRING_length(text)); }

std::string shortened(Bytes text) {
  return printable(text.substr(0, kLongestQuotedName)) + (text.size() > kLongestQuotedName ? "..." : "");
}

std::tm calendar_time(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return parts;
}

std::string wrong_name(const X509* certificate, X509_VERIFY_PARAM* wanted) {
  std::vector<std::string> names = host_names(certificate);
  std::ranges::move(alternative_names(certificate, {GEN_IPADD}), std::back_inserter(names));
  const std::string actual = shortened(fmt::format("{}", fmt::join(names, ", ")));
  if (const char* host = X509_VERIFY_PARAM_get0_host(wanted, 0)) {
    return fmt::format("has the wrong name: it is for {}, not {}", actual, printable(host));
  }
  char* const ip = must(X509_VERIFY_PARAM_get1_ip_asc(wanted));
  std::string text = fmt::format("has the wrong name: it is for {}, not the address {}; set server_name", actual, ip);
  OPENSSL_free(ip);
  return text;
}

std::string unusable_list(const X509* certificate, std::string_view fault) {
  return fmt::format("cannot be checked: the revocation list of its issuer, {}, {}",
                     quoted_name(X509_get_issuer_name(certificate)), fault);
}

std::string fault_of(const X509* certificate, X509_STORE_CTX* verification) {
  const X509_CRL* list = X509_STORE_CTX_get0_current_crl(verification);
  switch (const int error = X509_STORE_CTX_get_error(verification)) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return "expired on " + time_text(X509_get0_notAfter(certificate));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return "is not valid until " + time_text(X509_get0_notBefore(certificate));
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
      return fmt::format("has an unknown CA as its issuer, {}", quoted_name(X509_get_issuer_name(certificate)));
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      return "is self-signed and not trusted";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return wrong_name(certificate, X509_STORE_CTX_get0_param(verification));
    case X509_V_ERR_CERT_REVOKED:
      return "has been revoked";
    case X509_V_ERR_UNABLE_TO_GET_CRL:
      return unusable_list(certificate, "is not in crl");
    case X509_V_ERR_CRL_HAS_EXPIRED:
      return unusable_list(certificate,
                           list ? "expired on " + time_text(X509_CRL_get0_nextUpdate(list)) : "has expired");
    case X509_V_ERR_CRL_NOT_YET_VALID:
      return unusable_list(certificate, "is not valid yet");
    case X509_V_ERR_CRL_SIGNATURE_FAILURE:
      return unusable_list(certificate, "was signed by another key");
    case X509_V_ERR_APPLICATION_VERIFICATION:
      return "has no name that is in client_names";
    default:
      return fmt::format("failed verification: {}", X509_verify_cert_error_string(error));
  }
}

}  // namespace

std::string quoted_name(const X509_NAME* name) {
  const Owned<BIO> text(must(BIO_new(BIO_s_mem())));
  X509_NAME_print_ex(text.get(), name, 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(text.get(), &data);
  return fmt::format("\"{}\"", shortened({data, size}));
}

std::string time_text(const ASN1_TIME* time) { return fmt::format("{:%F %T} UTC", calendar_time(time)); }

std::vector<std::string> common_names(const X509* certificate) {
  std::vector<std::string> names;
  const X509_NAME* subject = X509_get_subject_name(certificate);
  for (int at = -1; (at = X509_NAME_get_index_by_NID(subject, NID_commonName, at)) >= 0;) {
    unsigned char* text = nullptr;
    const int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    if (size > 0) names.emplace_back(as_bytes(text, size));
    OPENSSL_free(text);
  }
  return names;
}

std::vector<std::string> alternative_names(const X509* certificate, std::initializer_list<int> types) {
  std::vector<std::string> names;
  const Owned<GENERAL_NAMES> all(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (int i = 0; i < sk_GENERAL_NAME_num(all.get()); ++i) {
    int type = 0;
    const void* value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(all.get(), i), &type);
    if (std::ranges::find(types, type) == types.end()) continue;
    const Bytes text = text_of(static_cast<const ASN1_STRING*>(value));
    if (type != GEN_IPADD) {
      names.emplace_back(text);
    } else if (text.size() == 4 || text.size() == 16) {
      names.push_back(IpAddress::from_bytes(text).to_string());
    }
  }
  return names;
}

std::vector<std::string> host_names(const X509* certificate) {
  std::vector<std::string> names = alternative_names(certificate, {GEN_DNS});
  return names.empty() ? common_names(certificate) : names;
}

std::chrono::system_clock::time_point expiry_of(const X509* certificate) {
  using std::chrono::system_clock;
  std::tm parts = calendar_time(X509_get0_notAfter(certificate));
  // "Never" is written as the year 9999, which the clock cannot hold.
  const time_t latest = system_clock::to_time_t(system_clock::time_point::max());
  return system_clock::from_time_t(std::clamp<time_t>(timegm(&parts), 0, latest));
}

bool has_expired(const X509* certificate) { return expiry_of(certificate) <= std::chrono::system_clock::now(); }

std::string fingerprint_of(const X509* certificate) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  must(X509_digest(certificate, EVP_sha256(), digest.data(), nullptr));
  return std::string(as_bytes(digest.data(), digest.size()));
}

std::string explain_rejection(X509_STORE_CTX* verification) {
  const X509* certificate = X509_STORE_CTX_get_current_cert(verification);
  if (!certificate) certificate = X509_STORE_CTX_get0_cert(verification);
  return fmt::format("certificate {} {}", quoted_name(X509_get_subject_name(certificate)),
                     fault_of(certificate, verification));
}

}  // namespace culvert::tls
