#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace culvert::test {

// A DNS server on loopback, on threads of its own. Answers over 512 bytes need TCP. At first no name exists.
class DnsServer {
 public:
  struct Service {
    std::string target;
    uint16_t port = 0;
    uint16_t priority = 0;
    uint16_t weight = 0;
  };

  explicit DnsServer(uint32_t ttl = 1);
  ~DnsServer();

  const std::string& address() const;
  void answer(const std::string& name, std::vector<std::string> ips);      // with none, the name has no address
  void answer_srv(const std::string& name, std::vector<Service> records);  // with no additional section
  void fail_ipv4_queries(const std::string& name);                         // with SERVFAIL
  void fail_ipv6_queries(const std::string& name);
  void remove(const std::string& name);
  void set_ttl(uint32_t seconds);
  void fall_silent();
  void ignore_ipv4_queries();
  size_t lookups(const std::string& name) const;  // the queries for its IPv4 addresses

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace culvert::test
