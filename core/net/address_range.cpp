#include "core/net/address_range.h"

#include <fmt/core.h>

namespace culvert {

Address AddressRange::with_port(uint16_t port) const {
  Address address = first;
  address.port = port;
  return address;
}

std::vector<Address> AddressRange::addresses() const {
  std::vector<Address> all(size(), first);
  for (size_t index = 0; index < all.size(); ++index) all[index].port += index;
  return all;
}

std::string AddressRange::to_string() const {
  return further_ports == 0 ? first.to_string() : fmt::format("{}-{}", first.to_string(), first.port + further_ports);
}

std::string to_string(std::span<const AddressRange> ranges) {
  std::string text;
  for (const AddressRange& range : ranges) text += (text.empty() ? "" : ", ") + range.to_string();
  return text;
}

}  // namespace culvert
