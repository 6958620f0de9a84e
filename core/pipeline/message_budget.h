#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "core/base/cpu_clock.h"
#include "core/pipeline/long_searches.h"

namespace culvert {

class Field;

// Ends the work on a message, for good or for now. what() follows the step's number in the log. A stage must have
// changed nothing when this leaves it, since it may begin again.
class OverBudget : public std::runtime_error {
 public:
  enum class Remedy : uint8_t {
    refuse,
    retry,  // once a job is over, or a thread may be free for one
    yield,  // go on once the worker's other clients have had a turn
  };

  OverBudget(const std::string& cause, Remedy its_remedy) : std::runtime_error(cause), remedy(its_remedy) {}

  Remedy remedy;
};

// The CPU time that the message in hand has taken of this thread since its last break. A pipeline gives it a break
// between two steps once a slice is over. Within a step there is one only for a long search of the message or to take
// memory for a field, so a step that takes too long in any other way is ended.
class MessageBudget {
 public:
  static constexpr Duration kLimit = 60ms;

  // While it lasts, searches take no break, since the work in hand would not be the same if it began again.
  class Unrepeatable {
   public:
    Unrepeatable() : budget_(current_), message_(budget_ ? std::exchange(budget_->message_, nullptr) : nullptr) {}
    Unrepeatable(const Unrepeatable&) = delete;
    Unrepeatable& operator=(const Unrepeatable&) = delete;
    ~Unrepeatable() {
      if (budget_) budget_->message_ = message_;
    }

   private:
    MessageBudget* budget_;
    const Bytes* message_;
  };

  // `message` follows the message's changes. `searches` are those from before its break.
  explicit MessageBudget(const Bytes* message = nullptr, std::unique_ptr<LongSearches> searches = nullptr)
      : message_(message), searches_(std::move(searches)), outer_(std::exchange(current_, this)) {}
  MessageBudget(const MessageBudget&) = delete;
  MessageBudget& operator=(const MessageBudget&) = delete;
  ~MessageBudget() { current_ = outer_; }

  // Outside a pipeline, and on a thread whose clock stands still, there is none.
  static bool is_in_force() { return current_ != nullptr && CpuClock::is_running(); }
  static bool is_slice_over() { return current_ != nullptr && current_->used_.is_slice_over(); }
  static Duration left() { return current_ != nullptr ? kLimit - current_->used_.elapsed() : kOff; }

  // Before something that takes as long as the message is.
  static void check(size_t bytes) {
    if (left() <= Duration::zero()) refuse(bytes, kLimit);
  }
  [[noreturn]] static void refuse(size_t bytes, Duration limit);
  [[noreturn]] static void retry();
  // Calls Field::reserve(), and takes a break if that asks for one. It does nothing where no break can be taken.
  static void reserve(const Field& field, Bytes message);

  // These two need one in force. The first gives nothing unless a search of `text` may take a break.
  static std::optional<LongSearches::Range> range_in_message(Bytes text);
  static LongSearches& searches();
  std::unique_ptr<LongSearches> take_searches() { return std::move(searches_); }
  void end_step() { searches_.reset(); }

 private:
  Stopwatch used_;
  const Bytes* message_;
  std::unique_ptr<LongSearches> searches_;
  MessageBudget* outer_;

  static constinit inline thread_local MessageBudget* current_ = nullptr;
};

}  // namespace culvert
