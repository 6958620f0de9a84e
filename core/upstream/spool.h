#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "core/upstream/bypass.h"
#include "core/upstream/link_set.h"
#include "core/upstream/queue_store.h"

namespace culvert {

// Puts a disk queue in front of a LinkSet. While servers keep up, frames pass it by. From oldest to newest they lie in:
//
//   links | the LinkSet's queue | unread rows | tail
//
// A frame in the first two that does not get on is copied to a row as well, and tagged with it. A row is removed once
// TCP has settled all of its frames. It runs as a part of the LinkSet's actor.
class Spool {
 public:
  Spool(LinkSet& links, std::shared_ptr<QueueStore> store) : links_(links), store_(std::move(store)) {}

  const std::shared_ptr<QueueStore>& store() const { return store_; }

  // Says how many it took. The sender of the others must wait.
  size_t send(const Batch& frames, FrameTag common);
  void adopt(const Batch& frames, FrameTag common);  // takes them even so
  // Before the LinkSet's queue is sent, and after its links are flushed.
  void refill();
  void store_overdue();
  void note_settled(std::span<const FrameTag> tags);

  bool has_unread() const { return is_claimed_ && store_->has_unread(); }
  bool has_room() const { return is_claimed_ && store_->has_room(); }
  bool has_rows() const { return has_unread() || !taken_.empty(); }
  bool has_tail() const { return !tail_.empty(); }

  // These give the store up, and must precede the destructor. The first leaves in it all that no link has begun to
  // write. The second is for an empty store that is no longer wanted, and keeps all in memory.
  void hand_back();
  void abandon();

 private:
  struct TakenRow {
    size_t frames = 0;
    size_t settled = 0;
  };

  TimePoint now() const { return links_.actor().now(); }
  bool is_overflowing() const;
  size_t send_by_key(const Batch& frames, FrameTag common);
  void add_to_tail(const Batch& frames, FrameTag common);
  void notice_requeued();
  void store_tail();
  void copy_to_row(QueueStore::RowId (QueueStore::*add)(FramesRecord));
  void release(std::vector<FramesRecord> first);

  LinkSet& links_;
  std::shared_ptr<QueueStore> store_;
  FrameQueue tail_;
  Bypass bypass_;
  size_t queue_count_ = 0;  // of the LinkSet's queue, when this last looked
  boost::unordered_flat_map<QueueStore::RowId, TakenRow> taken_;
  TimePoint tail_since_{};
  TimePoint waiting_since_ = kNever;  // since the LinkSet's queue was last empty
  TimePoint copied_{};
  TimePoint store_moved_{};
  bool is_claimed_ = false;
  bool has_uncopied_ = false;
};

}  // namespace culvert
