#pragma once

#include <deque>

#include "tests/simulation/step_plan.h"
#include "tests/simulation/world.h"

namespace culvert::sim {

// One seed of the steps: clients talk through a StepPlan's listener, and all that arrives anywhere is held against that
// plan's model.
class Conversation {
 public:
  explicit Conversation(uint64_t seed);

  void run();  // throws at a broken promise
  std::string config() const { return plan_.config(); }
  TimePoint now() const { return world_.now; }

 private:
  // A message that a client or a server has yet to get. Each has a text of its own.
  struct Due {
    size_t client;
    size_t number;  // rises along each client's messages and their replies
    size_t source;
    TimePoint earliest;
  };
  using Dues = std::multimap<std::string, Due>;

  struct Talker {
    Peer* peer;
    std::string unsent{};
    Dues dues{};
    std::map<size_t, size_t> latest{};  // the number of the last reply, for each source or all that take turns
    std::optional<DrawnStep::Kind> closed_by{};
    bool has_said_all = false;
  };

  struct Answerer {
    const Destination& destination;
    Peer* peer;
    std::map<size_t, size_t> latest{};  // the number of each client's last message
    bool is_leaving = false;
  };

  void add_client();
  void say(size_t client);
  void upset();
  void operate();
  void step(Random* chance);
  void serve(Answerer& server);
  void hear(Talker& client);
  Due take_due(Dues& dues, const std::string& text) const;
  void finish();
  void check_clients() const;
  void check_servers();

  Random random_;
  StepPlan plan_;
  World world_;
  std::deque<Talker> clients_;
  std::deque<Answerer> servers_;
  std::vector<Dues> dues_;  // by destination
  std::map<std::string, uint64_t> counts_;
  size_t next_number_ = 1;
  bool has_failed_ = false;  // some server has
};

}  // namespace culvert::sim
