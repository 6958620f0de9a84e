#pragma once

#include "tests/simulation/history.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/world.h"

namespace culvert::sim {

// The promises about what peers see. They report what they get, and each call throws if that breaks one.
class Checks {
 public:
  Checks(const Plan& plan, World& world, History& history) : plan_(plan), world_(world), history_(history) {}

  void add_client(const std::string& ip, const Peer& peer, const std::vector<std::string>& messages);
  void note_client_failure(size_t client) { history_.clients[client].was_cut_short = true; }
  void note_server_closed() { ++history_.early_closes; }

  void server_got(ServerHistory& server, Bytes request);
  void server_holds(size_t unanswered_of_one_client) const;
  void server_saw_fin(const ServerHistory& server) const;
  void server_was_reset(const ServerHistory& server) const;
  void client_got(size_t client, Bytes reply);
  void mirror_got(ServerHistory& mirror, Bytes copy);
  void mirror_saw_fin(const ServerHistory& mirror) const;

  void after_step() const;
  void at_rest() const;
  void after_run(bool mirrors_kept_up) const;
  void after_shutdown() const;

 private:
  Expected expect(const std::string& message) const;
  bool was_interrupted() const { return world_.overdue_stops() + history_.crashes > 0; }
  bool keeps_order() const;
  void check_rate(const PipelinePlan& pipeline, const ClientHistory& client, size_t delivered) const;
  void check_client(const ClientHistory& client, const ConnectionInfo& info, bool with_copies) const;
  void check_ending(const ClientHistory& client, CloseReason reason) const;

  const Plan& plan_;
  World& world_;
  History& history_;
};

}  // namespace culvert::sim
