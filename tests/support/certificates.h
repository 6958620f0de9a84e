#pragma once

#include <string>
#include <vector>

#include "tests/support/files.h"

namespace culvert::test {

// The paths of two PEM files.
struct Certificate {
  std::string cert;
  std::string key;
};

struct CertificateOptions {
  // Host names, IP addresses, mail addresses or URIs. The first is also the common name, unless one is given.
  std::vector<std::string> names{};
  std::string common_name{};
  int first_day = -1;  // from now
  int last_day = 30;
  int extra_seconds = 0;  // after the last day
  int rsa_bits = 0;       // 0 is ECDSA on P-256
  std::string passphrase{};
};

// A certificate authority made on the spot. Its files last as long as it does.
class Authority {
 public:
  // With a parent it is an intermediate, and follows each of its certificates in their files.
  explicit Authority(const std::string& name = "Test CA", const Authority* parent = nullptr);

  const std::string& ca() const { return own_.cert; }

  // Each is good for both servers and clients.
  Certificate issue(const CertificateOptions& options);
  Certificate server() { return issue({.names = {"localhost", "127.0.0.1", "::1"}}); }
  Certificate server(const std::string& name) { return issue({.names = {name}}); }
  Certificate client(const std::string& name = "client.test") { return issue({.names = {name}}); }
  Certificate expired() { return issue({.names = {"localhost", "127.0.0.1"}, .first_day = -9, .last_day = -2}); }
  Certificate wrong_name() { return server("wrong.test"); }

  // The path of a revocation list that names these, and is valid until that day from now.
  std::string revoke(const std::vector<std::string>& certificates, int last_day = 7);

 private:
  Certificate make(const CertificateOptions& options, const Authority* signer, bool is_authority);

  TempDir folder_;
  int made_ = 0;
  Certificate own_;
  std::string chain_;
};

}  // namespace culvert::test
