#include "core/upstream/slow_start.h"

#include <algorithm>

#include "core/base/hash.h"

namespace culvert {
namespace {

constexpr double kLeastShare = 0.01;

double share_of(const Server& server, Duration slow_start, TimePoint now) {
  const TimePoint returned = std::max(server.returned_at.load(), server.ejected_until.load());
  // With `down_until`, one dial must first find out whether it is back.
  if (returned == TimePoint() || now - returned >= slow_start || server.down_until.load() != TimePoint()) return 1;
  return std::max(std::chrono::duration<double>(now - returned) / slow_start, kLeastShare);
}

// From 0 to 1.
double fraction_of(uint64_t number) { return static_cast<double>(mix(number) >> 11) * 0x1p-53; }

}  // namespace

size_t pick_with_slow_start(const UpstreamView& view, TimePoint now, RotationCursor& cursor, uint64_t key,
                            const std::function<bool(size_t)>& accepts, const std::function<size_t(size_t)>& load) {
  const auto share = [&](size_t member) { return share_of(*view.servers[member].server, view.spec->slow_start, now); };
  // A key has the same draw each time, so it goes back to its server once, and stays.
  std::optional<double> draw;
  if (view.spec->balance == Balance::hash) draw = fraction_of(static_cast<uint16_t>(key));
  bool has_passed_over = false;
  const auto accepts_now = [&](size_t member) {
    if (const double part = share(member); part < 1) {
      if (!draw) draw = fraction_of(view.servers[member].server->draws++);
      has_passed_over |= *draw >= part;
      if (*draw >= part) return false;
    }
    return accepts(member);
  };
  const auto scaled_load = [&](size_t member) {
    return static_cast<uint64_t>(static_cast<double>(load(member)) / share(member));
  };
  const size_t picked = view.pick(cursor, key, accepts_now, scaled_load);
  return picked == UpstreamView::kNoMember && has_passed_over ? view.pick(cursor, key, accepts, load) : picked;
}

}  // namespace culvert
