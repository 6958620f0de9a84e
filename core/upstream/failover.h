#pragma once

#include "core/upstream/server_set.h"

namespace culvert {

// The one server that `balance: failover` uses. Shared by all threads, and kept through reloads and upgrades.
class Failover {
 public:
  explicit Failover(Bytes active_address);  // empty for none

  // If the active server is out and another is up, that one takes over. Returns whether it did.
  bool elect(const std::string& upstream, const ServerSet& servers, TimePoint now);

  // As ServerSet::serves(). The others are tried only as a last resort, and the first that connects is then elected.
  bool serves(const ServerSet& servers, size_t member, Tier tier, TimePoint now) const;
  void move(const Server& to) { active_ = to.hash; }  // the active server has a new address
  bool is_active(const Server& server) const { return server.hash == active_; }
  bool has_replaced(const Server& server) const { return active_ != 0 && !is_active(server); }

 private:
  std::atomic<uint64_t> active_;  // a Server::hash, or 0
};

}  // namespace culvert
