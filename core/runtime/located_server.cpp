#include "core/runtime/located_server.h"

#include <algorithm>

namespace culvert {
namespace {

// As in a file. A round of the rotation has a step for each unit of weight.
constexpr uint64_t kHeaviestTarget = 1000;

std::vector<LocatedServer> locate_targets(const ServerSpec& server, const std::vector<ServiceTarget>& targets) {
  const auto weight_of = [&server](const ServiceTarget& target) {
    return uint64_t{server.weight} * std::max<uint16_t>(target.weight, 1);
  };
  uint64_t heaviest = kHeaviestTarget;
  for (const ServiceTarget& target : targets) heaviest = std::max(heaviest, weight_of(target));

  std::vector<LocatedServer> located;
  uint32_t rank = server.backup ? 1 : 0;
  for (size_t index = 0; index < targets.size(); ++index) {
    const ServiceTarget& target = targets[index];
    if (index > 0 && target.priority != targets[index - 1].priority) ++rank;
    const auto weight = static_cast<uint32_t>(std::max<uint64_t>(weight_of(target) * kHeaviestTarget / heaviest, 1));
    for (const IpAddress& ip : target.addresses) {
      located.push_back({Address::of({ip, target.port}), target.host, weight, rank});
    }
  }
  return located;
}

}  // namespace

std::string dns_name_for(const Address& address) {
  if (!address.needs_dns()) return {};
  return address.kind == Address::Kind::service ? address.to_string() : address.name;
}

std::vector<LocatedServer> locate(const ServerSpec& server, const DnsAnswer& answer) {
  const Address& address = server.address;
  const uint32_t rank = server.backup ? 1 : 0;
  if (!address.needs_dns()) return {{address, "", server.weight, rank}};
  if (address.kind == Address::Kind::service) return locate_targets(server, answer.targets);
  std::vector<LocatedServer> located;
  located.reserve(answer.addresses.size());
  for (const IpAddress& ip : answer.addresses) {
    located.push_back({Address::of({ip, address.port}), address.name, server.weight, rank});
  }
  return located;
}

}  // namespace culvert
