#include "core/base/scheduler.h"

namespace culvert {
namespace {

constexpr int kTimersPerTurn = 256;
// After a turn this long, waiting work rests for a moment. Otherwise a neighbour's request would wait for one such
// turn, and its reply for the next.
constexpr Duration kLongTurn = 25ms;
constexpr Duration kRest = 2ms;

void run_task(Task& task) {
  try {
    task.run();
  } catch (const std::exception& error) {
    task.recover(error);
  }
}

}  // namespace

void Scheduler::arm(Task& task, TimePoint when) {
  task.timer_.unlink();
  task.due_ = when;
  timers_.insert(timers_.end(), task);
}

TimePoint Scheduler::next_turn() const {
  if (!next_.empty() || !last_.empty()) return now_;
  const TimePoint timer = timers_.empty() ? kNever : timers_.begin()->due_;
  return may_have_waiting_ ? std::min(timer, std::max(now_, rests_until_)) : timer;
}

bool Scheduler::admits(Task& task, Workload workload, Ticket& ticket) {
  if (ticket.is_waiting()) return false;
  Waiting& queue = waiting_[static_cast<size_t>(workload)];
  const bool is_called = ticket.place_ && ticket.place_.get() == called_;
  const bool is_next = &task == called_task_ || (queue.empty() && now_ >= rests_until_);
  if (is_called || (is_next && workload != Workload::slow_input && !slice_.is_slice_over())) {
    if (is_called) called_ = nullptr;
    ticket.give_up();
    return true;
  }
  if (!ticket.place_) ticket.place_ = std::make_unique<Ticket::Place>();
  ticket.place_->task = &task;
  queue.push_back(*ticket.place_);
  may_have_waiting_ = true;
  return false;
}

// It gets as long as the rest of the turn took, so that neither can starve the other.
void Scheduler::serve_waiting() {
  const Duration share = std::max(slice_.elapsed(), Stopwatch::kSlice);
  const Stopwatch used;
  while (used.elapsed() < share) {
    called_ = take_waiting();
    may_have_waiting_ = called_ != nullptr;
    if (!called_) break;
    called_task_ = called_->task;
    slice_ = {};
    run_task(*called_->task);
  }
  called_ = nullptr;
  called_task_ = nullptr;
}

Ticket::Place* Scheduler::take_waiting() {
  for (size_t looked = 0; looked < kWorkloads; ++looked) {
    Waiting& queue = waiting_[next_workload_++ % kWorkloads];
    if (queue.empty()) continue;
    Ticket::Place& place = queue.front();
    queue.pop_front();
    return &place;
  }
  return nullptr;
}

void Scheduler::run_turn() {
  const Stopwatch turn;
  slice_ = turn;
  if (needs_rest_) rests_until_ = now_ + kRest;
  for (int fired = 0; fired < kTimersPerTurn && !timers_.empty() && timers_.begin()->due_ <= now_; ++fired) {
    Task& task = *timers_.begin();
    task.timer_.unlink();
    task.due_ = kNever;
    wake(task);
  }
  run_once(next_);
  const bool rests = now_ < rests_until_;
  if (may_have_waiting_ && !rests) serve_waiting();
  run_once(last_);
  needs_rest_ = !rests && turn.elapsed() >= kLongTurn;
}

// What is queued meanwhile waits for the next turn, so no task can keep the others out.
void Scheduler::run_once(Queue& queue) {
  Queue batch;
  batch.swap(queue);
  while (!batch.empty()) {
    Task& task = batch.front();
    batch.pop_front();
    run_task(task);
  }
}

}  // namespace culvert
