#pragma once

#include <memory>

#include "core/base/buffer.h"
#include "core/base/time.h"

namespace culvert {

// Work on a copy of one message, on a thread of its own. It is for what may take long and cannot be interrupted, as a
// search by RE2 cannot. The worker that owns it can give it up at any time, and the thread then ends when it can.
class Job {
 public:
  // It owns all that it uses, since it may outlive its owner.
  class Work {
   public:
    virtual ~Work() = default;
    virtual void prepare() {}  // its time does not count
    virtual void run(Bytes input) = 0;
  };

  enum class State : uint8_t { queued, running, done, overrun };

  // An urgent job is one that its worker waits for to the end. It passes the queue, and never joins it.
  enum class Priority : uint8_t { normal, urgent };

  // Most jobs end this soon, which saves their stream a pause.
  static constexpr Duration kShortWait = 5ms;
  // A limit that allows for linear time.
  static Duration time_for(Bytes input) { return 100ms + 100ns * std::ssize(input); }

  // That the process may use.
  static void set_cpus(size_t cpus);
  // Of the whole process, those that were given up included. Further jobs queue. Urgent ones may take as many again.
  static size_t most_threads();
  // Whether an urgent job could start on every CPU at once.
  static bool has_urgent_threads();
  // For a Work: its result is no longer wanted, or it has had its time.
  static bool should_stop();
  // For a Work that has made progress: it may take this much longer.
  static void extend(Duration more);

  // `limit` is CPU time, so a busy machine makes a job slower but never makes it overrun.
  Job(std::unique_ptr<Work> work, Bytes input, Duration limit, Priority priority = Priority::normal);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Starts it if it can, and waits for at most so long. What it does meanwhile counts on this thread's CpuClock.
  State wait(Duration patience);
  bool is_over() { return wait({}) >= State::done; }
  // How long to leave it before the next look. That grows, so that a long queue costs its workers little.
  Duration next_poll();
  // Lets the workers go first, since none waits for it any more.
  void lower_priority();

  // Once it is done. Throws what it threw.
  template <std::derived_from<Work> Kind>
  Kind& result() {
    return static_cast<Kind&>(finished_work());
  }
  Duration limit() const;
  size_t held() const { return charge_.bytes(); }

 private:
  struct Shared;
  struct Queue;

  bool start(Queue& queue);
  Work& finished_work();

  std::shared_ptr<Shared> shared_;
  MemoryCharge charge_;
  Duration poll_ = 2ms;
  Priority priority_;
};

}  // namespace culvert
