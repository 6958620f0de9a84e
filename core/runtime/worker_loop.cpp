#include "core/runtime/worker_loop.h"

#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <cassert>
#include <thread>

namespace culvert {
namespace {

// While the epoll set is nested in Asio's, each event costs more, and each new socket takes a system-wide lock. But to
// nest it again, the kernel visits every socket. So it is taken out only after enough events to pay for that.
constexpr size_t kEventsPerSocketToUnnest = 16;

}  // namespace

// Asio's own cache of handler memory is too small for both waits and a post.
template <class Handler>
auto WorkerLoop::pooled(Handler handler) {
  return boost::asio::bind_allocator(std::pmr::polymorphic_allocator<>(&handler_memory_), std::move(handler));
}

void WorkerLoop::run(std::function<void()> turn) {
  turn_ = std::move(turn);
  const auto work = boost::asio::make_work_guard(io_);
  wake();
  io_.run();
}

void WorkerLoop::wake() {
  if (std::exchange(state_, State::active) == State::active) return;
  scheduler_.set_now(Clock::now());
  serve_after_posts();
}

// Later posts queue behind the turn, so no flood of them can starve the sockets.
void WorkerLoop::serve_after_posts() {
  boost::asio::post(io_, pooled([this] { serve(); }));
}

void WorkerLoop::serve() {
  assert(is_current_thread() && state_ == State::active);
  do {
    turn_();
    poll();
    if (has_posts_ && has_posts_.exchange(false)) return serve_after_posts();
  } while (scheduler_.now() < active_until_ || scheduler_.next_turn() <= scheduler_.now());
  park();
}

void WorkerLoop::poll() {
  const TimePoint earliest = coalescer_.next_poll(scheduler_.take_waiting_clients(), scheduler_.now());
  if (const TimePoint until = std::min(earliest, scheduler_.next_turn()); until > scheduler_.now()) {
    std::this_thread::sleep_until(until);
  }
  is_polling_ = true;
  const size_t events = poller_.wait(has_posts_ ? scheduler_.now() : active_until_);
  is_polling_.store(false, std::memory_order_relaxed);
  coalescer_.note_events(events, scheduler_.now());
  if (events == 0) return;
  active_until_ = scheduler_.now() + kPollingTime;
  events_since_parked_ += events;
  if (epoll_set_.is_open() && events_since_parked_ > kEventsPerSocketToUnnest * poller_.size_bound()) {
    epoll_set_.release();
  }
}

void WorkerLoop::park() {
  boost::system::error_code error;
  if (!epoll_set_.is_open()) epoll_set_.assign(poller_.descriptor(), error);
  if (error) {  // the kernel is short of memory or of epoll watches
    active_until_ = scheduler_.now() + kPollingTime;
    return serve_after_posts();
  }
  state_ = State::parked;
  events_since_parked_ = 0;
  await_events();
  await_deadline();
}

void WorkerLoop::await_events() {
  if (std::exchange(awaits_events_, true)) return;
  epoll_set_.async_wait(boost::asio::posix::descriptor_base::wait_read, pooled([this](boost::system::error_code) {
                          awaits_events_ = false;
                          wake();
                        }));
}

void WorkerLoop::await_deadline() {
  // Deadlines within one millisecond share a wake-up.
  TimePoint deadline = scheduler_.next_turn();
  if (deadline < kNever - 1ms) deadline = std::chrono::ceil<std::chrono::milliseconds>(deadline);
  if (deadline == timer_.expiry()) return;
  timer_.expires_at(deadline);
  timer_.async_wait(pooled([this](const boost::system::error_code& error) {
    if (!error) wake();
  }));
}

}  // namespace culvert
