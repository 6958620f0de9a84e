#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "core/base/ip.h"
#include "core/base/time.h"
#include "core/stats/close_reason.h"

namespace culvert {

struct Traffic {
  uint64_t bytes = 0;
  uint64_t messages = 0;
};

struct CloseCause {
  CloseReason reason = CloseReason::closed;
  Party closed_by = Party::culvert;
  std::string detail{};  // printable, and free of payload
};

// A connection, as the access log and `culvert connections` show it.
struct ConnectionInfo {
  uint64_t id = 0;
  Endpoint client{};
  std::string listener{};
  std::string server{};  // an address; the upstream's name if spread or multiplexed; empty if there is none
  TimePoint started{};
  Duration duration{};
  Traffic requests{};
  Traffic replies{};
  size_t buffered = 0;
  std::optional<CloseCause> ending{};
  std::string sni{};    // that the client's TLS named, if culvert decrypts it or routes by it
  std::string route{};  // its position from 1, or `default` for the listener's own pipeline; empty with no routes
  std::string stale{};  // why it keeps the steps of an earlier configuration; empty if it does not
};

}  // namespace culvert
