#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/spec/tls_spec.h"

struct ssl_st;

namespace culvert {

struct CertificateInfo {
  std::filesystem::path file;
  std::chrono::system_clock::time_point expires;
};

// What a session and its context tell each other during a handshake.
struct TlsPeer {
  std::string scope{};                 // the listener or server; a session is resumed only within it
  std::string server_name{};           // that a client sent, or that a server must have
  std::string refusal{};               // why the session failed, printable
  bool asked_for_certificate = false;  // a server did
  uint8_t later_records = 0;           // from such a server since a TLS 1.3 handshake, counted up to 2
};

// Loaded certificates and settings. Immutable, and shared by all workers.
class TlsContext {
 public:
  // These throw std::runtime_error, which names the file and the cause.
  static std::shared_ptr<const TlsContext> for_server(const TlsServerSpec& spec);
  static std::shared_ptr<const TlsContext> for_client(const TlsClientSpec& spec);

  virtual ~TlsContext() = default;

  const std::vector<CertificateInfo>& certificates() const { return certificates_; }
  const std::vector<std::string>& warnings() const { return warnings_; }  // about its settings, printable

 protected:
  std::vector<CertificateInfo> certificates_;
  std::vector<std::string> warnings_;

 private:
  friend class TlsSession;

  // A new OpenSSL connection, which the caller owns and `peer` outlives.
  virtual ssl_st* open(TlsPeer& peer) const = 0;
};

}  // namespace culvert
