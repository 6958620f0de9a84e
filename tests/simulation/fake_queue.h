#pragma once

#include <deque>

#include "core/upstream/queue_store.h"

namespace culvert::sim {

// A disk queue whose thread works only when told. It outlives the engines, as its file would.
class FakeQueue final : public QueueStore {
 public:
  using Frames = std::shared_ptr<const FramesRecord>;

  bool claim() override { return !std::exchange(is_claimed_, true); }
  void release(std::vector<FramesRecord> first) override;
  bool has_unread() const override;
  std::optional<Row> take() override;
  void remove(RowId row) override;
  bool has_room() const override;
  void append(FramesRecord frames) override { add(rows_.end(), std::move(frames)); }
  RowId prepend_taken(FramesRecord frames) override { return add(rows_.begin(), std::move(frames)).id = ++last_id_; }
  RowId append_taken(FramesRecord frames) override { return add(rows_.end(), std::move(frames)).id = ++last_id_; }

  bool work();             // commits, and fetches; whether there was anything to do
  void close();            // as the process exits in order
  void reopen();           // forgets what is not committed
  void check_use() const;  // throws if a call has broken the contract

  bool empty() const { return rows_.empty(); }
  size_t messages() const;                                            // that are committed
  const std::vector<Frames>& ever_committed() const { return log_; }  // but for rows that release() replaced

  bool is_full = false;

 private:
  struct Stored {
    Frames frames;
    RowId id = 0;  // while it is taken
    bool is_fetched = false;
    bool is_committed = false;
  };

  Stored& add(const std::deque<Stored>::iterator& before, FramesRecord frames);
  void expect(bool holds, const char* promise) const;
  void expect_claim() const { expect(is_claimed_, "only the worker that has claimed the queue uses it"); }

  std::deque<Stored> rows_;
  std::vector<Frames> file_;
  std::vector<Frames> log_;
  RowId last_id_ = 0;
  bool is_open_ = false;
  bool is_claimed_ = false;
  bool has_work_ = true;
  // A worker would catch an exception, so this waits for check_use().
  mutable const char* broken_promise_ = nullptr;
};

}  // namespace culvert::sim
