#include "tests/support/wait.h"

#include <algorithm>
#include <thread>

namespace culvert::test {

bool eventually(const std::function<bool()>& condition, Duration patience) {
  const TimePoint deadline = after(Clock::now(), patience);
  for (Duration gap = 1ms; !condition(); gap = std::min<Duration>(gap * 2, 25ms)) {
    if (Clock::now() >= deadline) return false;
    let_pass(gap);
  }
  return true;
}

void let_pass(Duration time) { std::this_thread::sleep_for(time); }

}  // namespace culvert::test
