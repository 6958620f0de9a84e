#include "core/base/scheduler.h"

namespace culvert {
namespace {

constexpr int kTimersPerTurn = 256;

}  // namespace

void Scheduler::arm(Task& task, TimePoint when) {
  task.timer_.unlink();
  task.due_ = when;
  timers_.insert(timers_.end(), task);
}

TimePoint Scheduler::next_turn() const {
  if (!next_.empty() || !last_.empty()) return now_;
  return timers_.empty() ? kNever : timers_.begin()->due_;
}

void Scheduler::run_turn() {
  for (int fired = 0; fired < kTimersPerTurn && !timers_.empty() && timers_.begin()->due_ <= now_; ++fired) {
    Task& task = *timers_.begin();
    task.timer_.unlink();
    task.due_ = kNever;
    wake(task);
  }
  run_once(next_);
  run_once(last_);
}

// What is queued meanwhile waits for the next turn, so no task can keep the others out.
void Scheduler::run_once(Queue& queue) {
  Queue batch;
  batch.swap(queue);
  while (!batch.empty()) {
    Task& task = batch.front();
    batch.pop_front();
    try {
      task.run();
    } catch (const std::exception& error) {
      task.recover(error);
    }
  }
}

}  // namespace culvert
