#include "config/servers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "config/addresses.h"
#include "config/context.h"

namespace culvert::config {
namespace {

constexpr int64_t kHeaviest = 1000;
constexpr int64_t kMostServerConnections = 100'000'000;
constexpr size_t kLongestServerName = 255;

Type<Address> address_or_host() {
  return then(text(), [address = server_address().read](const std::string& written, const Value& value) {
    const std::optional<Address> host = Address::parse_host(written);
    return host ? *host : address(value);
  });
}

Type<std::string> server_name() {
  return then(text(), [](const std::string& name, const Value& value) {
    const auto is_blank = [](unsigned char byte) { return std::iscntrl(byte) != 0 || byte == ' '; };
    if (name.size() > kLongestServerName || std::ranges::any_of(name, is_blank)) {
      value.fail(
          fmt::format("a server's name has 1 to {} bytes, and no spaces or control characters", kLongestServerName));
    }
    return name;
  });
}

void finish_server(const ServerSpec& server, Fields& fields) {
  if (server.address.kind == Address::Kind::service && !server.name.empty()) {
    fields.refuse("name", "srv:NAME stands for several servers, which cannot share a name");
  }
}

std::vector<Value> entries_of(const Value& list) {
  return list.is(Node::Kind::list) ? list.items() : std::vector{list};
}

void check_duplicates(const std::vector<ServerSpec>& list, const std::vector<Value>& entries) {
  std::map<std::string, size_t> addresses;
  for (size_t i = 0; i < list.size(); ++i) {
    const std::string address = list[i].address.to_string();
    if (addresses.emplace(address, i).second) continue;
    entries[i].fail(fmt::format("{} is listed twice; give it a weight instead", quote(address)));
  }
  std::map<std::string_view, size_t> names;
  for (size_t i = 0; i < list.size(); ++i) {
    const std::string& name = list[i].name;
    if (name.empty()) continue;
    if (const auto [first, fresh] = names.emplace(name, i); !fresh) {
      entries[i].fail(fmt::format("the name {} is given twice, to {} and to {}", quote(name),
                                  quote(list[first->second].address.to_string()), quote(list[i].address.to_string())));
    }
    if (const auto other = addresses.find(name); other != addresses.end() && other->second != i) {
      entries[i].fail(fmt::format("the name {} is the address of another server", quote(name)));
    }
  }
}

// Says what is wrong, if anything is.
std::string fault_of(const ServerSpec& server, const UpstreamSpec& upstream) {
  const Address& address = server.address;
  const std::string quoted = quote(address.to_string());
  if (upstream.has_same_port && !address.lacks_port()) {
    return fmt::format("with port: same, a server is a host name or an IP address with no port, which {} is not",
                       quoted);
  }
  if (!upstream.has_same_port && address.lacks_port()) {
    return fmt::format("bad address {}: the port is missing; write HOST:PORT", quoted);
  }
  if (upstream.has_same_port && upstream.health && !upstream.health->port && !server.health_port) {
    return fmt::format("with port: same, {} has no port to check; add health.port, or its health_port", quoted);
  }
  if (upstream.source_ip && address.kind == Address::Kind::path) {
    return fmt::format("{} is a Unix socket, which cannot be dialled from the upstream's source", quoted);
  }
  if (upstream.source_ip && address.kind == Address::Kind::ip && address.ip.is_v4() != upstream.source_ip->is_v4()) {
    return fmt::format("{} cannot be dialled from the source {}: one is IPv4, and the other IPv6", quoted,
                       upstream.source_ip->to_string());
  }
  if (upstream.on_down == OnDown::wait && server.backup) {
    return "with on_down: wait, keys wait for their own server, so a backup would never get any";
  }
  return {};
}

}  // namespace

Type<std::vector<ServerSpec>> servers() {
  const auto plain =
      then(address_or_host(), [](Address address, const Value&) { return ServerSpec{std::move(address)}; });
  const auto detailed = section<ServerSpec>(
      {
          {"address", &ServerSpec::address, address_or_host(),
           "HOST:PORT, srv:NAME or unix:PATH; with port: same, a host alone.", Need::required},
          {"name", &ServerSpec::name, server_name(), "Stands for the address in hash, status, drain and the metrics."},
          {"weight", &ServerSpec::weight, integer(1, kHeaviest), "Its share of the traffic. Default: 1."},
          {"backup", &ServerSpec::backup, boolean(), "Used only while every server that is not a backup is down."},
          {"max_connections", &ServerSpec::max_connections, or_word("off", integer(1, kMostServerConnections)),
           "Further clients go to another server, or wait in turn up to queue_timeout. Default: off."},
          {"health_port", &ServerSpec::health_port, integer(1, UINT16_MAX), "Its checks go to this port."},
      },
      finish_server);
  return then(list_of(scalar_or_map(plain, detailed)), [](std::vector<ServerSpec> list, const Value& value) {
    check_duplicates(list, entries_of(value));
    return list;
  });
}

void check_servers(const UpstreamSpec& upstream, Fields& fields) {
  if (upstream.servers.empty() || !fields.sound("port") || !fields.sound("health")) return;
  fields.attempt("servers", [&] {
    size_t index = 0;
    read_each(entries_of(fields.at("servers")), [&](const Value& entry) {
      if (const std::string fault = fault_of(upstream.servers[index++], upstream); !fault.empty()) entry.fail(fault);
    });
  });
}

}  // namespace culvert::config
