#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/runtime/dns_records.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

struct DnsReply : DnsRecords {
  bool exists = true;   // false for NXDOMAIN
  std::string error{};  // why nothing was learnt
};

// c-ares on an io_context. It reads resolv.conf afresh, and has sockets of its own and no cache.
class DnsChannel {
 public:
  enum class Query : uint8_t { a, aaaa, srv };

  // Asks `servers`, or else the system's. With `is_for_services`, it takes large replies over UDP.
  DnsChannel(boost::asio::io_context& io, const std::vector<Endpoint>& servers, bool is_for_services);
  ~DnsChannel();

  std::vector<IpAddress> read_hosts_file(const std::string& host);
  // For exactly that name. `done` is posted, once, unless the channel is destroyed first, which `done` may do.
  void ask(const std::string& name, Query query, std::function<void(DnsReply)> done);

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace culvert
