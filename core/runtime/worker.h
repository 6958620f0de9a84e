#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <optional>
#include <thread>

#include "core/net/poller.h"
#include "core/runtime/proxy.h"

namespace culvert {

// A thread and the Proxy that it runs. Other threads reach it only by posting. A turn polls the sockets, runs some
// posted tasks, and gives each connection that has work one step.
class Worker {
 public:
  Worker(size_t index, std::optional<int> cpu, Coordinator& coordinator);
  ~Worker() { stop(); }

  std::optional<int> cpu() const { return cpu_; }
  void stop();  // closes what is left, and joins

  // From any thread. `task` gets the Proxy.
  template <class Function>
  void post(Function task) {
    boost::asio::post(io_, [this, task = std::move(task)]() mutable { task(*proxy_); });
    ++posted_;
    if (is_asleep_.exchange(false)) poller_.interrupt();
  }

 private:
  void run(size_t index, Coordinator& coordinator);
  void run_posted();

  std::optional<int> cpu_;
  Scheduler scheduler_;
  Poller poller_{scheduler_};
  boost::asio::io_context io_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Proxy* proxy_ = nullptr;
  std::atomic<int64_t> posted_ = 0;
  std::atomic<bool> is_asleep_ = false;
  bool is_running_ = true;
  std::thread thread_;
};

}  // namespace culvert
