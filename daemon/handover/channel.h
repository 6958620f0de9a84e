#pragma once

#include <stop_token>

#include "daemon/handover/codec.h"

namespace culvert::handover {

// The other engine has closed its end, most likely by dying.
class Closed : public Error {
  using Error::Error;
};

// One end of the socket between two engines. Its calls block, so it is for a thread that serves no traffic. They throw
// Error once the other side has been silent for `timeout`, or for a second after a stop was requested.
class Channel {
 public:
  Channel(Descriptor socket, Duration timeout) : socket_(std::move(socket)), timeout_(timeout) {}

  void set_timeout(Duration timeout) { timeout_ = timeout; }
  void set_stop_token(std::stop_token stop) { stop_ = std::move(stop); }

  // False if the other side has gone, and then the next receive() says why.
  bool send(const Frame& frame);
  bool send(const Message& message) { return send(encode(message)); }

  // Waits for the next message. A Refusal is thrown as an Error.
  Message receive(std::span<const RouteRef> routes = {});

  // As receive(), but throws for any other kind of message.
  template <class Body>
  Body expect() {
    Message message = receive();
    if (auto* body = std::get_if<Body>(&message)) return std::move(*body);
    throw out_of_turn(message);
  }
  static Error out_of_turn(const Message& message);

  pid_t creator() const;  // of the socket pair, which is the old engine
  // Whether the other side has sent something, or gone.
  bool is_readable() const;

  // Says that nothing more will come, and returns whether the other side then let go of its end.
  bool hang_up();
  void close() { socket_ = {}; }

 private:
  bool write(Bytes bytes, std::span<const int> descriptors);
  void read(std::string& bytes, size_t size, std::vector<Descriptor>& descriptors);
  void wait_for(short event);

  Descriptor socket_;
  Duration timeout_;
  std::stop_token stop_;
};

}  // namespace culvert::handover
