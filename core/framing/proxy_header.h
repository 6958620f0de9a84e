#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/ip.h"
#include "core/spec/spec.h"

namespace culvert {

struct ProxiedAddresses {
  Endpoint source;
  Endpoint destination;
  bool operator==(const ProxiedAddresses&) const = default;
};

struct ProxyHeader {
  enum class Status : uint8_t { incomplete, complete, invalid };

  Status status = Status::incomplete;
  size_t size = 0;
  std::optional<ProxiedAddresses> addresses{};  // none for UNKNOWN and LOCAL
  std::string_view error{};                     // static text
};

// Reads a v1 or v2 header from the start of a stream.
ProxyHeader parse_proxy_header(Bytes input);

// With no addresses it says UNKNOWN or LOCAL. Addresses of two families are both written as IPv6.
std::string make_proxy_header(ProxyVersion version, const std::optional<ProxiedAddresses>& addresses);

}  // namespace culvert
