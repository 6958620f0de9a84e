#pragma once

#include <chrono>
#include <initializer_list>

#include "core/tls/openssl.h"

// What a certificate says. Names are the peer's text: pass them through printable().
namespace culvert::tls {

std::string quoted_name(const X509_NAME* name);  // printable
std::string time_text(const ASN1_TIME* time);

std::vector<std::string> common_names(const X509* certificate);
// Of the given types: GEN_DNS, GEN_IPADD, GEN_EMAIL or GEN_URI.
std::vector<std::string> alternative_names(const X509* certificate, std::initializer_list<int> types);
// The host names that it is for: the common name counts only when there is no other.
std::vector<std::string> host_names(const X509* certificate);

std::chrono::system_clock::time_point expiry_of(const X509* certificate);
bool has_expired(const X509* certificate);
std::string fingerprint_of(const X509* certificate);

// Which certificate failed verification and why, printable.
std::string explain_rejection(X509_STORE_CTX* verification);

}  // namespace culvert::tls
