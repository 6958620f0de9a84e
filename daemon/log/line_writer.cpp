#include "daemon/log/line_writer.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>

namespace culvert {
namespace {

constexpr Duration kGatherTime = 25ms;
constexpr Duration kLastChance = 500ms;

// Whole lines, and no more than a pipe takes in one piece: two engines may share it.
Bytes next_piece(Bytes lines) {
  const size_t last = lines.rfind('\n', PIPE_BUF - 1);
  return lines.substr(0, (last == Bytes::npos ? lines.find('\n') : last) + 1);
}

// Returns what could not be written.
Bytes write_lines(int descriptor, Bytes lines) {
  while (!lines.empty()) {
    const Bytes piece = next_piece(lines);
    if (const ssize_t written = ::write(descriptor, piece.data(), piece.size()); written > 0) {
      lines.remove_prefix(static_cast<size_t>(written));
    } else if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
      pollfd room{.fd = descriptor, .events = POLLOUT};
      poll(&room, 1, -1);
    } else {
      break;
    }
  }
  return lines;
}

}  // namespace

struct LineWriter::Queue {
  int descriptor = -1;
  size_t capacity = 0;
  std::atomic<uint64_t> lost = 0;

  std::mutex mutex;
  std::condition_variable work;
  std::condition_variable drained;
  std::string lines;
  bool asleep = false;
  bool writing = false;
  bool closing = false;

  // While lines keep coming the thread goes by its own clock, and nobody has to wake it.
  void run() {
    std::string batch;
    std::unique_lock lock(mutex);
    while (!closing) {
      if (lines.empty()) {
        asleep = true;
        work.wait(lock, [this] { return closing || !lines.empty(); });
      } else {
        batch.swap(lines);
        writing = true;
        lock.unlock();
        lost += static_cast<uint64_t>(std::ranges::count(write_lines(descriptor, batch), '\n'));
        batch.clear();
        lock.lock();
        writing = false;
        drained.notify_all();
      }
      if (!closing && lines.size() < capacity / 4) work.wait_for(lock, kGatherTime);
    }
  }
};

LineWriter::LineWriter(int descriptor, size_t capacity) : queue_(std::make_shared<Queue>()) {
  queue_->descriptor = descriptor;
  queue_->capacity = capacity;
  thread_ = std::thread([queue = queue_] { queue->run(); });
  pthread_setname_np(thread_.native_handle(), "log");
}

LineWriter::~LineWriter() {
  const bool drained = flush(kLastChance);
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->closing = true;
  }
  queue_->work.notify_one();
  drained ? thread_.join() : thread_.detach();
}

void LineWriter::add(Bytes line) {
  Queue& queue = *queue_;
  std::unique_lock lock(queue.mutex);
  if (queue.lines.size() + line.size() > queue.capacity) {
    ++queue.lost;
    return;
  }
  queue.lines += line;
  if (!std::exchange(queue.asleep, false)) return;
  lock.unlock();
  queue.work.notify_one();
}

bool LineWriter::flush(Duration timeout) {
  Queue& queue = *queue_;
  std::unique_lock lock(queue.mutex);
  queue.work.notify_one();
  return queue.drained.wait_for(lock, timeout, [&] { return queue.lines.empty() && !queue.writing; });
}

uint64_t LineWriter::lost() const { return queue_->lost; }

}  // namespace culvert
