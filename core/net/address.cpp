#include "core/net/address.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>
#include <stdexcept>

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";
constexpr std::string_view kServicePrefix = "srv:";
constexpr size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;
constexpr size_t kLongestHostName = 254;

[[noreturn]] void refuse(std::string_view text, std::string_view cause) {
  throw std::invalid_argument(fmt::format("bad address \"{}\": {}", printable(text), cause));
}

bool only(std::string_view text, std::string_view allowed) {
  return text.find_first_not_of(allowed) == std::string_view::npos;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

uint16_t parse_port(std::string_view text, std::string_view digits) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (error != std::errc() || end != digits.end() || port == 0)
    refuse(text, "the port must be a number from 1 to 65535");
  return port;
}

bool is_dialable_name(std::string_view lower) {
  return lower.size() <= kLongestHostName && only(lower, "abcdefghijklmnopqrstuvwxyz0123456789.-_");
}

std::string parse_host_name(std::string_view text, std::string_view host) {
  std::string name = lower_case(host);
  if (!is_dialable_name(name)) refuse(text, "not a host name");
  return name;
}

}  // namespace

Address Address::parse(std::string_view text) {
  if (lower_case(text.substr(0, kUnixPrefix.size())) == kUnixPrefix) {
    const std::string_view path = text.substr(kUnixPrefix.size());
    if (path.empty() || path.find('\0') != std::string_view::npos) refuse(text, "write unix:PATH");
    if (path.size() > kLongestPath) refuse(text, fmt::format("a socket's path has at most {} bytes", kLongestPath));
    return {.kind = Kind::path, .name = std::string(path)};
  }
  // With only a port behind it, "srv" is a host's name.
  if (lower_case(text).starts_with(kServicePrefix) && !only(text.substr(kServicePrefix.size()), "0123456789")) {
    const std::string_view name = text.substr(kServicePrefix.size());
    if (name.find(':') != std::string_view::npos) refuse(text, "write srv:NAME; the SRV records give the ports");
    return {.kind = Kind::service, .name = parse_host_name(text, name)};
  }
  if (!text.empty() && only(text, "0123456789")) {
    refuse(text, fmt::format("a bare port is ambiguous; write 127.0.0.1:{0} for this machine only, or :{0} for every "
                             "interface",
                             text));
  }
  if (text.find("://") != std::string_view::npos) refuse(text, "write HOST:PORT, with no scheme");
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) refuse(text, "the port is missing; write HOST:PORT");
  const uint16_t port = parse_port(text, text.substr(colon + 1));
  const std::string_view host = text.substr(0, colon);
  if (host.empty()) return {.kind = Kind::any, .port = port};
  if (host == "*") refuse(text, fmt::format("write :{} for every interface", port));

  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (!bracketed && host.find(':') != std::string_view::npos) refuse(text, "write IPv6 in brackets, as \"[::1]:PORT\"");
  if (const auto ip = IpAddress::parse(bracketed ? host.substr(1, host.size() - 2) : host)) return of({*ip, port});
  if (bracketed || only(host, "0123456789.")) refuse(text, "not an IP address");
  return {.kind = Kind::host, .port = port, .name = parse_host_name(text, host)};
}

std::optional<Address> Address::parse_host(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (const auto ip = IpAddress::parse(bracketed ? text.substr(1, text.size() - 2) : text)) return of({*ip, 0});
  std::string name = lower_case(text);
  if (only(name, "0123456789.") || !is_dialable_name(name)) return std::nullopt;
  return Address{.kind = Kind::host, .name = std::move(name)};
}

std::string Address::to_string() const {
  if (lacks_port()) return kind == Kind::ip ? ip.to_string() : name;
  if (kind == Kind::ip) return Endpoint{ip, port}.to_string();
  if (kind == Kind::service) return fmt::format("{}{}", kServicePrefix, name);
  return kind == Kind::path ? fmt::format("{}{}", kUnixPrefix, name) : fmt::format("{}:{}", name, port);
}

SocketAddress::SocketAddress(const Address& address) {
  const auto store = [this](const auto& value) {
    std::memcpy(&storage, &value, sizeof value);
    size = sizeof value;
  };
  const Bytes ip = address.ip.bytes();
  if (address.kind == Address::Kind::path) {
    sockaddr_un local{.sun_family = AF_UNIX, .sun_path = {}};
    address.name.copy(local.sun_path, kLongestPath);
    store(local);
  } else if (address.ip.is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(address.port)};
    std::memcpy(&v4.sin_addr, ip.data(), sizeof v4.sin_addr);
    store(v4);
  } else {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
    std::memcpy(&v6.sin6_addr, ip.data(), sizeof v6.sin6_addr);
    store(v6);
  }
}

Endpoint SocketAddress::endpoint() const {
  const auto endpoint = [](const auto& ip, uint16_t port) {
    return Endpoint{IpAddress::from_bytes({reinterpret_cast<const char*>(&ip), sizeof ip}), ntohs(port)};
  };
  if (family() == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(&storage);
    return endpoint(v4->sin_addr, v4->sin_port);
  }
  if (family() == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(&storage);
    return endpoint(v6->sin6_addr, v6->sin6_port);
  }
  return {};
}

Address SocketAddress::address() const {
  if (family() != AF_UNIX) return Address::of(endpoint());
  return {.kind = Address::Kind::path, .name = reinterpret_cast<const sockaddr_un*>(&storage)->sun_path};
}

}  // namespace culvert
