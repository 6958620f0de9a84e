#include "core/outlet/pooled_link.h"

#include "core/upstream/link_set.h"

namespace culvert {

size_t PooledLink::room() const {
  const LinkPolicy& policy = set_.policy();
  // Or else the first link to open would get the shares of all.
  const bool takes_early = state() == State::dialling && policy.spreads && !policy.is_queued && is_about_to_open();
  if ((state() != State::open && !takes_early) || Link::room() == 0) return 0;
  if (policy.spreads || set_.view().limits.request_gap == Duration::zero()) return allowance();
  return actor().now() < quiet_until ? 0 : std::min<size_t>(allowance(), 1);
}

size_t PooledLink::push(const Batch& frames, FrameTag common) {
  const size_t taken = Link::push(head_of(frames, std::min(room(), frames.sizes.size())), common);
  if (taken > 0) start_gap();
  return taken;
}

void PooledLink::start_gap() { quiet_until = after(actor().now(), set_.view().limits.request_gap); }

bool PooledLink::take_gap() {
  if (actor().now() < quiet_until) return false;
  start_gap();
  return true;
}

void PooledLink::after_write() {
  SessionLink::after_write();
  if (quiet_until > actor().now()) actor().wake_at(quiet_until);
}

}  // namespace culvert
