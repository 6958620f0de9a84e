#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "core/base/cpu_clock.h"

namespace culvert {

// Ends the work on a message. what() follows the step's number in the log.
class OverBudget : public std::runtime_error {
 public:
  enum class Remedy : uint8_t { refuse, retry };

  OverBudget(const std::string& cause, Remedy its_remedy) : std::runtime_error(cause), remedy(its_remedy) {}

  Remedy remedy;
};

// The CPU time that the message in hand has taken of this thread since its last break. A pipeline gives it a break
// between two steps once a slice is over. Within a step there can be none, so one that takes too long is ended.
class MessageBudget {
 public:
  static constexpr Duration kLimit = 60ms;

  MessageBudget() : outer_(std::exchange(current_, this)) {}
  MessageBudget(const MessageBudget&) = delete;
  MessageBudget& operator=(const MessageBudget&) = delete;
  ~MessageBudget() { current_ = outer_; }

  // Outside a pipeline, and on a thread whose clock stands still, there is none.
  static bool is_in_force() { return current_ != nullptr && CpuClock::is_running(); }
  static bool is_slice_over() { return current_ != nullptr && current_->used_.is_slice_over(); }
  static Duration left() { return current_ != nullptr ? kLimit - current_->used_.elapsed() : kOff; }

  // Before something that takes as long as the message is.
  static void check(size_t bytes) {
    if (left() <= Duration::zero()) refuse(bytes);
  }
  [[noreturn]] static void refuse(size_t bytes);

 private:
  Stopwatch used_;
  const MessageBudget* outer_;

  static constinit inline thread_local const MessageBudget* current_ = nullptr;
};

}  // namespace culvert
