#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/faults.h"
#include "core/net/address_range.h"

namespace culvert::config {

// The addresses that the daemon will listen on.
class Bindings {
 public:
  static constexpr size_t kMost = 65536;

  struct Claim {
    AddressRange range;
    Position at;
  };

  // Returns an earlier claim that this one collides with. Throws std::invalid_argument past kMost addresses.
  std::optional<Claim> claim(const Claim& wanted);

 private:
  struct Port {
    size_t claim = 0;
    bool wildcard = false;
  };

  std::optional<size_t> claim_one(const Address& address, size_t claim);

  std::vector<Claim> claims_;
  std::map<Address, size_t> exact_;
  std::map<std::pair<uint16_t, bool>, Port> ports_;  // by number, and whether it is IPv4
};

}  // namespace culvert::config
