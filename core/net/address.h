#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/ip.h"

namespace culvert {

// Where to listen or connect, as the configuration names it.
struct Address {
  enum class Kind : uint8_t { ip, any, host, path, service };

  Kind kind = Kind::ip;
  IpAddress ip{};      // ip
  uint16_t port = 0;   // all but path and service
  std::string name{};  // host, path, service

  // HOST:PORT, [::1]:PORT, :PORT, unix:PATH or srv:NAME. Throws std::invalid_argument with the cause.
  static Address parse(std::string_view text);
  // A host name or an IP address with no port, as under `port: same`. Nothing for any other text.
  static std::optional<Address> parse_host(std::string_view text);
  static Address of(const Endpoint& endpoint) { return {.ip = endpoint.ip, .port = endpoint.port}; }

  bool needs_dns() const { return kind == Kind::host || kind == Kind::service; }
  bool lacks_port() const { return port == 0 && (kind == Kind::ip || kind == Kind::host); }
  std::string to_string() const;

  auto operator<=>(const Address&) const = default;
};

// An address as system calls take and give it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  SocketAddress() = default;
  explicit SocketAddress(const Address& address);  // of any kind but host and service

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  int family() const { return storage.ss_family; }
  Endpoint endpoint() const;
  Address address() const;
};

}  // namespace culvert
