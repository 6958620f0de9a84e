#pragma once

#include <vector>

#include "core/base/ip.h"
#include "core/base/time.h"

namespace culvert {

struct DnsSpec {
  std::vector<Endpoint> servers{};  // the system's without them
  Duration max_ttl = 30s;
};

}  // namespace culvert
