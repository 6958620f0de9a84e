#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/pairing.h"
#include "core/connection/route.h"
#include "core/pipeline/stage_map.h"

namespace culvert {

class OutletSet;

// How the connections of an earlier route get to the current one with its conditions, or why they cannot. The control
// thread works it out once for all of them. It is immutable.
struct RouteChange {
  static constexpr uint32_t kRetired = Pairing::kNone;

  // `frontend` is that of the route's listener, or null if that is gone.
  static RouteChange of(const Route& old, const Frontend* frontend);
  // What keeps a client with these outlets from following, where `obstacle` does not keep them all.
  std::string_view obstacle_for(const OutletSet& open) const;

  std::shared_ptr<const Route> next{};  // null if it is gone
  std::string_view obstacle{};          // why its connections are stale; if it is set, nothing below is

  std::vector<uint32_t> outlets{};                // for each old one, its index in `next`, or kRetired
  std::vector<uint32_t> partners{};               // the same, but also for a retired one whose step has a new `to`
  ByDirection<std::optional<StageMap>> stages{};  // none where the steps, and where they lead, are the same
  // The one source of ordered replies, if these have not been counted so far, and must now take turns with others.
  std::optional<uint32_t> uncounted{};
  bool needs_settled_outlets = false;  // each must be able to say what replies it owes
  bool splits_sessions = false;        // a session's requests would now go to several outlets
  bool ends_restoring = false;         // replies will no longer get a field of their requests back
  bool is_trivial = false;             // nothing has changed that a connection could notice
};

// What a reload means for all earlier routes, for every worker to take.
struct RouteChanges {
  // The routes that were current come first. Only they name an heir, since only they are all known.
  void add(const std::shared_ptr<const Route>& old, std::shared_ptr<const RouteChange> change, bool was_current);

  std::vector<std::pair<std::weak_ptr<const Route>, std::shared_ptr<const RouteChange>>> routes;
  // As Upstream::heir(), for each that they send one-way messages to; null if they do not agree on one.
  std::map<std::shared_ptr<Upstream>, std::shared_ptr<const OutletConfig>> heirs;
};

}  // namespace culvert
