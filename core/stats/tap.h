#pragma once

#include <cstdint>

#include "core/base/ip.h"
#include "core/stats/counters.h"

namespace culvert {

// Watches a listener's messages. Called on every worker's thread, so it must neither block nor take long.
class Tap {
 public:
  virtual ~Tap() = default;

  // A message that has left the steps.
  virtual void see(uint64_t /*connection*/, const Endpoint& /*client*/, Direction /*direction*/, Bytes /*message*/) {}
  virtual void see_dropped(uint64_t /*connection*/, const Endpoint& /*client*/, Direction /*direction*/,
                           Bytes /*message*/, uint32_t /*step*/) {}
  // What a client sent, as MessageObserver::observe_input() gets it.
  virtual void see_input(const Endpoint& /*client*/, Bytes /*bytes*/, bool /*ends_message*/) {}
};

}  // namespace culvert
