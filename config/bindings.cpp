#include "config/bindings.h"

#include <fmt/core.h>

#include <stdexcept>

namespace culvert::config {

std::optional<Bindings::Claim> Bindings::claim(const Claim& wanted) {
  claims_.push_back(wanted);
  for (size_t index = 0; index < wanted.range.size(); ++index) {
    const Address address = wanted.range.with_port(wanted.range.first.port + index);
    if (const auto earlier = claim_one(address, claims_.size() - 1)) return claims_[*earlier];
    if (exact_.size() > kMost) {
      throw std::invalid_argument(fmt::format("culvert listens on at most {} addresses and ports in all", kMost));
    }
  }
  return std::nullopt;
}

std::optional<size_t> Bindings::claim_one(const Address& address, size_t claim) {
  if (const auto [earlier, fresh] = exact_.emplace(address, claim); !fresh) return earlier->second;
  if (address.kind == Address::Kind::path) return std::nullopt;
  const bool any = address.kind == Address::Kind::any;
  const bool wildcard = any || address.ip.bytes().find_first_not_of('\0') == Bytes::npos;
  for (const bool v4 : {true, false}) {
    if (!any && v4 != address.ip.is_v4()) continue;
    const auto [earlier, fresh] = ports_.emplace(std::pair(address.port, v4), Port{claim, wildcard});
    if (!fresh && (wildcard || earlier->second.wildcard)) return earlier->second.claim;
  }
  return std::nullopt;
}

}  // namespace culvert::config
