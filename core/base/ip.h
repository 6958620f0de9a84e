#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "core/base/bytes.h"

namespace culvert {

// IPv4 is held in its IPv4-mapped form, so a client is the same however it reached us.
struct IpAddress {
  std::array<uint8_t, 16> octets{};

  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress from_bytes(Bytes network_order);  // 4 or 16 of them

  bool is_v4() const;
  Bytes bytes() const;  // 4 or 16
  std::string to_string() const;
  void write_to(std::string& text) const;  // the same, in place of what `text` holds

  auto operator<=>(const IpAddress&) const = default;
};

// One end of a TCP connection. The default value stands for the peer of a Unix socket, which has no address.
struct Endpoint {
  IpAddress ip;
  uint16_t port = 0;

  bool known() const { return *this != Endpoint{}; }
  std::string to_string() const;  // 1.2.3.4:5, [::1]:5 or unix

  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace culvert
