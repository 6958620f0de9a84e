#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <memory_resource>

#include "core/base/log.h"
#include "core/net/poller.h"
#include "core/runtime/coalescer.h"

namespace culvert {

// A worker's event loop: an io_context that runs posted tasks, and waits for the Poller's epoll set and the Scheduler's
// earliest deadline. It is for the thread that calls run(), except where a method says otherwise.
//
// Waking through two epoll sets would add system calls to every message. So while sockets are active, one handler polls
// the inner set directly, and returns to Asio whenever something is posted.
class WorkerLoop {
 public:
  // Asio and the Poller each have an epoll set, an eventfd and a timerfd.
  static constexpr size_t kDescriptors = 6;
  // How long it polls after an event. Sparser messages each pay for a wake-up through Asio and for the end of polling.
  static constexpr Duration kPollingTime = 50ms;

  WorkerLoop() = default;
  ~WorkerLoop() { epoll_set_.release(); }

  Scheduler& scheduler() { return scheduler_; }
  Network& network() { return poller_; }

  // Runs until stop(). It calls `turn`, which must run the scheduler's turn, after events, deadlines and posted tasks.
  void run(std::function<void()> turn);
  void stop() { io_.stop(); }
  bool is_current_thread() { return io_.get_executor().running_in_this_thread(); }

  // From any thread. Tasks run in the order of their posts, and wait for one turn at most. What they throw is logged.
  template <class Function>
  void post(Function task) {
    if (waiting_since() == kNever) waiting_since_.store(Clock::now(), std::memory_order_relaxed);
    boost::asio::post(io_, [this, task = std::move(task)]() mutable {
      waiting_since_.store(kNever, std::memory_order_relaxed);
      wake();
      try {
        task();
      } catch (const std::exception& error) {
        log::error("a worker's task has failed: {}", error.what());
      }
    });
    // Either poll() sees the task, or this sees that poll() may be asleep.
    if (!has_posts_.exchange(true) && is_polling_) poller_.interrupt();
  }

  // From any thread. Since when a posted task has waited without any being started, or else kNever.
  TimePoint waiting_since() const { return waiting_since_.load(std::memory_order_relaxed); }

 private:
  enum class State : uint8_t {
    parked,  // Asio waits for the epoll set and the timer
    active,  // serve() is running or queued
  };

  void wake();
  void serve_after_posts();
  void serve();
  void poll();
  void park();
  void await_events();
  void await_deadline();
  template <class Handler>
  auto pooled(Handler handler);

  Scheduler scheduler_;
  Poller poller_{scheduler_};
  std::function<void()> turn_;

  std::pmr::unsynchronized_pool_resource handler_memory_;
  boost::asio::io_context io_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  boost::asio::posix::stream_descriptor epoll_set_{io_};  // borrowed from the poller
  boost::asio::steady_timer timer_{io_, kNever};

  Coalescer coalescer_;
  State state_ = State::parked;
  bool awaits_events_ = false;
  TimePoint active_until_;
  size_t events_since_parked_ = 0;

  std::atomic<bool> has_posts_ = false;
  std::atomic<bool> is_polling_ = false;
  std::atomic<TimePoint> waiting_since_ = kNever;
};

}  // namespace culvert
