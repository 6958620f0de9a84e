#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <memory>

#include "core/pipeline/field_set.h"
#include "core/pipeline/message.h"
#include "core/pipeline/state.h"
#include "core/pipeline/stream_owner.h"
#include "core/protocol/protocol.h"
#include "core/spec/pipeline_spec.h"
#include "core/stats/tally.h"

namespace culvert {

// What becomes of a message once a stage has seen it.
struct Verdict {
  enum class Action : uint8_t { pass, drop, forward, reply, close, reset, hold, too_long, bad };

  // It goes on to the next stage, and after the last to the route's first outlet.
  static constexpr Verdict pass() { return {Action::pass}; }
  // It is discarded, and counted.
  static constexpr Verdict drop() { return {Action::drop}; }
  // It leaves by this one of the route's outlets.
  static constexpr Verdict forward(uint32_t outlet) { return {Action::forward, outlet}; }
  // The message, as the stage left it, goes back to the client in the client's framing.
  static constexpr Verdict reply() { return {Action::reply}; }
  // It is discarded, and the client is closed once the earlier messages have been dealt with.
  static constexpr Verdict close(bool reset) { return {reset ? Action::reset : Action::close}; }
  // Its stream waits until then, and the message goes on to the next stage.
  static constexpr Verdict hold(TimePoint until) { return {Action::hold, 0, until}; }
  // It would grow past StageContext::max_length(), and so is a bad frame.
  static constexpr Verdict too_long() { return {Action::too_long}; }

  Action action;
  uint32_t outlet = 0;
  TimePoint until{};
};

// What a stage may use while it handles one message.
class StageContext {
 public:
  virtual TimePoint now() const = 0;
  virtual ClientInfo client() const = 0;
  virtual Bytes original() const = 0;       // the message as it came
  virtual size_t max_length() const = 0;    // of a message that the stage may make
  virtual size_t frames_ahead() const = 0;  // an estimate of those that have been read, this one included

  // Sends the message, as it is now, by one of the route's outlets as well. It passes, unless that outlet may lose none
  // and cannot carry it.
  virtual Verdict copy_to(uint32_t outlet, const Message& message) = 0;
  // Makes the message a bad frame. `cause` follows the step's number in the log, and never quotes payload.
  virtual Verdict refuse_message(std::string cause) = 0;
  // Counts a message that had no place for a field.
  virtual void note_unset() = 0;
  // Adds to the time that the message takes from its arrival, and returns when that is over. It needs
  // StageTraits::delays.
  virtual TimePoint postpone(Duration wait) = 0;

  // The stage's own state for this stream. It needs StageTraits::has_state, and always the same type.
  template <std::derived_from<StageState> State>
  State& state() {
    return state_slot().as<State>();
  }

 protected:
  ~StageContext() = default;
  virtual StageStateSlot& state_slot() = 0;
};

// One step between `decode` and the outlets. Each worker has its own, which serves all of that worker's streams and
// sees each of their messages exactly once. It must not block.
class Stage {
 public:
  virtual ~Stage() = default;
  virtual Verdict process(Message& message, StageContext& context) = 0;
};

// What a pipeline must know of a stage before it runs.
struct StageTraits {
  bool needs_messages = true;  // otherwise it also works with no `decode`, on pieces of the stream
  bool has_state = false;
  bool delays = false;   // its stream should be read on while it holds a message, so that waits overlap
  bool answers = false;  // it may reply
  size_t largest_piece = std::numeric_limits<size_t>::max();  // of a stream with no `decode`
};

struct StageFactory {
  StageTraits traits;
  std::function<std::unique_ptr<Stage>()> make;  // called on each worker's thread
};

// A factory that gives each worker a copy of `prototype`.
template <std::derived_from<Stage> Kind>
StageFactory copies_of(Kind prototype, const StageTraits& traits = {}) {
  return {traits, [original = std::move(prototype)] { return std::make_unique<Kind>(original); }};
}

// The state of a rate limit that all of a listener's connections share.
using SharedBucket = std::atomic<TimePoint>;

// What a stage may ask for while it is compiled.
struct StageEnvironment {
  // The same bucket for the same stage of a listener, through reloads.
  std::function<std::shared_ptr<SharedBucket>()> shared_bucket = [] { return std::make_shared<SharedBucket>(); };
  Tallies* tallies = nullptr;  // without them, what is counted is not reported
  std::shared_ptr<FieldSet> fields = std::make_shared<FieldSet>();
  const Protocol* protocol = nullptr;  // that the pipeline decodes
};

// Does the expensive work, such as compiling a regex. Throws std::invalid_argument, with words for the user.
StageFactory compile_stage(const StageSpec& spec, const StageEnvironment& environment);

using StageCompiler = std::function<StageFactory(const StageSpec&, const StageEnvironment&)>;

}  // namespace culvert
