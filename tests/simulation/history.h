#pragma once

#include <deque>
#include <vector>

#include "core/stats/connection_info.h"
#include "tests/simulation/messages.h"
#include "tests/simulation/peer.h"
#include "tests/simulation/promise.h"

namespace culvert::sim {

// What one receiver must get of a message, which is nothing if a stage drops it first.
struct Arrival {
  bool is_missing() const { return text && times == 0; }

  std::optional<std::string> text{};
  size_t times = 0;         // that it has come
  size_t taken = 0;         // how often culvert has given it to the outlet; not kept for replies
  bool is_excused = false;  // it was only in memory at a crash
};

struct Expected {
  const Arrival& request() const { return by_outlet[0]; }

  std::vector<Arrival> by_outlet{};  // the forward, and then the mirrors
  Arrival reply{};
};

// What a client has set out to do, and what has come of it.
struct ClientHistory {
  bool is(const ConnectionInfo& info) const { return info.client.ip.to_string() == ip; }

  std::string ip;
  const Peer* peer;
  TimePoint connected;
  std::vector<Expected> messages{};
  size_t requests_delivered = 0;
  size_t replies_delivered = 0;
  bool was_cut_short = false;  // by its own doing, a stop or a crash
};

// A connection to a server or a mirror, as that end saw it.
struct ServerHistory {
  const Peer* peer;
  size_t outlet;
  std::vector<size_t> sizes{};        // of the messages that it has read
  std::map<size_t, size_t> latest{};  // the number of each client's last
};

// All that has happened in one run, which the checks and the books judge.
struct History {
  Expected& find(MessageName name) {
    require(name.client < clients.size() && name.number < clients[name.client].messages.size(),
            "only messages that were sent arrive");
    return clients[name.client].messages[name.number];
  }

  std::deque<ClientHistory> clients;
  std::deque<ServerHistory> servers;
  size_t stops = 0;
  size_t crashes = 0;
  size_t worker_changes = 0;       // upgrades to another number of workers
  size_t early_closes = 0;         // by servers that had not read to the end
  uint64_t lost_before_crash = 0;  // which may still be in the disk queue, and so arrive after all
};

}  // namespace culvert::sim
