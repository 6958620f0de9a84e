#pragma once

#include <filesystem>

#include "core/tls/pem.h"

namespace culvert::tls {

// The revocation lists of one file. Immutable, and shared by all workers.
class Revocations {
 public:
  // Throws std::runtime_error, which names the file and the cause.
  explicit Revocations(const std::filesystem::path& file);

  // Has `context`, which this must outlive, check each peer's chain.
  void enforce_in(SSL_CTX* context);

  // Returns warnings of lists that will refuse everyone. Throws if the file can only be meant for other CAs.
  std::vector<std::string> review(const Trust& trust, bool is_system_trust) const;

 private:
  static int verify(X509_STORE_CTX* verification, void* self);

  std::string file_;  // printable
  RevocationLists lists_;
};

// For a verify callback that has been told of a failure. Only the issuer of the peer's own certificate must have a
// list: a root that is kept offline often has none, and a certificate that is trusted by itself has no issuer to ask.
bool excuse_missing_list(X509_STORE_CTX* verification);

}  // namespace culvert::tls
