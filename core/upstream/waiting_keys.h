#pragma once

#include <boost/container/flat_map.hpp>

#include "core/upstream/link_set.h"

namespace culvert {

// With `on_down: wait`, lets the frames of servers that are up go past those of one that is down, which wait in their
// LinkSet's queue. It counts what the queue holds for each server, so that no frame overtakes one for the same.
class WaitingKeys {
 public:
  static constexpr size_t kMostBytes = kMiB;  // for each server; then whoever has more for it waits too

  explicit WaitingKeys(LinkSet& set) : set_(set) {}

  // As the LinkSet's own. What offer() takes for a server that is down goes to the queue.
  size_t offer(const Batch& frames, FrameTag common);
  void send_queued();

  bool holds(size_t member);
  // Whether all of the queue is for servers that are down, and there is room for more.
  bool has_room() const { return is_current() && has_room_; }
  bool awaits_return();  // some of it is for a server that is down

 private:
  using Size = std::pair<size_t, size_t>;  // of the queue, in frames and bytes
  static constexpr Size kUncounted{SIZE_MAX, SIZE_MAX};

  Size size() const { return {set_.queue().count(), set_.queue().bytes()}; }
  bool is_current() const { return counted_ == size(); }
  void count();
  bool is_out(size_t member);
  // The first frames that are all for one member, which may be UpstreamView::kNoMember.
  std::pair<size_t, Batch> first_run(const Batch& frames, FrameTag common) const;

  LinkSet& set_;
  boost::container::flat_map<size_t, size_t> bytes_;  // by member
  Size counted_ = kUncounted;                         // others change the queue too
  bool has_room_ = true;
};

}  // namespace culvert
