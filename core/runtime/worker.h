#pragma once

#include <cassert>
#include <optional>
#include <thread>

#include "core/runtime/pin_policy.h"
#include "core/runtime/proxy.h"
#include "core/runtime/worker_loop.h"

namespace culvert {

// A thread, its event loop and the Proxy that it runs. Other threads reach the Proxy only by posting.
class Worker {
 public:
  // Starts the thread, and pins it to `cpu` if there is one.
  Worker(size_t index, std::optional<int> cpu, bool leaves_busy_cpu, Coordinator& coordinator);
  ~Worker() { stop(); }

  // From any thread. The CPU that the thread is pinned to now.
  std::optional<int> cpu() const { return is_pinned_ ? cpu_ : std::nullopt; }
  // Runs what has been posted, closes the connections that are left, and joins the thread.
  void stop();

  // From any thread. Calls `task` with the Proxy, as WorkerLoop::post() describes.
  template <class Function>
  void post(Function task) {
    loop_.post([this, task = std::move(task)]() mutable {
      assert(is_current_thread());
      task(*proxy_);
    });
  }
  TimePoint waiting_since() const { return loop_.waiting_since(); }
  bool is_current_thread() { return loop_.is_current_thread(); }

 private:
  void run(size_t index, Coordinator& coordinator);
  void review_pin();

  const std::optional<int> cpu_;
  std::atomic<bool> is_pinned_ = false;
  std::optional<PinPolicy> pin_policy_;
  WorkerLoop loop_;
  Proxy* proxy_ = nullptr;
  std::thread thread_;
};

}  // namespace culvert
