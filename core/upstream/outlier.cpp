#include "core/upstream/outlier.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr uint32_t kStrikesToEject = 3;
constexpr uint32_t kMostDoublings = 4;
constexpr Duration kLongestEjection = 30s;

bool has_other_server_up(const UpstreamView& view, const Server& server, TimePoint now) {
  return std::ranges::any_of(view.servers.members(), [&](const Member& member) {
    return member.server.get() != &server && member.server->drain == Drain::no &&
           !view.servers.is_down(*member.server, now);
  });
}

}  // namespace

void add_strike(WorkerContext& context, const UpstreamView& view, Server& server, Strike strike,
                const std::string& detail) {
  const TimePoint now = context.scheduler.now();
  TimePoint ejected_until = server.ejected_until;
  server.set_last_error(detail);
  if (now < ejected_until || (strike == Strike::silence && !has_other_server_up(view, server, now))) return;
  server.closes_early = strike != Strike::silence;
  uint32_t strikes = ++server.strikes;
  if (strike == Strike::refused_certificate && strikes < kStrikesToEject) server.strikes = strikes = kStrikesToEject;
  if (strikes < kStrikesToEject) return;

  const uint32_t doublings = std::min(strikes - kStrikesToEject, kMostDoublings);
  const Duration length = std::min(Server::kDownAfterFailure * (1 << doublings), kLongestEjection);
  if (!server.ejected_until.compare_exchange_strong(ejected_until, now + length)) return;
  log::warn("upstream {}: server {} is down for {} s: {}", view.spec->name, server.label(), length / 1s, detail);
  view.elect(now);
  context.coordinator.note_server_down();
  context.coordinator.servers_changed();
}

}  // namespace culvert
