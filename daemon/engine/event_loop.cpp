#include "daemon/engine/event_loop.h"

#include <fcntl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>

namespace culvert {

struct EventLoop::Sources {
  using Readable = boost::asio::posix::stream_descriptor;

  boost::asio::io_context io{1};
  std::list<boost::asio::signal_set> signals;
  std::list<Readable> readables;

  static void await(boost::asio::signal_set& signal, Task task) {
    signal.async_wait([&signal, then = std::move(task)](const boost::system::error_code& error, int) {
      if (error) return;
      then();
      await(signal, then);
    });
  }

  static void await(Readable& readable, Task task) {
    readable.async_wait(Readable::wait_read,
                        [&readable, then = std::move(task)](const boost::system::error_code& error) {
                          if (error) return;
                          then();
                          await(readable, then);
                        });
  }
};

EventLoop::EventLoop() : sources_(std::make_unique<Sources>()) {}
EventLoop::~EventLoop() = default;

boost::asio::io_context& EventLoop::io() { return sources_->io; }

void EventLoop::run() {
  const auto work = boost::asio::make_work_guard(io());
  io().run();
}

void EventLoop::stop() { io().stop(); }
void EventLoop::post(Task task) { boost::asio::post(io(), std::move(task)); }

void EventLoop::on_signal(int number, Task task) {
  Sources::await(sources_->signals.emplace_back(io(), number), std::move(task));
}

void EventLoop::on_readable(int descriptor, Task task) {
  Sources::await(sources_->readables.emplace_back(io(), fcntl(descriptor, F_DUPFD_CLOEXEC, 0)), std::move(task));
}

struct EventLoop::Timer::State {
  boost::asio::steady_timer timer;
  uint64_t setting = 0;  // a wait that has already expired cannot be cancelled
};

EventLoop::Timer::Timer(EventLoop& loop) : state_(new State{boost::asio::steady_timer(loop.io())}) {}
EventLoop::Timer::~Timer() = default;

void EventLoop::Timer::set(Duration wait, Task task) {
  state_->timer.expires_at(after(Clock::now(), wait));
  state_->timer.async_wait([weak = std::weak_ptr(state_), setting = ++state_->setting,
                            then = std::move(task)](const boost::system::error_code&) {
    if (const auto state = weak.lock(); state && state->setting == setting) then();
  });
}

}  // namespace culvert
