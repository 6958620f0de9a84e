#include "core/upstream/spool.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr size_t kRowSize = 256 * kKiB;
// Together with the checks of TCP's progress, these keep a message off the disk for under 100 ms of an outage.
constexpr Duration kHiccup = 20ms;  // a sender waits for so long, so that a busy server is no outage
constexpr Duration kStall = 50ms;
constexpr Duration kRowAge = 25ms;

constexpr Duration kShortestPoll = 1ms;
constexpr Duration kLongestPoll = 50ms;

}  // namespace

bool Spool::is_overflowing() const {
  return !tail_.empty() || store_->has_unread() || now() >= after(waiting_since_, kHiccup);
}

size_t Spool::send(const Batch& frames, FrameTag common) {
  if (!is_claimed_) return 0;
  notice_requeued();
  if (common.has_key && bypass_.is_open()) return send_by_key(frames, common);
  if (is_overflowing()) {
    if (!store_->has_room()) return 0;
    adopt(frames, common);
  } else {
    if (!links_.queue().empty()) return 0;
    links_.send(frames, common);
    has_uncopied_ = true;
  }
  return frames.sizes.size();
}

size_t Spool::send_by_key(const Batch& frames, FrameTag common) {
  has_uncopied_ = true;
  size_t index = bypass_.has_queued() ? 0 : links_.offer(frames, common);
  for (Bytes rest = tail_of(frames, index).wire; index < frames.sizes.size();
       rest.remove_prefix(frames.sizes[index++])) {
    const Batch frame{rest.substr(0, frames.sizes[index]), frames.sizes.subspan(index, 1)};
    const FrameTag tag = merged(frames.tag_of(index), common);
    const Bypass::Way way = bypass_.route(links_, frame, tag, kHiccup);
    if (way == Bypass::Way::wait || (way == Bypass::Way::queue && !store_->has_room())) break;
    if (way == Bypass::Way::queue) add_to_tail(frame, tag);
  }
  return index;
}

void Spool::adopt(const Batch& frames, FrameTag common) {
  bypass_.note_queued(links_, frames, common);
  add_to_tail(frames, common);
}

void Spool::add_to_tail(const Batch& frames, FrameTag common) {
  if (tail_.empty()) tail_since_ = now();
  tail_.push(frames, common);
  if (is_claimed_ && tail_.bytes() >= kRowSize) store_tail();
}

void Spool::notice_requeued() {
  const size_t before = std::exchange(queue_count_, links_.queue().count());
  // Under `on_down: wait`, the links keep the order for each server themselves.
  if (queue_count_ > before && !links_.view().waits()) bypass_.close();
}

// Rows are only ever appended, so all older frames must have theirs first.
void Spool::store_tail() {
  if (has_uncopied_) copy_to_row(&QueueStore::append_taken);
  store_->append(std::exchange(tail_, {}).save());
  store_moved_ = now();
}

void Spool::refill() {
  if (!is_claimed_ && store_->claim()) {
    is_claimed_ = true;
    // What an upgrade has handed over is older than all in the file, and may have been there.
    copy_to_row(&QueueStore::prepend_taken);
  }
  notice_requeued();
  FrameQueue& queue = links_.queue();
  if (is_claimed_ && queue.empty() && tail_.empty() && !store_->has_unread()) bypass_.note_empty_queue();
  while (is_claimed_ && queue.bytes() < kRowSize) {
    if (const std::optional<QueueStore::Row> row = store_->take()) {
      taken_[row->id] = {row->frames.sizes.size()};
      queue.restore(row->frames, row->id);
      store_moved_ = now();
      links_.actor().wake();
      continue;
    }
    if (tail_.empty() || store_->has_unread()) break;
    queue.push(std::exchange(tail_, {}).view());
    has_uncopied_ = true;
  }
  queue_count_ = queue.count();
}

