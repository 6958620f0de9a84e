#pragma once

#include <atomic>
#include <ctime>

#include "core/base/cpu_timer.h"
#include "core/base/time.h"

namespace culvert {

// The CPU time that this thread has used, give or take a few milliseconds. A timer's signal keeps it up to date, so
// reading it is one load from memory. It stands still while the thread sleeps or waits for a CPU, and on a thread that
// has no Ticker, where tests can move it by hand.
class CpuClock {
 public:
  // The kernel looks at CPU timers 100 to 1,000 times a second.
  static constexpr Duration kLongestTick = 10ms;

  // Keeps the clock of the thread that makes it going. Throws std::system_error.
  class Ticker {
   public:
    Ticker();
    Ticker(const Ticker&) = delete;
    Ticker& operator=(const Ticker&) = delete;
    ~Ticker();

   private:
    CpuTimer timer_;
  };

  static bool is_running() { return is_running_; }
  static Duration now() { return Duration(time_.load(std::memory_order_relaxed)); }
  // Also for work that another thread did while this one waited.
  static void advance(Duration time) { time_.fetch_add(time.count(), std::memory_order_relaxed); }

  // Asks the kernel. Safe in a signal handler.
  static Duration exact(clockid_t clock = CLOCK_THREAD_CPUTIME_ID);

 private:
  static constinit inline thread_local std::atomic<Duration::rep> time_{0};
  static constinit inline thread_local bool is_running_ = false;
};

// How much of its thread's CPU time something has taken.
class Stopwatch {
 public:
  // What may run without a break while others wait. It is longer than a tick, which may fall on any short task.
  static constexpr Duration kSlice = CpuClock::kLongestTick + 1ms;

  Duration elapsed() const { return CpuClock::now() - start_; }
  bool is_slice_over() const { return elapsed() >= kSlice; }

 private:
  Duration start_ = CpuClock::now();
};

}  // namespace culvert
