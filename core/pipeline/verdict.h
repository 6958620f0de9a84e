#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <cstdint>

#include "core/base/time.h"

namespace culvert {

// What becomes of a message once a stage has seen it.
struct Verdict {
  enum class Action : uint8_t { pass, drop, forward, reply, answered, close, reset, hold, too_long, bad };
  BOOST_DESCRIBE_NESTED_ENUM(Action, pass, drop, forward, reply, answered, close, reset, hold, too_long, bad)

  // It goes on to the next stage, and after the last to the route's first outlet.
  static constexpr Verdict pass() { return {Action::pass}; }
  // It is discarded, and counted.
  static constexpr Verdict drop() { return {Action::drop}; }
  // It leaves by this one of the route's outlets.
  static constexpr Verdict forward(uint32_t outlet) { return {Action::forward, outlet}; }
  // The message, as the stage left it, goes back to the client in the client's framing.
  static constexpr Verdict reply() { return {Action::reply}; }
  // The stage has answered it with StageContext::answer(), and it goes no further.
  static constexpr Verdict answered() { return {Action::answered}; }
  // It is discarded, and the client is closed once the earlier messages have been dealt with.
  static constexpr Verdict close(bool reset) { return {reset ? Action::reset : Action::close}; }
  // Its stream waits until then, and the message goes on to the next stage.
  static constexpr Verdict hold(TimePoint until) { return {Action::hold, 0, until}; }
  // It would grow past StageContext::max_length(), and so is a bad frame.
  static constexpr Verdict too_long() { return {Action::too_long}; }

  bool operator==(const Verdict&) const = default;

  Action action = Action::pass;
  uint32_t outlet = 0;
  TimePoint until{};
};
BOOST_DESCRIBE_STRUCT(Verdict, (), (action, outlet, until))

}  // namespace culvert
