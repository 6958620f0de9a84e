#pragma once

#include <optional>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/time.h"
#include "core/migration/service_target.h"

namespace culvert {

// What a DNS response holds.
struct DnsRecords {
  static std::optional<DnsRecords> parse(Bytes message);  // none if it is malformed

  std::vector<IpAddress> addresses{};
  std::vector<ServiceTarget> targets{};  // with the addresses that the additional section gives them
  Duration ttl = kOff;                   // the shortest, aliases included
};

}  // namespace culvert
