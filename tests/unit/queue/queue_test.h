#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <mutex>
#include <numeric>

#include "core/queue/disk_queue.h"
#include "tests/support/files.h"

namespace culvert::queue {

using testing::HasSubstr;

inline constexpr ServiceId kService = 1;
inline constexpr size_t kMessagesInRow = 4;

// The row's bytes say which it is.
inline FramesRecord numbered_row(int number, size_t message_size = 25) {
  FramesRecord frames;
  for (size_t index = 0; index < kMessagesInRow; ++index) {
    frames.bytes += fmt::format("{:.<{}}", fmt::format("{} row", number), message_size);
    frames.sizes.push_back(message_size);
  }
  return frames;
}

inline std::vector<int> numbers(int begin, int end) {
  std::vector<int> all(end - begin);
  std::iota(all.begin(), all.end(), begin);
  return all;
}

template <class Condition>
void await(Condition condition) {
  for (const TimePoint deadline = Clock::now() + 30s; !condition(); std::this_thread::sleep_for(200us)) {
    if (Clock::now() > deadline) throw std::runtime_error("timed out");
  }
}

class QueueTest : public testing::Test {
 protected:
  QueueTest() {
    log_text.clear();
    log::set_backend([](log::Level, std::string_view line) {
      const std::lock_guard guard(log_mutex);
      log_text.append(line).push_back('\n');
    });
  }

  static std::string logged() {
    const std::lock_guard guard(log_mutex);
    return log_text;
  }

  void open(uint64_t max_size = QueueSpec().max_size) {
    queue_.reset();
    queue_.emplace(QueueSpec{path_, max_size}, kService, FileLock::acquire(path_, kService));
    ASSERT_TRUE(queue_->claim());
  }

  void append(int begin, int end, size_t message_size = 25) {
    for (int number = begin; number < end; ++number) queue_->append(numbered_row(number, message_size));
  }

  // Leaves a closed file with so many rows.
  void fill(int rows, size_t message_size = 25) {
    open();
    append(0, rows, message_size);
    queue_.reset();
  }

  QueueStore::Row take() {
    std::optional<QueueStore::Row> row;
    await([&] { return (row = queue_->take()).has_value(); });
    return std::move(*row);
  }

  // Takes and removes rows, and returns their numbers.
  std::vector<int> drain(size_t most = SIZE_MAX) {
    std::vector<int> found;
    while (found.size() < most) {
      std::optional<QueueStore::Row> row;
      await([&] { return (row = queue_->take()) || !queue_->has_unread(); });
      if (!row) break;
      found.push_back(std::stoi(row->frames.bytes));
      EXPECT_TRUE(row->frames.bytes == numbered_row(found.back(), row->frames.sizes.at(0)).bytes);
      queue_->remove(row->id);
    }
    return found;
  }

  void overwrite(size_t offset, Bytes bytes) const {
    std::fstream(path_, std::ios::in | std::ios::out | std::ios::binary).seekp(offset) << bytes;
  }

  std::string refusal(ServiceId service = kService) const {
    try {
      FileLock::acquire(path_, service);
      return "none";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  inline static std::mutex log_mutex;
  inline static std::string log_text;
  test::TempDir dir_;
  std::string path_ = dir_ / "archive.queue";
  std::optional<DiskQueue> queue_;
};

}  // namespace culvert::queue
