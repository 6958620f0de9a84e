#pragma once

#include "core/connection/relay.h"

namespace culvert {

// The rest of a connection that ends early, while it delivers what it has. The first cause is the one that is logged.
class Closing {
 public:
  // `stall_timeout` is how long it waits for a peer that takes none of what is left for it.
  Closing(CloseCause cause, bool reset, Duration stall_timeout, TimePoint now)
      : cause_(std::move(cause)),
        reset_(reset),
        stall_timeout_(stall_timeout),
        began_(now),
        deadline_(after(now, stall_timeout)) {}

  const CloseCause& cause() const { return cause_; }
  bool resets() const { return reset_; }
  bool is_immediate() const { return stall_timeout_ == Duration::zero(); }

  // A later cause can only make the end harder or quicker. Returns whether it became quicker.
  bool escalate(bool reset, Duration stall_timeout, TimePoint now);

  // Returns whether it is time to close the sockets, and otherwise asks for the next look.
  bool advance(Channel& client, Relay& relay);

 private:
  bool awaits_replies(const Channel& client, const Relay& relay) const;

  CloseCause cause_;
  bool reset_;
  Duration stall_timeout_;
  TimePoint began_;
  TimePoint deadline_;
  TimePoint replies_until_ = kNever;
  std::array<uint64_t, 2> progress_{};
};

}  // namespace culvert
