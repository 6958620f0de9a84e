#include "core/queue/backlog.h"

#include <algorithm>

namespace culvert::queue {
namespace {

constexpr size_t kReadAhead = 4 * kMiB;
constexpr size_t kEntryOverhead = 256;  // which is most of a tiny row's memory

void erase_first(Backlog::Entries& entries, size_t count) { entries.erase(entries.begin(), entries.begin() + count); }

}  // namespace

std::shared_ptr<Backlog::Entry> Backlog::add(FramesRecord frames) {
  const Amount amount = amount_of(frames);
  size_ += amount;
  unwritten_bytes_ += amount.bytes;
  return std::make_shared<Entry>(Entry{std::move(frames), amount});
}

void Backlog::append(FramesRecord frames) {
  if (!frames.sizes.empty()) pending_.appended.push_back(add(std::move(frames)));
}

QueueStore::RowId Backlog::prepend_taken(FramesRecord frames) {
  std::shared_ptr<Entry> entry = add(std::move(frames));
  if (entry->amount.messages > 0) pending_.returned.push_back(entry);
  return hand_out(std::move(entry));
}

QueueStore::RowId Backlog::append_taken(FramesRecord frames) {
  std::shared_ptr<Entry> entry = add(std::move(frames));
  if (entry->amount.messages > 0) pending_.appended.push_back(entry);
  return hand_out(std::move(entry));
}

std::optional<QueueStore::Row> Backlog::take() {
  std::shared_ptr<Entry> entry;
  if (!ready_.empty()) {
    entry = std::move(ready_.front());
    ready_.pop_front();
    ready_bytes_ -= entry->amount.bytes;
  } else {
    if (unfetched_.messages > 0) return {};
    const auto unread = std::ranges::find(pending_.appended, false, &Entry::is_taken);
    if (unread == pending_.appended.end()) return {};
    entry = *unread;
  }
  FramesRecord frames = entry->position ? std::move(entry->frames) : FramesRecord(entry->frames);
  return QueueStore::Row{hand_out(std::move(entry)), std::move(frames)};
}

QueueStore::RowId Backlog::hand_out(std::shared_ptr<Entry> entry) {
  entry->is_taken = true;
  taken_messages_ += entry->amount.messages;
  do {
    ++last_id_;
  } while (last_id_ == 0 || taken_.contains(last_id_));
  taken_.emplace(last_id_, std::move(entry));
  return last_id_;
}

void Backlog::remove(QueueStore::RowId row) {
  if (const auto node = taken_.extract(row)) retire(node.mapped(), pending_.removed);
}

void Backlog::retire(const std::shared_ptr<Entry>& entry, Entries& list) {
  entry->is_removed = true;
  size_ -= entry->amount;
  taken_messages_ -= entry->amount.messages;
  if (!entry->position) unwritten_bytes_ -= entry->amount.bytes;
  list.push_back(entry);
}

void Backlog::put_back(std::vector<FramesRecord> first) {
  for (const auto& taken : std::exchange(taken_, {})) retire(taken.second, pending_.replaced);
  for (auto frames = first.rbegin(); frames != first.rend(); ++frames) {
    if (frames->sizes.empty()) continue;
    pending_.returned.push_back(add(std::move(*frames)));
    ready_.push_front(pending_.returned.back());
    ready_bytes_ += pending_.returned.back()->amount.bytes;
  }
}

// A row that was removed before it was written need never reach the file.
Backlog::Change Backlog::next_change() {
  for (Entries* list : {&pending_.removed, &pending_.replaced})
    std::erase_if(*list, [](const auto& row) { return !row->position; });
  for (Entries* list : {&pending_.returned, &pending_.appended})
    std::erase_if(*list, [](const auto& row) { return row->is_removed; });
  return pending_;
}

void Backlog::note_written(const Change& change, const Ledger& before) {
  for (const Entries* list : {&change.removed, &change.replaced}) {
    for (const auto& entry : *list) skipped_.erase(*entry->position);
  }
  Position begin = before.begin;
  for (const auto& entry : change.returned) note_position(*entry, --begin);
  Position end = before.end;
  for (const auto& entry : change.appended) {
    note_position(*entry, end++);
    if (unfetched_.messages == 0 && (entry->is_taken || has_room_ahead())) {
      cursor_ = end;
      if (!entry->is_taken) make_ready(entry);
    } else if (entry->is_taken) {
      skipped_.insert(end - 1);
    } else {
      unfetched_ += entry->amount;
    }
  }
  erase_first(pending_.removed, change.removed.size());
  erase_first(pending_.replaced, change.replaced.size());
  erase_first(pending_.returned, change.returned.size());
  erase_first(pending_.appended, change.appended.size());
}

void Backlog::note_position(Entry& entry, Position position) {
  entry.position = position;
  if (!entry.is_removed) unwritten_bytes_ -= entry.amount.bytes;
  if (entry.is_taken) std::exchange(entry.frames, {});
}

uint64_t Backlog::drop_unwritten() {
  Amount dropped;
  for (const Entries* list : {&pending_.returned, &pending_.appended}) {
    for (const auto& entry : *list) dropped += entry->is_removed ? Amount() : entry->amount;
  }
  Amount left = size_;
  left -= dropped;
  *this = {};
  size_ = unfetched_ = left;
  return dropped.messages;
}

bool Backlog::has_room_ahead() const { return ready_bytes_ + ready_.size() * kEntryOverhead < kReadAhead; }

bool Backlog::wants_rows() const { return unfetched_.messages > 0 && has_room_ahead(); }

void Backlog::make_ready(std::shared_ptr<Entry> entry) {
  ready_bytes_ += entry->amount.bytes;
  ready_.push_back(std::move(entry));
}

void Backlog::note_read(std::vector<StoredRow> rows) {
  if (rows.empty()) throw Damaged("rows are missing");
  for (StoredRow& row : rows) {
    cursor_ = row.position + 1;
    if (skipped_.erase(row.position) > 0) continue;
    const Amount amount = amount_of(row.frames);
    if (amount.messages > unfetched_.messages) throw Damaged("it has more rows than its ledger");
    unfetched_ -= amount;
    make_ready(std::make_shared<Entry>(Entry{std::move(row.frames), amount, row.position}));
  }
}

bool Backlog::is_drained(const Ledger& ledger) const {
  uint64_t removed = 0;
  for (const auto& entry : pending_.removed) removed += entry->position ? entry->amount.messages : 0;
  return removed == ledger.stored.messages;
}

Backlog::Entries Backlog::held() const {
  Entries entries = pending_.removed;
  entries.insert(entries.end(), pending_.replaced.begin(), pending_.replaced.end());
  for (const auto& taken : taken_) entries.push_back(taken.second);
  std::erase_if(entries, [](const auto& entry) { return !entry->position; });
  return entries;
}

std::vector<Position> Backlog::detach() {
  for (; !ready_.empty() && ready_.back()->position; ready_.pop_back()) {
    unfetched_ += ready_.back()->amount;
    ready_bytes_ -= ready_.back()->amount.bytes;
  }
  std::vector<Position> positions;
  for (const auto& entry : held()) positions.push_back(*entry->position);
  return positions;
}

uint64_t Backlog::attach(const Ledger& ledger, std::set<Position> present) {
  const Amount before = std::exchange(unfetched_, ledger.stored);
  for (const auto& entry : held()) {
    if (present.contains(*entry->position)) {
      unfetched_ -= entry->amount;
    } else {
      entry->position.reset();
      if (!entry->is_removed) unwritten_bytes_ += entry->amount.bytes;
    }
  }
  size_ -= before;
  size_ += unfetched_;
  cursor_ = ledger.begin;
  skipped_ = std::move(present);
  return before.messages - std::min(before.messages, unfetched_.messages);
}

}  // namespace culvert::queue
