#pragma once

#include <cstdint>

#include "core/base/ip.h"
#include "core/stats/counters.h"

namespace culvert {

// Watches a listener's messages. Called on every worker's thread, so it must neither block nor take long.
class Tap {
 public:
  virtual ~Tap() = default;
  virtual void see(uint64_t connection, const Endpoint& client, Direction direction, Bytes message) = 0;
};

}  // namespace culvert
