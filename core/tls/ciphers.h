#pragma once

#include "core/spec/tls_spec.h"
#include "core/tls/openssl.h"

namespace culvert::tls {

// Narrows `context` to the versions and ciphers of `policy`, and returns warnings. Throws std::runtime_error if none
// would be left.
std::vector<std::string> limit_versions_and_ciphers(SSL_CTX* context, const TlsPolicy& policy);

}  // namespace culvert::tls
