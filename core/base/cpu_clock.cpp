#include "core/base/cpu_clock.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <system_error>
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

CpuClock::Ticker::Ticker() {
  struct sigaction action {};
  action.sa_handler = on_cpu_tick;
  action.sa_flags = SA_RESTART;
  sigaction(SIGRTMIN, &action, nullptr);
  sigset_t tick;
  sigemptyset(&tick);
  sigaddset(&tick, SIGRTMIN);
  pthread_sigmask(SIG_UNBLOCK, &tick, nullptr);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event._sigev_un._tid = gettid();  // glibc 2.36 has no other name for it
  if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a timer of CPU time");
  }
  last_cpu_tick = exact();
  const itimerspec period{.it_interval = {.tv_nsec = kCpuTick.count()}, .it_value = {.tv_nsec = kCpuTick.count()}};
  timer_settime(timer_, 0, &period, nullptr);
  is_running_ = true;
}

CpuClock::Ticker::~Ticker() {
  timer_delete(timer_);
  is_running_ = false;
}

}  // namespace culvert
