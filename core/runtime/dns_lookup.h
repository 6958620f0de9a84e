#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/base/time.h"
#include "core/migration/service_target.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

struct DnsResult {
  enum class Outcome : uint8_t {
    found,
    missing,  // DNS says that there is no such server
    failed,   // nothing was learnt
  };

  Outcome outcome = Outcome::found;
  std::vector<ServiceTarget> targets{};  // a host's name has one, with only addresses
  // The queries that failed though others did not: the target's host, and whether it was for IPv4.
  std::set<std::pair<std::string, bool>> unanswered{};
  Duration ttl = kOff;
  std::string error{};  // with `found`, of one SRV record
};

// One search for all servers of a name, through the hosts file and the search domains, which it reads afresh.
class DnsLookup;

// `name` is a host's, or srv:NAME. Asks `servers`, or else the system's. `done` is posted, once, unless the lookup is
// dropped first.
std::shared_ptr<DnsLookup> look_up(boost::asio::io_context& io, const std::string& name,
                                   const std::vector<Endpoint>& servers, std::function<void(DnsResult)> done);

}  // namespace culvert
