#pragma once

#include "tests/simulation/checks.h"

namespace culvert::sim {

// Sends its messages in random pieces, half-closes, and reads replies to the end.
class Client {
 public:
  Client(size_t index, const Plan& plan, World& world, Checks& checks, Random& random);

  void step(bool is_calm);
  void fail();
  bool is_done() const { return peer_->is_closed(); }

 private:
  void send(bool is_calm);
  void receive();

  size_t index_;
  const Plan& plan_;
  Checks& checks_;
  Random& random_;
  Peer* peer_;
  std::deque<std::string> frames_;  // not yet begun
  std::string unsent_;
};

}  // namespace culvert::sim
