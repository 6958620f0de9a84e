#pragma once

#include "core/upstream/link_set.h"

namespace culvert {

// Gives one batch to the links of a LinkSet. Each method stops at the first frame that no link can take, and says how
// many went before it.
class Dealer {
 public:
  // `common` is added to each frame's own tag.
  explicit Dealer(LinkSet& set, FrameTag common = {}) : set_(set), common_(common), number_(++set.deals_) {}

  size_t deal(const Batch& frames);
  // With `hash`, gives frames of no client's to their servers even if those are full, since in the queue they would
  // hold up the clients of all other servers.
  size_t overfill(const Batch& frames);

 private:
  uint64_t key_of(FrameTag tag) const { return tag.has_key ? tag.key : set_.policy().origin.key; }
  size_t deal_bursts(const Batch& frames);
  size_t spread(const Batch& frames);
  size_t spread_to_some(const Batch& frames);
  Link* next_link(RotationCursor& cursor, FrameTag tag, size_t expected_bytes);
  Link* chosen(size_t member) const;
  Link* choose(size_t member, size_t expected_bytes);

  LinkSet& set_;
  const FrameTag common_;
  const uint64_t number_;
  Tier tier_ = Tier::none;  // as it was when spreading began
};

}  // namespace culvert
