#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/queue/file_lock.h"
#include "core/queue/format.h"

struct sqlite3;
struct sqlite3_stmt;

namespace culvert::queue {

struct StoredRow {
  Position position = 0;
  FramesRecord frames{};
};

// A queue's file, through SQLite. For one thread at a time. Its methods wait for the disk. They throw Damaged, or else
// another std::runtime_error for a fault that may pass, such as a full disk.
class QueueFile {
 public:
  // Makes a queue of a file that is empty. `lock` must outlive this.
  explicit QueueFile(FileLock& lock);

  const Ledger& ledger() const { return ledger_; }
  bool contains(Position position);
  // The rows from `from` on, until they come to `bytes`.
  std::vector<StoredRow> read(Position from, size_t bytes);

  // Commits all that `change` does or, throwing, none of it. insert() and erase() are for use within it.
  void transact(const std::function<void()>& change);
  void insert(Position position, const FramesRecord& frames);
  void erase(Position position, Amount amount);

  // Moves the write-ahead log into the file, and syncs that.
  void checkpoint();
  // The last call. It checkpoints and removes the log, while the destructor leaves the files as a crash would.
  void close();

 private:
  struct Closer {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Closer>;
  class Query;

  void open();
  void create();
  void reserve_pages();
  void execute(const std::string& sql);
  Statement prepare(const char* sql);

  FileLock& lock_;
  std::unique_ptr<sqlite3, Closer> database_;
  Statement select_, insert_, delete_, update_ledger_, page_count_;
  Ledger ledger_;
};

}  // namespace culvert::queue
