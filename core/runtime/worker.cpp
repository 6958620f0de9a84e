#include "core/runtime/worker.h"

#include <pthread.h>

#include <boost/asio/executor_work_guard.hpp>

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr int kPostedPerTurn = 32;

int pin(std::thread& thread, int cpu) {
  std::vector<cpu_set_t> mask(cpu / CPU_SETSIZE + 1);
  const size_t size = mask.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, mask.data());
  return pthread_setaffinity_np(thread.native_handle(), size, mask.data());
}

}  // namespace

Worker::Worker(size_t index, std::optional<int> cpu, Coordinator& coordinator)
    : cpu_(cpu), thread_([this, index, &coordinator] { run(index, coordinator); }) {
  pthread_setname_np(thread_.native_handle(), fmt::format("worker-{}", index).c_str());
  if (const int error = cpu ? pin(thread_, *cpu) : 0) {
    log::warn("cannot pin worker {} to CPU {}: {}", index, *cpu, error_text(error));
    cpu_.reset();
  }
}

void Worker::stop() {
  if (!thread_.joinable()) return;
  post([this](Proxy&) { is_running_ = false; });
  thread_.join();
}

void Worker::run(size_t index, Coordinator& coordinator) {
  const auto work = boost::asio::make_work_guard(io_);
  Proxy proxy(index, scheduler_, poller_, coordinator);
  proxy_ = &proxy;
  while (is_running_) {
    // Either this sees the new task, or its poster sees that we sleep.
    is_asleep_ = true;
    poller_.wait(posted_ <= 0);
    is_asleep_.store(false, std::memory_order_relaxed);
    run_posted();
    proxy.run_turn();
  }
}

void Worker::run_posted() {
  for (int count = 0; count < kPostedPerTurn && posted_ > 0; ++count) {
    --posted_;
    try {
      io_.poll_one();
    } catch (const std::exception& error) {
      log::error("worker {}: {}", proxy_->worker(), error.what());
    }
  }
}

}  // namespace culvert
