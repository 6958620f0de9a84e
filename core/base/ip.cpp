#include "core/base/ip.h"

#include <arpa/inet.h>
#include <fmt/compile.h>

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
  std::string text;
  write_to(text);
  return text;
}

void IpAddress::write_to(std::string& text) const {
  std::array<char, INET6_ADDRSTRLEN> room{};
  if (is_v4()) {
    // inet_ntop() takes five times as long.
    const uint8_t* const v4 = &octets[kMappedPrefix.size()];
    text.assign(room.data(), fmt::format_to(room.data(), FMT_COMPILE("{}.{}.{}.{}"), v4[0], v4[1], v4[2], v4[3]));
  } else {
    text = inet_ntop(AF_INET6, octets.data(), room.data(), room.size());
  }
}

std::string Endpoint::to_string() const {
  if (!known()) return "unix";
  return ip.is_v4() ? fmt::format("{}:{}", ip.to_string(), port) : fmt::format("[{}]:{}", ip.to_string(), port);
}

}  // namespace culvert
