#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/base/log.h"
#include "core/queue/backlog.h"
#include "core/queue/salvage.h"
#include "core/spec/spec.h"

namespace culvert::queue {

// A QueueStore in a file, which a thread of its own reads and writes. Any thread may call its methods. The mutex is
// never held while waiting for the disk.
class DiskQueue final : public QueueStore {
 public:
  enum class Closing : uint8_t {
    for_now,  // this engine or the next will open the file again
    for_good,
  };

  // Opens the file if that is quick. Otherwise the thread does: it waits for the lock, salvages, or logs the fault and
  // keeps trying.
  DiskQueue(const QueueSpec& spec, ServiceId service, std::optional<FileLock> lock = {});
  ~DiskQueue() override { close(); }

  bool claim() override;
  void release(std::vector<FramesRecord> first) override;
  bool has_unread() const override { return has_unread_; }
  std::optional<Row> take() override;
  void remove(RowId row) override;
  bool has_room() const override { return has_room_; }
  void append(FramesRecord frames) override;
  RowId prepend_taken(FramesRecord frames) override;
  RowId append_taken(FramesRecord frames) override;

  const std::filesystem::path& path() const { return path_; }
  void set_max_size(uint64_t bytes);
  uint64_t messages() const { return messages_; }     // that are stored or about to be, taken or not
  uint64_t take_lost() { return lost_.exchange(0); }  // messages, since the last call
  std::chrono::system_clock::time_point last_lost_at() const { return last_lost_at_; }

  // Has the thread write all that is pending and close the file, once no worker has a claim.
  void close_soon(Closing closing);
  bool wait_until_closed(TimePoint deadline);
  // The same, for the owner: it ignores a claim, and waits. Returns the number of messages that could not be written.
  uint64_t close();

 private:
  enum class State : uint8_t {
    opening,  // the file may have rows, which come first
    open,
    unusable,  // it could not be opened, and is tried again
    closed,
  };

  template <class Function>
  auto update(Function change);
  void publish();
  void count_lost(uint64_t messages);

  // These are the thread's.
  void run();
  bool wait_for_work();
  void work();
  void finish();
  template <class Function>
  bool attempt(Function step);
  bool take_lock();
  void open_file();
  void note_loss(uint64_t missing);
  void write_pending();
  void write(const Backlog::Change& change);
  void read_ahead();
  bool can_shrink() const;
  void shrink();
  void note_damage(const Damaged& damage);
  void note_fault(const std::exception& fault);

  const std::filesystem::path path_;
  const ServiceId service_;

  std::atomic<bool> has_unread_ = true;
  std::atomic<bool> has_room_ = false;
  std::atomic<uint64_t> messages_ = 0;
  std::atomic<uint64_t> lost_ = 0;
  std::atomic<std::chrono::system_clock::time_point> last_lost_at_{};

  // Guarded by the mutex.
  std::mutex mutex_;
  std::condition_variable changed_;
  Backlog backlog_;
  uint64_t max_size_;
  State state_ = State::opening;
  std::optional<Closing> closing_;
  bool is_claimed_ = false;
  bool is_failing_ = false;  // only the thread changes it

  // The thread's.
  std::optional<FileLock> lock_;
  std::unique_ptr<QueueFile> file_;
  std::optional<Salvaged> salvaged_;  // until its loss is counted
  bool has_been_open_ = false;
  bool is_damaged_ = false;
  bool has_grown_ = false;  // since the last look at its size
  bool has_logged_fault_ = false;
  TimePoint write_at_, read_at_, shrink_at_;  // not before; opening counts as writing
  log::Throttle fault_throttle_;
  uint64_t unwritten_at_close_ = 0;

  std::thread thread_;
};

}  // namespace culvert::queue
