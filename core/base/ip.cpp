#include "core/base/ip.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace culvert {
namespace {

constexpr std::array<uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  std::array<char, 16> raw{};
  if (inet_pton(AF_INET, terminated.c_str(), raw.data()) == 1) return from_bytes({raw.data(), 4});
  if (inet_pton(AF_INET6, terminated.c_str(), raw.data()) == 1) return from_bytes({raw.data(), 16});
  return std::nullopt;
}

IpAddress IpAddress::from_bytes(Bytes network_order) {
  IpAddress ip;
  std::ranges::copy(kMappedPrefix, ip.octets.begin());
  std::ranges::copy_backward(network_order, ip.octets.end());
  return ip;
}

bool IpAddress::is_v4() const { return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), octets.begin()); }

Bytes IpAddress::bytes() const {
  return Bytes(reinterpret_cast<const char*>(octets.data()), octets.size()).substr(is_v4() ? kMappedPrefix.size() : 0);
}

std::string IpAddress::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes().data(), text.data(), text.size());
}

std::string Endpoint::to_string() const {
  if (!known()) return "unix";
  return ip.is_v4() ? fmt::format("{}:{}", ip.to_string(), port) : fmt::format("[{}]:{}", ip.to_string(), port);
}

}  // namespace culvert
