#pragma once

#include <deque>

#include "tests/simulation/changeover_plan.h"
#include "tests/simulation/world.h"

namespace culvert::sim {

// One seed of reloads and upgrades that change the steps under traffic. Each message is stamped by the steps that it
// went through, and all that came of it is held against those.
class Changeover {
 public:
  explicit Changeover(uint64_t seed);

  void run();                  // throws at a broken promise
  std::string config() const;  // all of them so far
  TimePoint now() const { return world_.now; }

 private:
  struct Said {
    std::string text;
    size_t earliest_requests;                            // the oldest steps that it may get
    size_t earliest_replies = 0;                         // the same for its reply
    std::multimap<std::string, std::string> arrivals{};  // by upstream, or "client"
  };

  struct Talker {
    Peer* peer;
    std::string unsent{};
    std::vector<Said> said{};
    size_t replies = 0;
  };

  struct Answerer {
    std::string upstream;
    Peer* peer;
    std::map<size_t, size_t> next_numbers{};  // by client
  };

  void add_client();
  void say(size_t client);
  void operate();
  void step(Random* chance);
  void serve(Answerer& server);
  void hear(Talker& client);
  void finish();
  void check(const Talker& client) const;

  Random random_;
  ChangeoverPlan plan_;
  std::vector<std::string> configs_{plan_.config()};
  World world_;
  std::deque<Talker> clients_;
  std::deque<Answerer> servers_;
  size_t requests_in_effect_ = 0;
  size_t replies_in_effect_ = 0;
};

}  // namespace culvert::sim
