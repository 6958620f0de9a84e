#include "tests/simulation/fake_queue.h"

#include <algorithm>
#include <numeric>

#include "core/base/log.h"
#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

constexpr size_t kRowsFetchedAhead = 2;

}  // namespace

void FakeQueue::expect(bool holds, const char* promise) const {
  if (!holds && !broken_promise_) broken_promise_ = promise;
}

void FakeQueue::check_use() const { require(!broken_promise_, broken_promise_); }

FakeQueue::Stored& FakeQueue::add(const std::deque<Stored>::iterator& before, FramesRecord frames) {
  expect_claim();
  const size_t bytes = std::reduce(frames.sizes.begin(), frames.sizes.end(), size_t{0});
  expect(bytes > 0 && bytes == frames.bytes.size() && frames.sent == 0, "a row of the queue holds whole frames");
  log::debug("queue: gets a row of {} messages", frames.sizes.size());
  has_work_ = true;
  return *rows_.insert(before, {std::make_shared<FramesRecord>(std::move(frames))});
}

void FakeQueue::release(std::vector<FramesRecord> first) {
  expect_claim();
  log::debug("queue: is released, with {} rows to go first", first.size());
  for (const Stored& row : rows_) {
    if (row.id != 0) std::erase(log_, row.frames);
  }
  std::erase_if(rows_, [](const Stored& row) { return row.id != 0; });
  for (; !first.empty(); first.pop_back()) add(rows_.begin(), std::move(first.back()));
  has_work_ = true;
  is_claimed_ = false;
}

bool FakeQueue::has_unread() const {
  expect_claim();
  return !is_open_ || std::ranges::find(rows_, RowId{0}, &Stored::id) != rows_.end();
}

std::optional<QueueStore::Row> FakeQueue::take() {
  expect_claim();
  const auto row = std::ranges::find(rows_, RowId{0}, &Stored::id);
  if (row == rows_.end() || !row->is_fetched) return std::nullopt;
  row->id = ++last_id_;
  log::debug("queue: gives out row {}, of {} messages", row->id, row->frames->sizes.size());
  has_work_ = true;
  return Row{row->id, *row->frames};
}

void FakeQueue::remove(RowId row) {
  expect_claim();
  log::debug("queue: removes row {}", row);
  const size_t removed = row == 0 ? 0 : std::erase_if(rows_, [row](const Stored& any) { return any.id == row; });
  expect(removed == 1, "only a row that has been taken is removed");
  has_work_ = true;
}

bool FakeQueue::has_room() const {
  expect_claim();
  return !is_full || rows_.empty();
}

bool FakeQueue::work() {
  if (!std::exchange(has_work_, false)) return false;
  is_open_ = true;
  file_.clear();
  size_t unread = 0;
  for (Stored& row : rows_) {
    file_.push_back(row.frames);
    if (!std::exchange(row.is_committed, true)) log_.push_back(row.frames);
    row.is_fetched = row.id == 0 && ++unread <= kRowsFetchedAhead;
  }
  return true;
}

void FakeQueue::close() {
  expect(!is_claimed_, "a stop releases the queue");
  work();
  reopen();
}

void FakeQueue::reopen() {
  rows_.clear();
  for (const Frames& frames : file_) {
    rows_.push_back({.frames = frames, .is_committed = true});
    if (std::ranges::find(log_, frames) == log_.end()) log_.push_back(frames);
  }
  is_open_ = is_claimed_ = false;
  has_work_ = true;
}

size_t FakeQueue::messages() const {
  size_t count = 0;
  for (const Frames& frames : file_) count += frames->sizes.size();
  return count;
}

}  // namespace culvert::sim
