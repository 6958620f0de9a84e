#include "core/tls/ciphers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "core/base/text.h"

namespace culvert::tls {
namespace {

// OpenSSL has one list for TLS 1.3 and another for older versions, and each ignores the names of the other.
struct CipherLists {
  std::vector<std::string> rules;  // for TLS 1.2
  std::vector<std::string> suites;
  std::vector<std::string> excluded_suites;
  std::vector<std::string> unknown;
  bool names_older_cipher = false;
};

std::string with_colons(const std::vector<std::string>& names) { return fmt::format("{}", fmt::join(names, ":")); }

CipherLists split_by_version(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter == ':' || letter == ',' || letter == ';'; }, ' ');
  const Owned<SSL_CTX> trial(must(SSL_CTX_new(TLS_method())));
  CipherLists lists;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const std::string sign = word.find_first_of("!-+") == 0 ? word.substr(0, 1) : "";
    std::string name = word.substr(sign.size());
    // It gives OpenSSL's name for a standard one. Only the suites of TLS 1.3 have no other.
    const std::string own_name = name.starts_with("TLS_") ? OPENSSL_cipher_name(name.c_str()) : "(NONE)";
    if (own_name == name) {
      (sign.empty() || sign == "+" ? lists.suites : lists.excluded_suites).push_back(name);
      continue;
    }
    if (own_name != "(NONE)") name = own_name;
    lists.rules.push_back(sign + name);
    if (!sign.empty() || name.starts_with('@')) continue;
    lists.names_older_cipher = true;
    if (SSL_CTX_set_cipher_list(trial.get(), name.c_str()) != 1) lists.unknown.push_back(printable(word));
  }
  return lists;
}

// The names of the context's ciphers, either for TLS 1.3 or for older versions.
std::vector<std::string> ciphers_of(const SSL_CTX* context, bool for_tls_1_3) {
  std::vector<std::string> names;
  const STACK_OF(SSL_CIPHER)* all = SSL_CTX_get_ciphers(context);
  for (int i = 0; i < sk_SSL_CIPHER_num(all); ++i) {
    const SSL_CIPHER* cipher = sk_SSL_CIPHER_value(all, i);
    if ((SSL_CIPHER_get_kx_nid(cipher) == NID_kx_any) == for_tls_1_3) names.emplace_back(SSL_CIPHER_get_name(cipher));
  }
  return names;
}

[[noreturn]] void refuse_ciphers(const std::string& list) {
  ERR_clear_error();
  throw std::runtime_error(
      fmt::format("ciphers \"{}\" selects no cipher; `openssl ciphers -v` lists their names", printable(list)));
}

void set_suites(SSL_CTX* context, const CipherLists& lists) {
  std::vector<std::string> suites = lists.suites.empty() ? ciphers_of(context, true) : lists.suites;
  std::erase_if(suites, [&](const std::string& name) { return std::ranges::count(lists.excluded_suites, name) > 0; });
  if (suites.empty()) throw std::runtime_error("ciphers leaves no suite for TLS 1.3, which cannot be turned off");
  if (SSL_CTX_set_ciphersuites(context, with_colons(suites).c_str()) != 1) refuse_ciphers(with_colons(suites));
}

void set_older_ciphers(SSL_CTX* context, const CipherLists& lists) {
  // A list that only takes away starts from our defaults.
  std::vector<std::string> rules = lists.names_older_cipher ? std::vector<std::string>() : ciphers_of(context, false);
  rules.insert(rules.end(), lists.rules.begin(), lists.rules.end());
  rules.emplace_back("!aNULL");  // with those, no certificate is checked
  if (SSL_CTX_set_cipher_list(context, with_colons(rules).c_str()) != 1) refuse_ciphers(with_colons(lists.rules));
  SSL_CTX_set_dh_auto(context, 1);  // or a listener would pass over the DHE ciphers
  SSL_CTX_clear_options(context, lists.names_older_cipher ? SSL_OP_PRIORITIZE_CHACHA : 0);
}

}  // namespace

std::vector<std::string> limit_versions_and_ciphers(SSL_CTX* context, const TlsPolicy& policy) {
  const bool needs_1_3 = policy.min_version == TlsProtocol::v1_3;
  if (needs_1_3) SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  if (policy.ciphers.empty()) return {};

  const CipherLists lists = split_by_version(policy.ciphers);
  set_suites(context, lists);
  if (!lists.rules.empty()) set_older_ciphers(context, lists);
  if (!lists.suites.empty() && !lists.names_older_cipher) SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  ERR_clear_error();

  std::vector<std::string> warnings;
  if (!lists.unknown.empty()) {
    warnings.push_back(
        fmt::format("ciphers names what this OpenSSL does not have: {}", fmt::join(lists.unknown, ", ")));
  }
  if (needs_1_3 && lists.names_older_cipher && lists.suites.empty()) {
    warnings.emplace_back("ciphers has no effect, since it names no suite of TLS 1.3, such as TLS_AES_256_GCM_SHA384");
  }
  return warnings;
}

}  // namespace culvert::tls
