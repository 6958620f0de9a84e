#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/runtime/dns_lookup.h"

namespace culvert {

// What is known of one name.
struct DnsAnswer {
  bool settled = false;                  // the first lookup has ended, well or not
  std::vector<IpAddress> addresses{};    // of a host, sorted
  std::string error{};                   // of the latest lookup
  std::vector<ServiceTarget> targets{};  // of srv:NAME, by priority; each has an address

  bool is_empty() const { return addresses.empty() && targets.empty(); }
  bool operator==(const DnsAnswer&) const = default;
};

// Turns a run of lookups into a name's answer, and says when to ask again. It reads no clock.
class DnsHistory {
 public:
  DnsAnswer answer;

  // Returns the time until the next lookup.
  Duration take(DnsResult result, Duration max_ttl, TimePoint now);

 private:
  static constexpr Duration kFirstRetry = 250ms;

  void replace(DnsResult& result);

  Duration retry_ = kFirstRetry;
  std::optional<TimePoint> missing_since_;
};

}  // namespace culvert
