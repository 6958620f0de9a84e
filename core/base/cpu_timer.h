#pragma once

#include <chrono>
#include <ctime>

namespace culvert {

// Signals the thread that made it, once that has used so much CPU time.
class CpuTimer {
 public:
  CpuTimer(int signal, void (*handler)(int));  // throws std::system_error
  CpuTimer(const CpuTimer&) = delete;
  CpuTimer& operator=(const CpuTimer&) = delete;
  ~CpuTimer() { timer_delete(timer_); }

  // Both times are under a second. With no `interval` it fires once. Safe in a signal handler.
  void arm(std::chrono::nanoseconds first, std::chrono::nanoseconds interval = {}) const {
    const itimerspec times{.it_interval = {.tv_nsec = interval.count()}, .it_value = {.tv_nsec = first.count()}};
    timer_settime(timer_, 0, &times, nullptr);
  }

 private:
  timer_t timer_{};
};

}  // namespace culvert
