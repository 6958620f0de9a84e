#pragma once

#include <set>

#include "tests/simulation/books.h"
#include "tests/simulation/clients.h"
#include "tests/simulation/servers.h"

namespace culvert::sim {

// One seeded run: clients talk to echoing servers through a random configuration while random things go wrong, and then
// all is left to finish. run() throws when a promise is broken.
class Scenario {
 public:
  explicit Scenario(uint64_t seed);

  void run();
  std::string config() const { return plan_.config(revision_); }
  TimePoint now() const { return world_.now; }
  uint64_t trace() const { return world_.kernel.trace(); }

 private:
  void run_with_faults();
  void run_to_the_end();
  template <class Condition>
  void run_until(const Condition& is_met);
  void shut_down();

  void listen();
  void add_client();
  void accept();
  void step();

  void inject_faults();
  Session::Fault draw_fault(bool is_mirror);
  void upset(const std::string& address, bool may_close);
  void begin_outage();
  bool is_outage();

  void operate();
  void restart();

  Random random_;
  const Plan plan_;
  Revision revision_;
  History history_;
  World world_;
  Checks checks_;
  Books books_;
  std::list<Client> clients_;
  std::list<ServerSession> servers_;
  std::list<MirrorSession> mirrors_;
  std::set<std::string> closing_at_once_;  // addresses that accept, and close
  bool is_calm_ = false;
};

}  // namespace culvert::sim
