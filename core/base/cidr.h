#pragma once

#include <span>
#include <vector>

#include "core/base/ip.h"

namespace culvert {

// A range of addresses, of the family of the first: ::/0 holds no IPv4 address.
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

  bool empty() const { return v4_.empty() && v6_.empty(); }
  bool contains(const IpAddress& ip) const;

 private:
  std::vector<Cidr> v4_, v6_;  // sorted and disjoint
};

}  // namespace culvert
