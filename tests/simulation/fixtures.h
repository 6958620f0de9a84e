#pragma once

#include <fmt/core.h>

#include "tests/simulation/world.h"

// What the directed tests of links share.
namespace culvert::sim {

inline const std::string kFirst = "127.0.0.1:7001";
inline const std::string kSecond = "127.0.0.1:7002";
inline const std::string kBoth = kFirst + ", " + kSecond;
inline const std::string kFirstAndBackup = kFirst + ", {address: " + kSecond + ", backup: true}";

// Long enough for a new one-way link to see that its server keeps it.
inline constexpr Duration kProbation = 20ms;

// A listener whose lines go to the upstream `u`.
inline std::string lines_to(const std::string& servers, const std::string& options, const std::string& upstream = "",
                            const std::string& listener = "") {
  return fmt::format(
      "upstreams: {{u: {{servers: [{}], {}}}}}\n"
      "listeners: {{main: {{listen: 127.0.0.1:9000, pipeline: [decode: line, forward: {{to: u, {}}}], {}}}}}",
      servers, upstream, options, listener);
}

// A listener with these steps. The upstreams `u` and `v` are the first server and the second.
inline std::string with_steps(const std::string& steps, const std::string& reply_steps = "") {
  return fmt::format(
      "upstreams: {{u: {{servers: [{}]}}, v: {{servers: [{}]}}}}\n"
      "listeners: {{main: {{listen: 127.0.0.1:9000, pipeline: [{}]{}}}}}",
      kFirst, kSecond, steps, reply_steps.empty() ? "" : ", reply_pipeline: [" + reply_steps + "]");
}

// One client of such a listener, and both servers listening.
struct Stepped : World {
  explicit Stepped(const std::string& steps, const std::string& reply_steps = "")
      : World(with_steps(steps, reply_steps)) {
    listen(kFirst);
    listen(kSecond);
  }

  Peer& client = connect();
};

inline Peer& accept_one_way(World& world, const std::string& address) {
  world.advance(kProbation);
  return world.accept(address);
}

// All that has come to a server so far, over however many connections.
inline std::string gather(World& world, const std::string& address) {
  std::vector<Peer*> peers;
  while (Peer* peer = world.try_accept(address)) peers.push_back(peer);
  world.settle();
  std::string all;
  for (const Peer* peer : peers) all += peer->received;
  return all;
}

inline uint64_t lost_to(const World& world, LossReason reason) {
  return world.counters("u").lost[static_cast<size_t>(reason)];
}

}  // namespace culvert::sim
