#include "core/runtime/worker.h"

#include <pthread.h>

#include <fstream>
#include <system_error>

#include "core/base/affinity.h"
#include "core/base/cpu_clock.h"
#include "core/base/text.h"

namespace culvert {
namespace {

// How long this thread has been ready to run and had no CPU, or zero if the kernel does not say.
Duration time_waited_for_cpu() {
  int64_t ran = 0;
  int64_t waited = 0;
  std::ifstream("/proc/thread-self/schedstat") >> ran >> waited;
  return std::chrono::nanoseconds(waited);
}

}  // namespace

Worker::Worker(size_t index, std::optional<int> cpu, bool leaves_busy_cpu, Coordinator& coordinator)
    : cpu_(cpu), thread_([this, index, &coordinator] { run(index, coordinator); }) {
  pthread_setname_np(thread_.native_handle(), fmt::format("worker-{}", index).c_str());
  if (!cpu) return;
  if (const int error = pin_thread(thread_.native_handle(), *cpu)) {
    log::warn("cannot pin worker {} to CPU {}: {}", index, *cpu, error_text(error));
    return;
  }
  is_pinned_ = true;
  if (leaves_busy_cpu) loop_.post([this] { pin_policy_.emplace(); });
}

void Worker::stop() {
  assert(!is_current_thread());
  if (!thread_.joinable()) return;
  loop_.post([this] { loop_.stop(); });
  thread_.join();
}

void Worker::run(size_t index, Coordinator& coordinator) {
  std::optional<CpuClock::Ticker> ticker;
  try {
    ticker.emplace();
  } catch (const std::system_error& error) {
    log::warn("worker {}: {}, so one client can hold up the others", index, error.what());
  }
  Proxy proxy(index, loop_.scheduler(), loop_.network(), coordinator);
  proxy_ = &proxy;
  loop_.run([this, &proxy] {
    proxy.run_turn();
    if (pin_policy_ && pin_policy_->is_due(loop_.scheduler().now())) review_pin();
  });
}

void Worker::review_pin() {
  if (!pin_policy_->review(loop_.scheduler().now(), time_waited_for_cpu())) return;
  is_pinned_ = pin_policy_->is_pinned() && pin_thread(pthread_self(), *cpu_) == 0;
  if (!is_pinned_) unpin_thread(pthread_self());
}

}  // namespace culvert
