#pragma once

#include <functional>
#include <future>
#include <memory>

#include "core/base/time.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

// The control thread's io_context, and what the engine needs of Asio. Tasks run on the thread that calls run().
class EventLoop {
 public:
  using Task = std::function<void()>;

  class Timer {
   public:
    explicit Timer(EventLoop& loop);
    ~Timer();

    void set(Duration wait, Task task);  // in place of an earlier one

   private:
    struct State;
    std::shared_ptr<State> state_;
  };

  EventLoop();
  ~EventLoop();

  boost::asio::io_context& io();
  void run();  // until stop()
  void stop();

  // These hold for as long as the loop lives.
  void on_signal(int number, Task task);
  void on_readable(int descriptor, Task task);

  // From any thread.
  void post(Task task);

  // From another thread, while the loop runs: waits for the result, or rethrows.
  template <class Work>
  auto call(Work work) {
    const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    post([task] { (*task)(); });
    return result.get();
  }

 private:
  struct Sources;
  std::unique_ptr<Sources> sources_;
};

}  // namespace culvert
