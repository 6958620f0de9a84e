#include "core/upstream/bypass.h"

namespace culvert {
namespace {

// A server that gets in behind a stalled one stays there, so it is given longer.
constexpr Duration kHiccupBesideStalled = 1s;

}  // namespace

Bypass::Way Bypass::route(LinkSet& links, const Batch& frame, FrameTag tag, Duration hiccup) {
  const std::optional<size_t> member = queued_keys_[tag.key] ? std::nullopt : links.awaited_member(tag.key);
  ServerState* server = member ? &servers_[links.view().servers[*member].server->hash] : nullptr;
  if (server && !server->has_queued) {
    const bool may_go = !links.view().waits() || (links.pick_member(tag.key) && !links.has_queued_for(*member));
    if (Link* link = may_go ? links.link_to(*member) : nullptr; link && link->push(frame, tag) > 0) {
      server->full_since = kNever;
      return Way::sent;
    }
    const TimePoint now = links.actor().now();
    const bool is_failing = links.view().servers[*member].server->last_dial_failed;
    server->full_since = std::min(server->full_since, now);
    const TimePoint until = server->full_since + (has_queued_ && !is_failing ? kHiccupBesideStalled : hiccup);
    if (now < until) {
      links.actor().wake_at(until);
      return Way::wait;
    }
    server->has_queued = true;
  }
  // A new key with no server may get any of them.
  if (!server && !queued_keys_[tag.key]) close();
  queued_keys_[tag.key] = has_queued_ = true;
  return Way::queue;
}

void Bypass::note_queued(LinkSet& links, const Batch& frames, FrameTag common) {
  if (!links.view().waits()) return close();
  for (size_t index = 0; index < frames.sizes.size(); ++index) {
    const uint16_t key = merged(frames.tag_of(index), common).key;
    queued_keys_[key] = has_queued_ = true;
    const std::optional<size_t> member = links.awaited_member(key);
    if (member) servers_[links.view().servers[*member].server->hash].has_queued = true;
  }
}

void Bypass::note_empty_queue() {
  if (is_open_ && !has_queued_) return;
  servers_.clear();
  queued_keys_.reset();
  is_open_ = true;
  has_queued_ = false;
}

}  // namespace culvert
