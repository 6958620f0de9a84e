#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <memory>

#include "core/base/ip.h"
#include "core/pipeline/message.h"
#include "core/pipeline/state.h"
#include "core/spec/pipeline_spec.h"

namespace culvert {

// What becomes of a message once a stage has seen it.
struct Verdict {
  enum class Action : uint8_t { pass, drop, forward, reply, reject, hold, too_long };

  // It goes on to the next stage, and after the last to the route's first outlet.
  static constexpr Verdict pass() { return {Action::pass}; }
  // It is discarded, and counted.
  static constexpr Verdict drop() { return {Action::drop}; }
  // It leaves by this one of the route's outlets.
  static constexpr Verdict forward(uint32_t outlet) { return {Action::forward, outlet}; }
  // The message, as the stage left it, goes back to the client in the client's framing.
  static constexpr Verdict reply() { return {Action::reply}; }
  // The client gets its protocol's own refusal. Where there is none, the message is a bad frame.
  static constexpr Verdict reject() { return {Action::reject}; }
  // Its stream waits until then, and the message goes on to the next stage.
  static constexpr Verdict hold(TimePoint until) { return {Action::hold, 0, until}; }
  // It would grow past StageContext::max_length(), and so is a bad frame.
  static constexpr Verdict too_long() { return {Action::too_long}; }

  Action action;
  uint32_t outlet = 0;
  TimePoint until{};
};

// The client of a stream. The views last while a stage handles one message.
struct ClientInfo {
  uint64_t connection = 0;
  Endpoint address{};
  std::string_view listener{};
  std::string_view server_name{};  // of a TLS session that culvert ended
};

// What a stage may use while it handles one message.
class StageContext {
 public:
  virtual TimePoint now() const = 0;
  virtual ClientInfo client() const = 0;
  virtual uint64_t random() = 0;            // uniform, and not fit for secrets
  virtual size_t max_length() const = 0;    // of a message that the stage may make
  virtual size_t frames_ahead() const = 0;  // an estimate of those that have been read, this one included

  // Sends the message, as it is now, by one of the route's outlets as well.
  virtual void copy_to(uint32_t outlet, const Message& message) = 0;

  // The stage's own state for this stream. It needs StageTraits::has_state, and always the same type.
  template <std::derived_from<StageState> State>
  State& state() {
    StageStateSlot& slot = state_slot();
    if (!slot.live) slot.live = std::make_unique<State>(Bytes(std::exchange(slot.saved, {})));
    return static_cast<State&>(*slot.live);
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
  bool answers = false;                                       // it may reply or reject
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
};

// Does the expensive work, such as compiling a regex. Throws std::invalid_argument, with words for the user.
StageFactory compile_stage(const StageSpec& spec, const StageEnvironment& environment);

using StageCompiler = std::function<StageFactory(const StageSpec&, const StageEnvironment&)>;

}  // namespace culvert
