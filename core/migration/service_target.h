#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/ip.h"

namespace culvert {

// One SRV record, with the addresses of its host.
struct ServiceTarget {
  uint16_t priority = 0;
  std::string host{};  // in lower case, with no final dot
  uint16_t port = 0;
  uint16_t weight = 0;
  std::vector<IpAddress> addresses{};  // sorted

  auto operator<=>(const ServiceTarget&) const = default;
};

}  // namespace culvert
