#pragma once

#include <optional>

#include "core/tls/openssl.h"

// Why a session failed, in words for the log. They never quote the peer's bytes.
namespace culvert::tls {

// If these first bytes from the peer cannot start TLS, what they seem to be instead.
std::optional<std::string> explain_if_not_tls(const SSL* ssl, Bytes first_bytes);

// The alert from the peer that made the last call fail, if one did.
std::optional<int> received_alert();
bool is_about_certificate(int alert);

// For the call that has just failed. Empties this thread's error queue.
std::string explain_failure(const SSL* ssl);

const char* peer_of(const SSL* ssl);  // "the client" or "the server"

}  // namespace culvert::tls
