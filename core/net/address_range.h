#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/net/address.h"

namespace culvert {

// An address, and the ports that follow its own.
struct AddressRange {
  Address first{};
  uint16_t further_ports = 0;

  size_t size() const { return further_ports + size_t{1}; }
  bool has_port(uint16_t port) const { return port >= first.port && port - first.port <= further_ports; }
  Address with_port(uint16_t port) const;
  std::vector<Address> addresses() const;

  std::string to_string() const;  // as in 127.0.0.1:50000-50100
};

// With a comma and a space between them.
std::string to_string(std::span<const AddressRange> ranges);

}  // namespace culvert
