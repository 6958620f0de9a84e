#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "core/queue/queue_file.h"
#include "core/upstream/queue_store.h"

namespace culvert::queue {

// The books of a disk queue: which rows are in memory, in the file or both, and what the file has yet to be told. It
// does no I/O and no locking. Unread rows are, in order: those that are ready, those only in the file, and those
// unwritten.
class Backlog {
 public:
  struct Entry {
    FramesRecord frames;  // constant until it is written, so that the writer needs no lock
    Amount amount;
    std::optional<Position> position{};  // once it is written
    bool is_taken = false;
    bool is_removed = false;
  };
  using Entries = std::vector<std::shared_ptr<Entry>>;

  // What the file has yet to be told.
  struct Change {
    Entries removed{};
    Entries replaced{};  // may be erased only together with the writing of `returned`
    Entries returned{};  // each goes before all other rows
    Entries appended{};

    bool empty() const { return removed.empty() && replaced.empty() && returned.empty() && appended.empty(); }
  };

  // These are the worker's, as in QueueStore.
  void append(FramesRecord frames);
  QueueStore::RowId prepend_taken(FramesRecord frames);
  QueueStore::RowId append_taken(FramesRecord frames);
  std::optional<QueueStore::Row> take();
  void remove(QueueStore::RowId row);
  void put_back(std::vector<FramesRecord> first);

  Amount size() const { return size_; }
  bool has_unread() const { return size_.messages > taken_messages_; }
  uint64_t unwritten_bytes() const { return unwritten_bytes_; }

  // The rest is for the thread that has the file.
  bool has_change() const { return !pending_.empty(); }
  Change next_change();
  void note_written(const Change& change, const Ledger& before);
  // Forgets the rows that are only in memory, and returns the number of their messages.
  uint64_t drop_unwritten();

  bool wants_rows() const;
  Position cursor() const { return cursor_; }
  // Takes what the file has from cursor() on. Throws Damaged if that is not what it should have.
  void note_read(std::vector<StoredRow> rows);
  // Whether every row of the file has been removed, even if the file has not been told.
  bool is_drained(const Ledger& ledger) const;

  // Forgets what was read ahead from a file that is about to change. Returns the rows that were taken and not yet
  // erased.
  std::vector<Position> detach();
  // Goes on with a file that has those of them that are `present`. Returns the number of unread messages that it lacks.
  uint64_t attach(const Ledger& ledger, std::set<Position> present);

 private:
  std::shared_ptr<Entry> add(FramesRecord frames);
  QueueStore::RowId hand_out(std::shared_ptr<Entry> entry);
  void retire(const std::shared_ptr<Entry>& entry, Entries& list);
  bool has_room_ahead() const;
  void make_ready(std::shared_ptr<Entry> entry);
  void note_position(Entry& entry, Position position);
  Entries held() const;

  std::deque<std::shared_ptr<Entry>> ready_;
  std::map<QueueStore::RowId, std::shared_ptr<Entry>> taken_;
  Change pending_;

  Position cursor_ = 0;         // the first row of the file that has not been read
  Amount unfetched_;            // the unread rows from there on
  std::set<Position> skipped_;  // the others from there on, which have been taken

  Amount size_;
  uint64_t taken_messages_ = 0;
  uint64_t ready_bytes_ = 0;
  uint64_t unwritten_bytes_ = 0;
  QueueStore::RowId last_id_ = 0;
};

}  // namespace culvert::queue
