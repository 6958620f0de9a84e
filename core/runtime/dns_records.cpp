#include "core/runtime/dns_records.h"

#include <arpa/nameser.h>

#include <algorithm>
#include <cctype>
#include <map>

// This uses glibc's parser, since that of c-ares 1.18 gives neither an SRV record's TTL nor the additional section.
namespace culvert {
namespace {

constexpr int kSrvNumbersSize = 3 * NS_INT16SZ;

std::string dns_name_of(const char* text) {
  std::string name(text);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == ".") name.clear();
  return name;
}

std::optional<IpAddress> address_in(const ns_rr& record) {
  const bool is_address = (record.type == ns_t_a && record.rdlength == NS_INADDRSZ) ||
                          (record.type == ns_t_aaaa && record.rdlength == NS_IN6ADDRSZ);
  if (!is_address) return std::nullopt;
  return IpAddress::from_bytes({reinterpret_cast<const char*>(record.rdata), record.rdlength});
}

// RFC 2782. The parser writes odd bytes of a name as escapes, so it is safe to show.
std::optional<ServiceTarget> target_in(const ns_msg& message, const ns_rr& record) {
  char host[NS_MAXDNAME];
  if (record.rdlength <= kSrvNumbersSize || ns_name_uncompress(ns_msg_base(message), ns_msg_end(message),
                                                               record.rdata + kSrvNumbersSize, host, sizeof host) < 0) {
    return std::nullopt;
  }
  const auto number = [&record](int index) {
    return static_cast<uint16_t>(ns_get16(record.rdata + index * NS_INT16SZ));
  };
  return ServiceTarget{.priority = number(0), .host = dns_name_of(host), .port = number(2), .weight = number(1)};
}

// RFC 2181: one with its highest bit set counts as zero.
Duration ttl_of(const ns_rr& record) { return std::chrono::seconds(record.ttl > INT32_MAX ? 0 : record.ttl); }

}  // namespace

std::optional<DnsRecords> DnsRecords::parse(Bytes message) {
  ns_msg parsed{};
  ns_rr record{};
  const auto* bytes = reinterpret_cast<const unsigned char*>(message.data());
  if (ns_initparse(bytes, static_cast<int>(message.size()), &parsed) != 0) return std::nullopt;

  DnsRecords records;
  std::multimap<std::string, size_t> targets_by_host;
  for (int index = 0; index < ns_msg_count(parsed, ns_s_an); ++index) {
    if (ns_parserr(&parsed, ns_s_an, index, &record) != 0) return std::nullopt;
    records.ttl = std::min(records.ttl, ttl_of(record));
    if (const std::optional<IpAddress> ip = address_in(record)) records.addresses.push_back(*ip);
    if (record.type != ns_t_srv) continue;
    std::optional<ServiceTarget> target = target_in(parsed, record);
    if (!target) return std::nullopt;
    targets_by_host.emplace(target->host, records.targets.size());
    records.targets.push_back(std::move(*target));
  }
  for (int index = 0; index < ns_msg_count(parsed, ns_s_ar); ++index) {
    if (ns_parserr(&parsed, ns_s_ar, index, &record) != 0) return std::nullopt;
    const std::optional<IpAddress> ip = address_in(record);
    for (auto [at, end] = targets_by_host.equal_range(dns_name_of(record.name)); ip && at != end; ++at) {
      records.targets[at->second].addresses.push_back(*ip);
      records.ttl = std::min(records.ttl, ttl_of(record));
    }
  }
  return records;
}

}  // namespace culvert
