#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <span>

#include "core/pipeline/field_set.h"
#include "core/pipeline/message.h"
#include "core/pipeline/state.h"
#include "core/pipeline/stream_owner.h"
#include "core/pipeline/verdict.h"
#include "core/protocol/protocol.h"
#include "core/spec/pipeline_spec.h"
#include "core/stats/tally.h"

namespace culvert {

// Something that happens to a stream, other than a message.
struct StreamEvent {
  enum class Kind : uint8_t {
    open,  // once, before its first message
    timer,
    close,  // once, when its connection has ended; a move to another worker or process is no end
  };

  Kind kind;
  bool is_paused = false;                // timer: input waits that the pipeline has yet to see
  std::string_view reason{};             // close
  std::span<const uint32_t> only_for{};  // open: these stages, which a reload has added, and not all
};

// What a stage may use while it handles one message or event.
class StageContext {
 public:
  virtual TimePoint now() const = 0;
  virtual const StreamOwner* owner() const = 0;  // null in some tests
  ClientInfo client() const { return owner() ? owner()->client() : ClientInfo(); }
  virtual size_t max_length() const = 0;  // of a message that the stage may make

  // These need StageTraits::has_events. The first writes a message to the client, in its framing, or says why that
  // cannot carry it. The second sets the stage's one timer for this stream, or with kNever stops it.
  virtual Refusal answer(Bytes message) = 0;
  virtual void set_timer(TimePoint due) = 0;
  // As Verdict::close(), with a cause for the log.
  virtual Verdict close_client(std::string cause) = 0;

  // The rest, but for state(), is only for a message.
  virtual Bytes original() const = 0;       // the message as it came
  virtual size_t frames_ahead() const = 0;  // an estimate of those that have been read, this one included

  // Sends one more message down the next stages, once this stage has returned, and ahead of the one in hand.
  virtual void emit(Bytes message) = 0;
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
  // A stage that leaves a job here holds its message. Once the job is over, it sees the message again, and takes the
  // job away. If the connection has moved meanwhile, there is none, and it begins anew.
  virtual std::unique_ptr<Job>& job() = 0;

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
// sees each of their messages exactly once. It must not block. A ScriptError from it ends that one stream.
class Stage {
 public:
  virtual ~Stage() = default;
  virtual Verdict process(Message& message, StageContext& context) = 0;
  // It needs StageTraits::has_events, and gets them whatever its `when` says. It passes or closes.
  virtual Verdict on_event(const StreamEvent& /*event*/, StageContext& /*context*/) { return Verdict::pass(); }
  // It needs StageTraits::has_state. The stream has ended while a stage held one of its messages.
  virtual void on_abandon(StageStateSlot& /*state*/, TimePoint /*now*/) {}
};

// What a pipeline must know of a stage before it runs.
struct StageTraits {
  bool needs_messages = true;  // otherwise it also works with no `decode`, on pieces of the stream
  bool has_state = false;
  bool delays = false;      // its stream should be read on while it holds a message, so that waits overlap
  bool answers = false;     // it replies
  bool has_events = false;  // and may answer at any time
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
