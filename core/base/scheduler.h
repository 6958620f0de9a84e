#pragma once

#include <algorithm>
#include <array>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <exception>
#include <memory>
#include <utility>

#include "core/base/cpu_clock.h"
#include "core/base/time.h"

namespace culvert {

using ListHook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// A list that its members leave when they die.
template <class T, ListHook T::*hook>
using IntrusiveList = boost::intrusive::list<T, boost::intrusive::member_hook<T, ListHook, hook>,
                                             boost::intrusive::constant_time_size<false>>;

// Something that a Scheduler runs. It is never told why: it looks at its sockets and the time, does a bounded amount of
// work, and asks again for whatever it still waits for. It may delete itself while it runs.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual void run() = 0;
  virtual void recover(const std::exception& error) = 0;  // run() threw

 private:
  friend class Scheduler;
  using TimerHook = boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>,
                                                      boost::intrusive::optimize_size<true>>;
  ListHook queued_;
  TimerHook timer_;
  TimePoint due_ = kNever;
};

// Kinds of work that can take long. Each has a queue of its own, so that a flood of one delays no other.
enum class Workload : uint8_t {
  client_hello,
  client_handshake,  // the rest of one
  server_handshake,
  small_input,  // for a pipeline's steps
  medium_input,
  large_input,
  slow_input,  // of a stream whose last run took a whole slice
};

// A task's place in the queue of a Workload. It is empty unless the task has had to wait.
class Ticket {
 public:
  bool is_waiting() const { return place_ && place_->queued.is_linked(); }
  void give_up() { place_.reset(); }

 private:
  friend class Scheduler;
  struct Place {
    Task* task = nullptr;
    ListHook queued{};
  };

  std::unique_ptr<Place> place_;
};

// One worker's queues and timers. It never asks the kernel for the time, so tests bring their own.
class Scheduler {
 public:
  TimePoint now() const { return now_; }
  void set_now(TimePoint now) { now_ = now; }

  // In the next turn.
  void wake(Task& task) {
    if (!task.queued_.is_linked()) next_.push_back(task);
  }

  // After the rest of this turn, so that one write carries all that the turn produced.
  void wake_last(Task& task) {
    if (!task.queued_.is_linked()) last_.push_back(task);
  }

  // No later than `when`. A timer only ever moves earlier, so traffic never touches it.
  void wake_at(Task& task, TimePoint when) {
    if (when < task.due_) arm(task, when);
  }

  // Whether the running task may do such work now. Once a turn has had its slice of CPU time it may not, and the task
  // is run again when those that asked before it have had their turn. Meanwhile it runs for its other work as ever.
  bool admits(Task& task, Workload workload, Ticket& ticket);

  // So many clients await replies on one shared link, which lets the next turn gather more requests.
  void note_waiting_clients(size_t count) { waiting_clients_ = std::max(waiting_clients_, count); }
  size_t take_waiting_clients() { return std::exchange(waiting_clients_, 0); }

  // When the next turn has something to do.
  TimePoint next_turn() const;
  void run_turn();

 private:
  struct Earlier {
    bool operator()(const Task& left, const Task& right) const { return left.due_ < right.due_; }
  };
  using Queue = IntrusiveList<Task, &Task::queued_>;
  using Timers =
      boost::intrusive::multiset<Task, boost::intrusive::member_hook<Task, Task::TimerHook, &Task::timer_>,
                                 boost::intrusive::compare<Earlier>, boost::intrusive::constant_time_size<false>>;

  using Waiting = IntrusiveList<Ticket::Place, &Ticket::Place::queued>;
  static constexpr size_t kWorkloads = static_cast<size_t>(Workload::slow_input) + 1;

  void arm(Task& task, TimePoint when);
  void serve_waiting();
  Ticket::Place* take_waiting();
  static void run_once(Queue& queue);

  TimePoint now_;
  Queue next_;
  Queue last_;
  Timers timers_;
  size_t waiting_clients_ = 0;

  std::array<Waiting, kWorkloads> waiting_;
  size_t next_workload_ = 0;
  bool may_have_waiting_ = false;
  const Ticket::Place* called_ = nullptr;  // whose task is being run for it
  const Task* called_task_ = nullptr;
  Stopwatch slice_;
  bool needs_rest_ = false;
  TimePoint rests_until_;
};

}  // namespace culvert
