#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/base/ip.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

// Keeps host names resolved, on the thread that runs `io`, without ever blocking it.
class Resolver {
 public:
  struct Answer {
    bool settled = false;                // the first lookup has ended, well or not
    std::vector<IpAddress> addresses{};  // the last good answer, sorted
    std::string error{};                 // of the latest lookup
  };

  // `changed` is posted, never called from within a method.
  Resolver(boost::asio::io_context& io, std::function<void(const std::string& host)> changed);
  ~Resolver();

  // Follows just these names from now on, by `servers` or else the system's. A name already followed keeps its answer.
  void follow(const std::vector<std::string>& hosts, const std::vector<Endpoint>& servers);

  // Gives a followed name the addresses that an earlier process knew, until a lookup succeeds.
  void seed(const std::string& host, std::vector<IpAddress> addresses);

  const Answer& answer(const std::string& host) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace culvert
