#include "core/base/cidr.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr unsigned kAddressBits = 128;

[[noreturn]] void refuse_range(std::string_view text, std::string_view cause) {
  throw std::invalid_argument(fmt::format("bad address range \"{}\": {}", printable(text), cause));
}

}  // namespace

Cidr Cidr::parse(std::string_view text) {
  const size_t slash = text.find('/');
  std::string_view address = text.substr(0, slash);
  if (address.starts_with('[') && address.ends_with(']')) address = address.substr(1, address.size() - 2);
  const std::optional<IpAddress> ip = IpAddress::parse(address);
  if (!ip) refuse_range(text, "write an IP address, alone or as in 10.0.0.0/8 or fd00::/8");

  const unsigned width = address.find(':') == std::string_view::npos ? 32 : kAddressBits;
  unsigned bits = width;
  if (slash != std::string_view::npos) {
    const auto [end, error] = std::from_chars(text.begin() + slash + 1, text.end(), bits);
    if (error != std::errc() || end != text.end() || bits > width) {
      refuse_range(text, fmt::format("the length after the slash must be a number from 0 to {}", width));
    }
  }
  Cidr range{*ip, *ip};
  for (unsigned bit = kAddressBits - width + bits; bit < kAddressBits; ++bit) {
    range.first.octets[bit / 8] &= ~(0x80 >> bit % 8);
    range.last.octets[bit / 8] |= 0x80 >> bit % 8;
  }
  return range;
}

CidrSet::CidrSet(std::span<const Cidr> ranges) {
  std::vector<Cidr> sorted(ranges.begin(), ranges.end());
  std::ranges::sort(sorted, {}, &Cidr::first);
  for (const Cidr& range : sorted) {
    std::vector<Cidr>& family = range.first.is_v4() ? v4_ : v6_;
    if (family.empty() || family.back().last < range.first) family.push_back(range);
    family.back().last = std::max(family.back().last, range.last);
  }
}

bool CidrSet::contains(const IpAddress& ip) const {
  const std::vector<Cidr>& family = ip.is_v4() ? v4_ : v6_;
  const auto range = std::ranges::lower_bound(family, ip, {}, &Cidr::last);
  return range != family.end() && range->first <= ip;
}

}  // namespace culvert
