#pragma once

#include "tests/simulation/history.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/world.h"

namespace culvert::sim {

// The promises of docs/delivery.md: each message that an outlet takes is read by a server, queued, or counted as lost,
// and nothing is counted without a cause. Each call throws if one is broken.
class Books {
 public:
  Books(const Plan& plan, World& world, History& history) : plan_(plan), world_(world), history_(history) {}

  // Wraps the mirrors' stages, to note in `history` what they take.
  static StageCompiler watch_mirrors(const Plan& plan, History& history);

  void check_outage();  // while no server is connected or listens; it lets 100 ms pass
  void note_crash();    // just before it, once the servers have read all that they have
  void after_run();

 private:
  void note_forwarded();
  std::vector<const Arrival*> committed() const;
  template <class Test>
  size_t count_missing(size_t outlet, const Test& counts) const;
  size_t count_exits(size_t outlet, Peer::Exit exit) const;
  size_t count_doubtful(size_t outlet) const;
  bool has_cause(size_t outlet, LossReason reason) const;
  void balance(size_t outlet) const;
  void check_retries() const;

  const Plan& plan_;
  World& world_;
  History& history_;
};

}  // namespace culvert::sim
