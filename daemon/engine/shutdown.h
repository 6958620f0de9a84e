#pragma once

#include "core/runtime/runtime.h"
#include "daemon/engine/control_sockets.h"
#include "daemon/engine/event_loop.h"

namespace culvert {

// How an engine ends: it stops listening, serves its connections until they end or time runs out, lets the last replies
// to commands go, outlasts its TLS relays, and stops the loop. It is for the control thread.
class Shutdown {
 public:
  struct Hooks {
    std::function<bool()> owns_socket_files;  // or else another engine still listens on them
    std::function<bool()> is_in_hand_over;    // whose thread needs the loop
  };

  Shutdown(EventLoop& loop, Runtime& runtime, ControlSockets& controls, Hooks hooks)
      : loop_(loop), runtime_(runtime), controls_(controls), hooks_(std::move(hooks)), timer_(loop) {}

  // Goes on accepting for `delay`, and resets the connections that are open `timeout` after that.
  void stop(Duration delay, Duration timeout);
  // Stops listening and resets the connections at once.
  void stop_now();
  // Stops listening, because another engine serves. That sets no time limit.
  void retire();

  // Whether the service has been told to stop, which retire() does not imply.
  bool is_stopping() const { return state_ == State::delaying || state_ == State::draining; }

 private:
  enum class State : uint8_t {
    running,
    delaying,  // told to stop, but still listening
    draining,  // told to stop, and no longer listening
    retiring,  // no longer listening, but not told to stop
  };

  bool is_listening() const { return state_ == State::running || state_ == State::delaying; }
  void drain(State next);
  void exit_when_done();

  EventLoop& loop_;
  Runtime& runtime_;
  ControlSockets& controls_;
  Hooks hooks_;
  EventLoop::Timer timer_;
  State state_ = State::running;
  TimePoint read_until_ = kNever;
  TimePoint reset_at_ = kNever;
  TimePoint exit_at_ = kNever;
};

}  // namespace culvert
