#include "core/base/cpu_clock.h"

#include <algorithm>
#include <csignal>
#include <ctime>
#include <utility>

namespace culvert {
namespace {

constexpr std::chrono::nanoseconds kCpuTick = 4ms;

constinit thread_local Duration last_cpu_tick{};

// A longer gap is work that no tick fell on, or time that a hypervisor took. Neither is the running task's doing.
void on_cpu_tick(int /*signal*/) {
  const Duration now = CpuClock::exact();
  CpuClock::advance(std::min(now - std::exchange(last_cpu_tick, now), CpuClock::kLongestTick));
}

}  // namespace

Duration CpuClock::exact(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

CpuClock::Ticker::Ticker() : timer_(SIGRTMIN, on_cpu_tick) {
  last_cpu_tick = exact();
  timer_.arm(kCpuTick, kCpuTick);
  is_running_ = true;
}

CpuClock::Ticker::~Ticker() { is_running_ = false; }

}  // namespace culvert
