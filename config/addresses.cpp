#include "config/addresses.h"

#include <fmt/core.h>

#include "config/context.h"
#include "config/scalars.h"

namespace culvert::config {
namespace {

constexpr uint16_t kDnsPort = 53;

Address parse_address(std::string_view text, const std::filesystem::path& folder) {
  Address address = Address::parse(text);
  if (address.kind != Address::Kind::path) return address;
  return Address::parse("unix:" + absolute_path(address.name, folder).string());  // which checks the new length
}

Address claimed(const Address& address, const Value& value) {
  if (const auto line = value.context().bindings.claim(address, value.position().line)) {
    value.fail(fmt::format("{} collides with the address on line {}", quote(address.to_string()), *line));
  }
  return address;
}

}  // namespace

std::optional<uint32_t> Bindings::claim(const Address& address, uint32_t line) {
  if (const auto [earlier, fresh] = exact_.emplace(address, line); !fresh) return earlier->second;
  if (address.kind == Address::Kind::path) return std::nullopt;
  const bool any = address.kind == Address::Kind::any;
  const bool wildcard = any || address.ip.bytes().find_first_not_of('\0') == Bytes::npos;
  for (const bool v4 : {true, false}) {
    if (!any && v4 != address.ip.is_v4()) continue;
    const auto [earlier, fresh] = ports_.emplace(std::pair(address.port, v4), Port{line, wildcard});
    if (!fresh && (wildcard || earlier->second.wildcard)) return earlier->second.line;
  }
  return std::nullopt;
}

std::filesystem::path absolute_path(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::filesystem::path result;
  for (const std::filesystem::path& part : folder / path) {
    if (part != ".") result /= part;
  }
  return result;
}

Address parse_listen_address(std::string_view text, const std::filesystem::path& folder) {
  Address address = parse_address(text, folder);
  if (address.kind == Address::Kind::service) throw std::invalid_argument("srv:NAME is for servers; write IP:PORT");
  if (address.kind != Address::Kind::host) return address;
  if (address.name == "localhost") return Address::parse(fmt::format("127.0.0.1:{}", address.port));
  throw std::invalid_argument(
      fmt::format("cannot listen on the name {}; write an IP address, or :{} for every interface", quote(address.name),
                  address.port));
}

Address parse_server_address(std::string_view text, const std::filesystem::path& folder) {
  Address address = parse_address(text, folder);
  if (address.kind != Address::Kind::any) return address;
  throw std::invalid_argument(fmt::format("a server needs a host, as in 127.0.0.1:{}", address.port));
}

Address parse_socket_path(std::string_view text, const std::filesystem::path& folder) {
  return parse_address(fmt::format("{}{}", lower(text).starts_with("unix:") ? "" : "unix:", text), folder);
}

Type<Address> listen_address() {
  return then(text(), [](const std::string& written, const Value& value) {
    return claimed(parse_listen_address(written, value.context().folder), value);
  });
}

Type<std::filesystem::path> listen_path() {
  return then(text(), [](const std::string& written, const Value& value) {
    return std::filesystem::path(claimed(parse_socket_path(written, value.context().folder), value).name);
  });
}

Type<Address> server_address() {
  return then(text(), [](const std::string& written, const Value& value) {
    Address address = parse_server_address(written, value.context().folder);
    if (address.kind == Address::Kind::path) value.context().respelled[&value.entry()] = address.to_string();
    return address;
  });
}

Type<Endpoint> dns_server() {
  return then(text(), [](const std::string& written, const Value& value) {
    if (const std::optional<IpAddress> ip = IpAddress::parse(written)) return Endpoint{*ip, kDnsPort};
    const Address address = Address::parse(written);
    if (address.kind != Address::Kind::ip) value.fail_expecting("an IP address, with or without a port");
    return Endpoint{address.ip, address.port};
  });
}

Type<Cidr> cidr() {
  return then(text(), [](const std::string& written, const Value&) { return Cidr::parse(written); });
}

Type<std::filesystem::path> file_path() {
  return then(text(), [](const std::string& written, const Value& value) {
    if (written.find('\0') != std::string::npos) value.fail_expecting("a path");
    return absolute_path(written, value.context().folder);
  });
}

}  // namespace culvert::config
