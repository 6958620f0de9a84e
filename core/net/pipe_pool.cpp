#include "core/net/pipe_pool.h"

#include <fcntl.h>

#include <array>

namespace culvert {
namespace {

constexpr size_t kMostLent = 16;
constexpr size_t kMostIdle = 4;

std::unique_ptr<Pipe> open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return nullptr;
  auto pipe = std::make_unique<Pipe>(Pipe{Descriptor(ends[0]), Descriptor(ends[1])});
  // A pipe of the default size is slower than copying.
  return fcntl(ends[0], F_SETPIPE_SZ, static_cast<int>(PipePool::kCapacity)) < 0 ? nullptr : std::move(pipe);
}

}  // namespace

Pipe* PipePool::borrow(TimePoint now) {
  if (idle_.empty()) {
    if (lent_ == kMostLent || now < retry_at_) return nullptr;
    auto pipe = open_pipe();
    if (!pipe) {
      retry_at_ = now + 1s;
      return nullptr;
    }
    idle_.push_back(std::move(pipe));
  }
  Pipe* pipe = idle_.back().release();
  idle_.pop_back();
  ++lent_;
  return pipe;
}

void PipePool::give_back(Pipe* pipe) {
  std::unique_ptr<Pipe> owned(pipe);
  --lent_;
  if (pipe->size == 0 && idle_.size() < kMostIdle) idle_.push_back(std::move(owned));
}

void PipePool::close_idle() { idle_.clear(); }

}  // namespace culvert
