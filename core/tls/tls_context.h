#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace culvert {

struct KeyPair {
  std::filesystem::path cert;
  std::filesystem::path key;
};

struct TlsServerSpec {
  std::vector<KeyPair> certificates{};  // chosen by SNI; the first is the default
  std::optional<std::filesystem::path> client_ca{};
  std::vector<std::string> client_names{};
  std::vector<std::string> alpn{};
};

struct TlsClientSpec {
  std::optional<std::filesystem::path> ca{};  // the system's roots without it
  std::optional<std::string> server_name{};
  std::optional<KeyPair> identity{};
  std::vector<std::string> alpn{};
  bool verify = true;
};

struct CertificateInfo {
  std::filesystem::path file;
  std::chrono::system_clock::time_point expires;
};

// Loaded certificates and settings. Immutable, and shared by all workers.
class TlsContext {
 public:
  // These throw std::runtime_error, which names the file and the cause.
  static std::shared_ptr<const TlsContext> for_server(const TlsServerSpec& spec);
  static std::shared_ptr<const TlsContext> for_client(const TlsClientSpec& spec);

  const std::vector<CertificateInfo>& certificates() const;
};

}  // namespace culvert
