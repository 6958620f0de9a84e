#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <cassert>
#include <future>
#include <thread>

#include "core/runtime/acceptor.h"

namespace culvert {

// The thread that accepts clients, with its io_context and its Acceptor. It does nothing else, so nothing else can
// delay an accept. The control thread owns it, and other threads reach the Acceptor only by posting.
class Boss {
 public:
  // Asio's epoll set, eventfd and timerfd.
  static constexpr size_t kDescriptors = 3;

  // What the thread throws is thrown again from `control`, where it ends the engine.
  Boss(boost::asio::io_context& control, WorkerGroup& workers, DescriptorBudget& budget, uint64_t next_id);
  ~Boss() { stop(); }

  // Joins the thread; later posts never run.
  void stop();

  // From any thread. Calls `task` with the Acceptor.
  template <class Function>
  void post(Function task) {
    boost::asio::post(io_, [this, task = std::move(task)]() mutable { task(acceptor_); });
  }

  // As post(), but returns the future result, and so is not for the boss's own thread.
  template <class Function>
  auto submit(Function task) {
    assert(!io_.get_executor().running_in_this_thread());
    std::packaged_task<std::invoke_result_t<Function, Acceptor&>(Acceptor&)> packaged(std::move(task));
    auto result = packaged.get_future();
    post(std::move(packaged));
    return result;
  }

 private:
  void run(boost::asio::io_context& control);

  boost::asio::io_context io_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Acceptor acceptor_;
  std::thread thread_;
};

}  // namespace culvert
