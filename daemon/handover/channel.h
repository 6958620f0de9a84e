#pragma once

#include <stop_token>

#include "daemon/handover/codec.h"

namespace culvert::handover {

// The other engine has closed its end, most likely by dying.
class Closed : public Error {
  using Error::Error;
};

// One end of the socket between two engines. Its calls block, so it is for a thread that serves no traffic. They throw
// Error once the other side has been silent for `patience`, or for a second after a stop was requested.
class Channel {
 public:
  Channel(Descriptor socket, Duration patience) : socket_(std::move(socket)), patience_(patience) {}

  void set_patience(Duration patience) { patience_ = patience; }
  void set_stop_token(std::stop_token stop) { stop_ = std::move(stop); }

  // False if the other side has gone, and then the next receive() says why.
  bool send(const Frame& frame);
  bool send(const Message& message) { return send(encode(message)); }

  Message receive(std::span<const RouteRef> routes = {});  // a Refusal is thrown as an Error

  template <class Body>
  Body expect() {
    Message message = receive();
    if (auto* body = std::get_if<Body>(&message)) return std::move(*body);
    throw out_of_turn(message);
  }
  static Error out_of_turn(const Message& message);

  bool has_news() const;  // receive() would not have to wait

  // Says that nothing more will come, and returns whether the other side then let go of its end.
  bool hang_up();
  void close() { socket_ = {}; }

 private:
  bool write(Bytes bytes, std::span<const int> descriptors);
  void read(std::string& bytes, size_t size, std::vector<Descriptor>& descriptors);
  void wait_for(short event);

  Descriptor socket_;
  Duration patience_;
  std::stop_token stop_;
};

}  // namespace culvert::handover
