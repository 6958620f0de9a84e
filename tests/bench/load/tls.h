#pragma once

#include <openssl/ssl.h>

#include "options.h"

namespace load {

// Each gives null if its side has no TLS. A context lasts as long as the process.
SSL_CTX* client_context(const Options& options);
SSL_CTX* server_context(const Options& options);

}  // namespace load
