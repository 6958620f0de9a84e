#pragma once

#include <string>
#include <vector>

#include "core/runtime/dns_answer.h"
#include "core/spec/spec.h"

namespace culvert {

// One of the addresses that an entry of `servers` stands for.
struct LocatedServer {
  Address address;
  std::string host{};  // the name that resolved to it, if any
  uint32_t weight = 1;
  uint32_t rank = 0;  // 0 unless it is a backup; backups with a lower one are used first
};

// What the Resolver must follow for this address: a host's name or srv:NAME. Empty if nothing.
std::string dns_name_for(const Address& address);

// `answer` is that name's.
std::vector<LocatedServer> locate(const ServerSpec& server, const DnsAnswer& answer);

}  // namespace culvert
