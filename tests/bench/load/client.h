#pragma once

#include <vector>

#include "address.h"
#include "stream.h"
#include "tape.h"

namespace load {

// What all clients share. The Load owns it.
struct ClientGroup {
  const Options& options;
  const Tape tape;
  const Address proxy;
  SSL_CTX* const context;
  size_t in_flight = 0;
  size_t exchanges = 0;  // answered in this run
  std::vector<Clock::duration> round_trips{};
};

// Replays the tape through the proxy, and ends the program if any byte comes back wrong.
class Client final : public Stream {
 public:
  // Connects, and will begin at that exchange of the tape. Unless the load is steady, it makes that one before start().
  Client(EventLoop& loop, ClientGroup& group, size_t first);
  ~Client() override;

  void start();
  // It asks no more, once it has asked a multiple of `lap` times since start().
  void stop(size_t lap) { last_ = asked_ + (lap - (asked_ - started_at_) % lap) % lap; }
  // A slow reader's turn.
  void sip();

 private:
  void on_events(uint32_t events) override;
  void dial();
  void redial();
  void ask();
  void receive(size_t most);

  ClientGroup& group_;
  const Options& options_;
  size_t asked_, answered_, last_, started_at_;  // exchanges of the tape
  size_t sent_, received_;                       // places in its tracks
  Clock::time_point asked_at_;
  SSL_SESSION* session_ = nullptr;
  bool awaits_connect_ = false;
};

}  // namespace load
