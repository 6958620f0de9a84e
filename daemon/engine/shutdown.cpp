#include "daemon/engine/shutdown.h"

#include <algorithm>
#include <cassert>

namespace culvert {
namespace {

constexpr Duration kExitCheck = 25ms;
constexpr Duration kRetiredExitCheck = 500ms;  // its connections may last for days
constexpr Duration kTimeForReplies = 500ms;

}  // namespace

void Shutdown::stop(Duration delay, Duration timeout) {
  assert(!is_stopping());
  reset_at_ = after(after(Clock::now(), delay), timeout);
  read_until_ = timeout == kOff ? kNever - 1ns : reset_at_ - timeout / 2;
  if (!is_listening()) return drain(State::draining);
  state_ = State::delaying;
  timer_.set(delay, [this] { drain(State::draining); });
}

void Shutdown::stop_now() {
  reset_at_ = read_until_ = Clock::now();
  drain(State::draining);
}

void Shutdown::retire() { drain(is_stopping() ? State::draining : State::retiring); }

void Shutdown::drain(State next) {
  if (is_listening()) {
    log::debug("closing the listening sockets");
    runtime_.stop_listening(hooks_.owns_socket_files());
  }
  if (next == State::draining && state_ != State::draining) runtime_.begin_shutdown(read_until_);
  state_ = next;
  exit_when_done();
}

void Shutdown::exit_when_done() {
  const TimePoint now = Clock::now();
  if (now >= reset_at_) runtime_.reset_all();
  if (exit_at_ == kNever && !hooks_.is_in_hand_over() && (now >= reset_at_ || runtime_.is_finished())) {
    runtime_.reset_all();
    controls_.close();
    exit_at_ = now + kTimeForReplies;
    if (runtime_.has_tls_relays()) runtime_.keep_only_tls_relays();
  }
  // The engine that has a relay's connection ends it, by its own time limits.
  const bool has_replied = exit_at_ != kNever && (!controls_.busy() || now >= exit_at_);
  if (has_replied && !runtime_.has_tls_relays()) return loop_.stop();
  const bool is_near = is_stopping() || (exit_at_ != kNever && now < exit_at_);
  timer_.set(is_near ? kExitCheck : kRetiredExitCheck, [this] { exit_when_done(); });
}

}  // namespace culvert
