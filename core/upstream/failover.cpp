#include "core/upstream/failover.h"

#include "core/base/hash.h"
#include "core/base/log.h"

namespace culvert {
namespace {

// A reload that adds checks must not depose a server before its first.
bool stays_active(const ServerSet& servers, uint64_t active, TimePoint now) {
  const std::optional<size_t> member = servers.index_of(active);
  if (!member) return false;
  const Server& server = *servers[*member].server;
  return server.drain == Drain::no && (!servers.is_down(server, now) || servers.is_undecided(server));
}

}  // namespace

Failover::Failover(Bytes active_address) : active_(active_address.empty() ? 0 : stable_hash(active_address)) {}

bool Failover::elect(const std::string& upstream, const ServerSet& servers, TimePoint now) {
  uint64_t last = active_;
  if (stays_active(servers, last, now)) return false;
  const Tier tier = servers.tier(now, [](size_t /*member*/) { return false; });
  if (tier > Tier::backup) return false;
  const std::optional<size_t> member = servers.first([&](size_t index) { return servers.serves(index, tier, now); });
  if (!member) return false;
  const Server& server = *servers[*member].server;
  if (server.hash == last || !active_.compare_exchange_strong(last, server.hash)) return false;
  log::info("upstream {}: server {} takes over", upstream, server.label());
  return true;
}

bool Failover::serves(const ServerSet& servers, size_t member, Tier tier, TimePoint now) const {
  if (tier > Tier::last_resort || !servers.serves(member, Tier::last_resort, now)) return false;
  const uint64_t active = active_;
  return stays_active(servers, active, now) ? servers[member].server->hash == active : tier == Tier::last_resort;
}

}  // namespace culvert
