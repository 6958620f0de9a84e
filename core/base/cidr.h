#pragma once

#include <span>
#include <vector>

#include "core/base/ip.h"

namespace culvert {

// A range of addresses.
struct Cidr {
  IpAddress first;
  IpAddress last;

  // ADDRESS or ADDRESS/BITS. Throws std::invalid_argument with the cause.
  static Cidr parse(std::string_view text);
};

class CidrSet {
 public:
  CidrSet() = default;
  explicit CidrSet(std::span<const Cidr> ranges);

  bool empty() const;
  bool contains(const IpAddress& ip) const;
};

}  // namespace culvert
