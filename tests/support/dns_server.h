#pragma once

#include <memory>
#include <string>
#include <vector>

namespace culvert::test {

// Answers for one name over UDP, with a TTL of one second. Every other name does not exist.
class DnsServer {
 public:
  explicit DnsServer(const std::string& name);
  ~DnsServer();

  const std::string& address() const;
  void answer(std::vector<std::string> ips);  // with none, the name does not exist
  void fall_silent();
  size_t queries() const;  // for the name

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace culvert::test