void Spool::store_overdue() {
  notice_requeued();
  Actor& actor = links_.actor();
  const FrameQueue& queue = links_.queue();
  const bool awaits_store = !is_claimed_ || !store_->has_room() || (queue.bytes() < kRowSize && store_->has_unread());
  if (awaits_store) actor.wake_at(now() + std::clamp((now() - store_moved_) / 4, kShortestPoll, kLongestPoll));
  if (!is_claimed_) return;

  waiting_since_ = queue.empty() ? kNever : std::min(waiting_since_, now());
  if (now() < after(waiting_since_, kHiccup)) actor.wake_at(after(waiting_since_, kHiccup));
  if (!tail_.empty() && now() >= tail_since_ + kRowAge) store_tail();
  // A stop may refill no more.
  const bool refills = queue.empty() && !store_->has_unread() && actor.context.phase != WorkerPhase::stopping;
  if (!tail_.empty()) actor.wake_at(refills ? now() : tail_since_ + kRowAge);

  TimePoint due = after(waiting_since_, kHiccup);
  for (const auto& link : links_.links()) due = std::min(due, after(link->stalled_since(), kStall));
  due = std::max(due, copied_ + kRowAge);
  if (now() >= due && store_->has_room()) return copy_to_row(&QueueStore::append_taken);
  if (has_uncopied_ && now() < due) actor.wake_at(due);
}

void Spool::copy_to_row(QueueStore::RowId (QueueStore::*add)(FramesRecord)) {
  has_uncopied_ = false;
  copied_ = now();
  FrameQueue copy;
  links_.each_undelivered([&copy](FrameQueue& frames) {
    const Batch all = frames.view();
    const char* frame = all.wire.data();
    for (size_t index = 0; index < all.sizes.size(); frame += all.sizes[index++]) {
      if (const FrameTag tag = all.tag_of(index); tag.row == 0) copy.push({frame, all.sizes[index]}, tag);
    }
  });
  if (copy.empty()) return;
  const QueueStore::RowId row = (*store_.*add)(copy.save());
  taken_[row] = {copy.count()};
  links_.each_undelivered([row](FrameQueue& frames) {
    for (FrameTag& tag : frames.edit_tags()) tag.row = tag.row == 0 ? row : tag.row;
  });
}

void Spool::note_settled(std::span<const FrameTag> tags) {
  for (size_t start = 0, end = 0; start < tags.size(); start = end) {
    while (end < tags.size() && tags[end].row == tags[start].row) ++end;
    const auto found = taken_.find(tags[start].row);
    if (found == taken_.end()) continue;
    TakenRow& row = found->second;
    row.settled += end - start;
    links_.upstream().settled_in_queue += end - start;
    if (row.settled < row.frames) continue;
    store_->remove(found->first);
    links_.upstream().settled_in_queue -= row.frames;
    taken_.erase(found);
  }
}

void Spool::hand_back() {
  is_claimed_ = is_claimed_ || store_->claim();
  if (!is_claimed_) return abandon();
  links_.recall_unbegun();
  std::vector<FramesRecord> first;
  for (FrameQueue& queue = links_.queue(); !queue.empty();) {
    const Batch all = queue.view();
    size_t count = 0;
    for (size_t bytes = 0; count < all.sizes.size() && bytes < kRowSize; ++count) bytes += all.sizes[count];
    FrameQueue row;
    row.push(head_of(all, count));
    first.push_back(row.save());
    queue.pop(count);
  }
  release(std::move(first));
}

void Spool::abandon() {
  links_.queue().push(std::exchange(tail_, {}).view());
  if (is_claimed_) release({});
}

void Spool::release(std::vector<FramesRecord> first) {
  if (!tail_.empty()) store_->append(std::exchange(tail_, {}).save());
  store_->release(std::move(first));
  is_claimed_ = false;
  taken_.clear();
  links_.upstream().settled_in_queue = 0;
  links_.each_undelivered([](FrameQueue& frames) {
    for (FrameTag& tag : frames.edit_tags()) tag.row = 0;
  });
}

}  // namespace culvert
