#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/ip.h"
#include "core/base/time.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

struct DnsResult {
  std::vector<IpAddress> addresses{};  // sorted; none after an error
  std::optional<Duration> ttl{};       // none for an answer from the hosts file
  std::string error{};
  bool lost_queries = false;  // IPv4 and IPv6 are asked for apart, so one family may be missing
};

// One search for all addresses of a name. It reads resolv.conf and the hosts file afresh, and has sockets of its own.
class DnsLookup;

// Asks `servers`, or else the system's. `done` is posted, once, unless the lookup is dropped first.
std::shared_ptr<DnsLookup> look_up(boost::asio::io_context& io, const std::string& host,
                                   const std::vector<Endpoint>& servers, std::function<void(DnsResult)> done);

}  // namespace culvert
