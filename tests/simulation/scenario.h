#pragma once

#include <set>

#include "tests/simulation/world.h"

namespace culvert::sim {

// One seeded run: clients talk to echoing servers through a random configuration while random things go wrong. run()
// throws when a promise is broken.
class Scenario {
 public:
  explicit Scenario(uint64_t seed);

  void run();
  std::string config() const;

 private:
  enum class Kind : uint8_t { bytes, framed, spread, one_way, ordered, by_id };

  struct Plan {
    Kind kind;
    size_t server_prefix;  // in bytes; clients always use 2
    size_t largest_message;
    size_t workers;
    std::string balance;
    std::optional<size_t> connections;
    std::string options;  // of multiplex
    std::string stages;
    bool routed, checked;
    bool clients_fail, servers_fail, stalls, reloads, upgrades, drains;
  };
  struct Client {
    Peer* peer = nullptr;
    std::vector<std::string> messages{};
    std::string unsent{};
    size_t sent = 0;  // messages
    std::set<size_t> answered{};
    bool failed = false;  // by its own doing
  };
  struct Session {
    Peer* peer = nullptr;
    std::vector<std::string> replies{};  // held back
    std::map<size_t, size_t> latest{};   // by client
    bool only_reads = false;
    bool has_read_all = false;
  };

  size_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t odds) { return below(odds) == 0; }
  Plan make_plan();

  void step();
  void misbehave();
  void operate();
  void add_client();
  void talk(Client& client);
  void hear(size_t index);
  void serve(Session& session);
  void judge();

  Random random_;
  Plan plan_;
  std::vector<bool> listed_{true, true, true};  // the servers in the file
  size_t generation_ = 0;
  int64_t held_before_ = Buffer::held_by_thread();
  World world_;
  std::vector<Client> clients_;
  std::list<Session> sessions_;
  std::set<std::pair<size_t, size_t>> delivered_;  // client and message
  bool is_calm_ = false;
};

}  // namespace culvert::sim
