#pragma once

#include <memory>
#include <thread>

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
    virtual void run(Bytes input) = 0;
  };

  enum class State : uint8_t { queued, running, done, overrun };

  // Of the whole process, those that were given up included. Further jobs stay queued.
  static size_t most_threads();
  // For a Work: its result is no longer wanted, or it has had its time.
  static bool should_stop();

  // `limit` is CPU time, so a busy machine makes a job slower but never makes it overrun.
  Job(std::unique_ptr<Work> work, Bytes input, Duration limit);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Starts it if it can, and waits for at most so long. What it does meanwhile counts on this thread's CpuClock.
  State wait(Duration patience);
  bool is_over() { return wait({}) >= State::done; }
  // Lets the workers go first, since none waits for it any more.
  void lower_priority();

  // Once it is done. Throws what it threw.
  template <std::derived_from<Work> Kind>
  Kind& result() {
    return static_cast<Kind&>(finished_work());
  }
  size_t held() const { return charge_.bytes(); }

 private:
  struct Shared;

  bool start();
  Duration time_used();
  Work& finished_work();

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
  MemoryCharge charge_;
  bool is_lowered_ = false;
};

}  // namespace culvert
