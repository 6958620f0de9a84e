#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace culvert {

struct KeyPair {
  std::filesystem::path cert;
  std::filesystem::path key;

  auto operator<=>(const KeyPair&) const = default;
};

enum class TlsProtocol : uint8_t { v1_2, v1_3 };

// What listeners and upstreams alike demand of a peer.
struct TlsPolicy {
  TlsProtocol min_version = TlsProtocol::v1_2;
  std::string ciphers{};  // in OpenSSL's syntax; the defaults if empty
  std::optional<std::filesystem::path> crl{};

  auto operator<=>(const TlsPolicy&) const = default;
};

struct TlsServerSpec {
  std::vector<KeyPair> certificates{};  // chosen by SNI; the first is the default
  std::optional<std::filesystem::path> client_ca{};
  std::vector<std::string> client_names{};
  std::vector<std::string> alpn{};
  TlsPolicy policy{};

  auto operator<=>(const TlsServerSpec&) const = default;
};

struct TlsClientSpec {
  std::optional<std::filesystem::path> ca{};  // the system's roots without it
  std::optional<std::string> server_name{};
  std::optional<KeyPair> identity{};
  std::vector<std::string> alpn{};
  bool verify = true;
  std::string starttls{};  // the protocol in which the server is asked first, if any
  TlsPolicy policy{};

  auto operator<=>(const TlsClientSpec&) const = default;
};

}  // namespace culvert
