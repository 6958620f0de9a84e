#include "core/queue/disk_queue.h"

#include <pthread.h>

#include <algorithm>

namespace culvert::queue {
namespace {

constexpr size_t kWriteBehind = 4 * kMiB;
constexpr size_t kReadStep = 512 * kKiB;  // a commit waits for at most one
constexpr size_t kSmallFile = kMiB;
constexpr Duration kLockCheck = 5ms;
constexpr Duration kLockWaitAtClose = 2s;
constexpr Duration kRetryInterval = 200ms;
constexpr Duration kShrinkInterval = 1s;  // a queue that is barely behind drains all the time

}  // namespace

// Changes what the mutex guards, and lets the others know.
template <class Function>
auto DiskQueue::update(Function change) {
  struct Publisher {
    DiskQueue& queue;
    ~Publisher() { queue.publish(); }
  };
  const std::lock_guard guard(mutex_);
  const Publisher publisher{*this};
  return change();
}

// The time comes first, so that whoever sees the count sees the time too.
void DiskQueue::count_lost(uint64_t messages) {
  if (messages == 0) return;
  last_lost_at_ = std::chrono::system_clock::now();
  lost_ += messages;
}

void DiskQueue::publish() {
  if (state_ == State::closed) count_lost(backlog_.drop_unwritten());
  messages_ = backlog_.size().messages;
  has_unread_ = state_ == State::opening || (state_ != State::closed && backlog_.has_unread());
  has_room_ = state_ == State::open && !is_failing_ && backlog_.size().bytes < max_size_ &&
              backlog_.unwritten_bytes() < kWriteBehind;
  changed_.notify_all();
}

// Returns whether the step worked.
template <class Function>
bool DiskQueue::attempt(Function step) {
  try {
    step();
    return true;
  } catch (const Damaged& damage) {
    note_damage(damage);
  } catch (const std::exception& fault) {
    note_fault(fault);
  }
  return false;
}

DiskQueue::DiskQueue(const QueueSpec& spec, ServiceId service, std::optional<FileLock> lock)
    : path_(spec.path), service_(service), max_size_(spec.max_size), lock_(std::move(lock)) {
  // So that the first report has the number of messages.
  attempt([this] {
    if (take_lock() && !is_damaged_) open_file();
  });
  thread_ = std::thread([this] { run(); });
}

bool DiskQueue::claim() {
  const std::lock_guard guard(mutex_);
  return !closing_ && !std::exchange(is_claimed_, true);
}

void DiskQueue::release(std::vector<FramesRecord> first) {
  update([&] {
    backlog_.put_back(std::move(first));
    is_claimed_ = false;
  });
}

std::optional<QueueStore::Row> DiskQueue::take() {
  const std::lock_guard guard(mutex_);
  std::optional<Row> row = state_ == State::opening ? std::nullopt : backlog_.take();
  if (row) publish();
  return row;
}

void DiskQueue::remove(RowId row) {
  update([&] { backlog_.remove(row); });
}

void DiskQueue::append(FramesRecord frames) {
  update([&] { backlog_.append(std::move(frames)); });
}

QueueStore::RowId DiskQueue::prepend_taken(FramesRecord frames) {
  return update([&] { return backlog_.prepend_taken(std::move(frames)); });
}

QueueStore::RowId DiskQueue::append_taken(FramesRecord frames) {
  return update([&] { return backlog_.append_taken(std::move(frames)); });
}

void DiskQueue::set_max_size(uint64_t bytes) {
  update([&] { max_size_ = bytes; });
}

void DiskQueue::close_soon(Closing closing) {
  update([&] { closing_ = closing; });
}

bool DiskQueue::wait_until_closed(TimePoint deadline) {
  std::unique_lock guard(mutex_);
  return changed_.wait_until(guard, deadline, [this] { return state_ == State::closed; });
}

uint64_t DiskQueue::close() {
  update([this] {
    closing_ = closing_.value_or(Closing::for_now);
    is_claimed_ = false;
  });
  if (thread_.joinable()) thread_.join();
  return std::exchange(unwritten_at_close_, 0);
}

void DiskQueue::run() {
  pthread_setname_np(pthread_self(), "queue");
  while (wait_for_work()) work();
  finish();
}

// Returns false when it is time to close.
bool DiskQueue::wait_for_work() {
  std::unique_lock guard(mutex_);
  while (!closing_ || is_claimed_) {
    TimePoint due = kNever;
    if (!file_ || is_failing_ || backlog_.has_change()) due = write_at_;
    if (file_ && backlog_.wants_rows()) due = std::min(due, read_at_);
    if (can_shrink()) due = std::min(due, shrink_at_);
    if (due <= Clock::now()) return true;
    due == kNever ? changed_.wait(guard) : void(changed_.wait_until(guard, due));
  }
  return false;
}

// Reading goes on while writing fails, since draining is what makes room.
void DiskQueue::work() {
  const TimePoint now = Clock::now();
  if (now >= write_at_ && !attempt([this] { write_pending(); })) write_at_ = Clock::now() + kRetryInterval;
  if (now >= read_at_ && !attempt([this] { read_ahead(); })) read_at_ = Clock::now() + kRetryInterval;
  if (now >= shrink_at_) attempt([this] { shrink(); });
}

void DiskQueue::finish() {
  const auto is_pending = [this] { return update([this] { return backlog_.has_change(); }); };
  const TimePoint deadline = Clock::now() + kLockWaitAtClose;
  // A failure may be mended by the next attempt, which salvages, or finds the file shrunk.
  for (int failures = 0; failures < 3 && is_pending();) {
    if (!attempt([this] { write_pending(); })) ++failures;
    attempt([this] { shrink(); });
    if (lock_) continue;
    if (Clock::now() >= deadline) break;
    std::this_thread::sleep_for(kLockCheck);
  }
  attempt([this] { shrink(); });
  if (file_) attempt([this] { file_->close(); });
  file_.reset();
  lock_.reset();
  update([this] {
    unwritten_at_close_ = backlog_.drop_unwritten();
    count_lost(unwritten_at_close_);
    state_ = State::closed;
    if (unwritten_at_close_ > 0) {
      log::error("queue {}: messages lost, since they could not be written: {}", path_.native(), unwritten_at_close_);
    }
    if (const uint64_t left = backlog_.size().messages; left > 0 && closing_ == Closing::for_good) {
      log::warn("queue {} is no longer in use; messages left in its file: {}", path_.native(), left);
    }
  });
}

// Returns false while another engine of this service has the file.
bool DiskQueue::take_lock() {
  if (!lock_ || !lock_->is_in_place()) {
    lock_.reset();
    lock_ = FileLock::acquire(path_, service_);
    is_damaged_ = false;
  }
  if (lock_ && is_salvage_unfinished(*lock_)) is_damaged_ = true;
  return lock_.has_value();
}

void DiskQueue::open_file() {
  const std::vector<Position> held = update([this] { return backlog_.detach(); });
  if (is_damaged_) {
    salvaged_ = salvage(*lock_, service_);
    is_damaged_ = false;
  }
  auto file = std::make_unique<QueueFile>(*lock_);
  std::set<Position> present;
  for (const Position position : held) {
    if (file->contains(position)) present.insert(position);
  }
  has_grown_ = lock_->disk_usage() > kSmallFile;
  file_ = std::move(file);
  update([&] {
    note_loss(backlog_.attach(file_->ledger(), std::move(present)));
    state_ = State::open;
  });
}

// Once the file has been open, the books know what it should have. Before that, only its own ledger does.
void DiskQueue::note_loss(uint64_t missing) {
  const std::optional<Salvaged> salvaged = std::exchange(salvaged_, {});
  const uint64_t kept = file_->ledger().stored.messages;
  const bool is_first = !std::exchange(has_been_open_, true);
  if (is_first && salvaged) missing = std::max(salvaged->messages_before, kept) - kept;
  if (!salvaged && missing == 0) return;
  count_lost(missing);
  log::error("queue {} has been {}; messages kept: {}, lost: {}{}", path_.native(), salvaged ? "salvaged" : "replaced",
             kept, missing, is_first && !salvaged->is_exact ? " or more" : "");
}

void DiskQueue::write_pending() {
  if (!file_) {
    write_at_ = Clock::now() + kLockCheck;
    if (!take_lock()) return;
    open_file();
    write_at_ = {};
  }
  const Backlog::Change change = update([this] { return backlog_.next_change(); });
  if (!is_failing_) return write(change);
  // As much as fits, starting with what makes room. After a checkpoint, the log reuses its space.
  file_->checkpoint();
  write({.removed = change.removed});
  write({.replaced = change.replaced, .returned = change.returned});
  for (const auto& entry : change.appended) write({.appended = {entry}});
  update([this] { is_failing_ = false; });
  if (!change.appended.empty() && std::exchange(has_logged_fault_, false)) {
    log::info("queue {} works again", path_.native());
  }
}

void DiskQueue::write(const Backlog::Change& change) {
  if (change.empty()) return;
  const Ledger before = file_->ledger();
  file_->transact([&] {
    for (const auto& entry : change.removed) file_->erase(*entry->position, entry->amount);
    for (const auto& entry : change.replaced) file_->erase(*entry->position, entry->amount);
    for (const auto& entry : change.returned) file_->insert(file_->ledger().begin - 1, entry->frames);
    for (const auto& entry : change.appended) file_->insert(file_->ledger().end, entry->frames);
  });
  has_grown_ = true;
  update([&] { backlog_.note_written(change, before); });
}

void DiskQueue::read_ahead() {
  std::unique_lock guard(mutex_);
  if (!file_ || !backlog_.wants_rows()) return;
  const Position from = backlog_.cursor();
  guard.unlock();
  std::vector<StoredRow> rows = file_->read(from, kReadStep);
  update([&] { backlog_.note_read(std::move(rows)); });
}

bool DiskQueue::can_shrink() const { return file_ && has_grown_ && backlog_.is_drained(file_->ledger()); }

// Starting afresh gives all space back and needs none, unlike a vacuum.
void DiskQueue::shrink() {
  if (const std::lock_guard guard(mutex_); !can_shrink()) return;
  shrink_at_ = Clock::now() + kShrinkInterval;
  has_grown_ = false;
  if (!is_failing_ && lock_->disk_usage() <= kSmallFile) return;
  file_.reset();
  if (lock_->is_in_place()) lock_->clear_file();
  if (take_lock()) open_file();
}

void DiskQueue::note_damage(const Damaged& damage) {
  if (!std::exchange(is_damaged_, true)) {
    log::error("queue {} is damaged: {}; salvaging what can be read", path_.native(), damage.what());
  }
  file_.reset();
}

void DiskQueue::note_fault(const std::exception& fault) {
  if (fault_throttle_.allows(Clock::now())) {
    log::error("queue {}: {}; it has no room until that is mended", path_.native(), fault.what());
    has_logged_fault_ = true;
  }
  update([this] {
    is_failing_ = true;
    if (state_ == State::opening) state_ = State::unusable;
  });
}

}  // namespace culvert::queue
