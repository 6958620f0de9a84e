#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/base/time.h"

namespace culvert {

// Times one request after another on a connection whose replies nothing matches. Where it cannot tell which reply is a
// request's, it times none.
class ReplyTimer {
 public:
  // What is known of the replies.
  enum class Replies : uint8_t {
    untimed,
    bytes,    // nothing, so any bytes answer all that was sent
    frames,   // their number, so a request is timed only if all before it have had a reply
    in_turn,  // each request gets one, in order
  };

  void note_requests(size_t count, Replies replies, TimePoint now) {
    if (replies == Replies::bytes) count = owed_ == 0 ? 1 : 0;
    if (replies == Replies::untimed || count == 0 || owed_ == kLostCount) return;
    if (until_ == 0 && (owed_ == 0 || replies == Replies::in_turn)) {
      sent_at_ = microseconds_at(now);
      until_ = owed_ + 1;
    }
    owed_ = static_cast<uint16_t>(std::min<size_t>(owed_ + count, kLostCount));
  }

  // Gives the time of the request that is being timed, if its reply is among these.
  std::optional<Duration> note_replies(size_t count, Replies replies, TimePoint now) {
    if (replies == Replies::bytes) count = 1;
    if (owed_ != kLostCount) owed_ -= std::min<size_t>(owed_, count);
    if (until_ == 0) return std::nullopt;
    until_ -= std::min<size_t>(until_, count);
    if (until_ > 0) return std::nullopt;
    return std::chrono::microseconds(microseconds_at(now) - sent_at_);
  }

 private:
  static constexpr uint16_t kLostCount = UINT16_MAX;

  static uint32_t microseconds_at(TimePoint time) { return static_cast<uint32_t>(time.time_since_epoch() / 1us); }

  // Every connection has one, so these are small.
  uint32_t sent_at_ = 0;  // it wraps around
  uint16_t owed_ = 0;     // requests with no reply yet
  uint16_t until_ = 0;    // the replies up to that of the timed request; 0 if there is none
};

}  // namespace culvert
