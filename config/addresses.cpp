#include "config/addresses.h"

#include <fmt/core.h>
#include <re2/re2.h>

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

AddressRange claimed(const AddressRange& range, const Value& value) {
  Context& context = value.context();
  if (const auto earlier = context.bindings.claim({range, value.position()})) {
    value.fail(fmt::format("{} collides with the address {}, {}", quote(range.to_string()),
                           context.faults.place(earlier->at, value.position()), quote(earlier->range.to_string())));
  }
  return range;
}

// As other proxies write it: udp:, udp4@, 514/udp, or addresses with commas between them.
void refuse_other_notations(std::string_view text) {
  static const RE2 kUdp(R"(^udp[46]?[:@]|[/ ]udp$)");
  const std::string written = lower(text);
  if (written.starts_with("unix:")) return;
  if (RE2::PartialMatch(written, kUdp)) {
    throw std::invalid_argument(
        fmt::format("cannot listen on {}: UDP is not supported, only TCP and Unix sockets", quote(text)));
  }
  if (written.find(',') != std::string::npos) {
    throw std::invalid_argument(fmt::format(
        "{} is not one address; a listener takes several as a list, such as [\":80\", \":443\"]", quote(text)));
  }
}

}  // namespace

std::filesystem::path absolute_path(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::filesystem::path result;
  for (const std::filesystem::path& part : folder / path) {
    if (part != ".") result /= part;
  }
  return result;
}

Address parse_listen_address(std::string_view text, const std::filesystem::path& folder) {
  refuse_other_notations(text);
  Address address = parse_address(text, folder);
  if (address.kind == Address::Kind::service) throw std::invalid_argument("srv:NAME is for servers; write IP:PORT");
  if (address.kind != Address::Kind::host) return address;
  if (address.name == "localhost") return Address::parse(fmt::format("127.0.0.1:{}", address.port));
  throw std::invalid_argument(
      fmt::format("cannot listen on the name {}; write an IP address, or :{} for every interface", quote(address.name),
                  address.port));
}

AddressRange parse_listen_range(std::string_view text, const std::filesystem::path& folder) {
  static const RE2 kRange(R"((.*:\d+) ?- ?(\d+))");
  std::string start;
  std::string end;
  if (lower(text).starts_with("unix:") || !RE2::FullMatch(std::string(text), kRange, &start, &end)) {
    return {parse_listen_address(text, folder)};
  }
  const Address first = parse_listen_address(start, folder);
  const uint16_t last = Address::parse(":" + end).port;
  if (last < first.port) throw std::invalid_argument(fmt::format("the range {} ends before it starts", quote(text)));
  return {first, static_cast<uint16_t>(last - first.port)};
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
    return claimed({parse_listen_address(written, value.folder())}, value).first;
  });
}

Type<AddressRange> listen_range() {
  return then(text(), [](const std::string& written, const Value& value) {
    return claimed(parse_listen_range(written, value.folder()), value);
  });
}

Type<std::filesystem::path> listen_path() {
  return then(text(), [](const std::string& written, const Value& value) {
    return std::filesystem::path(claimed({parse_socket_path(written, value.folder())}, value).first.name);
  });
}

Type<Address> server_address() {
  return then(text(), [](const std::string& written, const Value& value) {
    Address address = parse_server_address(written, value.folder());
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
    std::filesystem::path file = absolute_path(written, value.folder());
    value.context().respelled[&value.entry()] = file.string();
    return file;
  });
}

}  // namespace culvert::config
