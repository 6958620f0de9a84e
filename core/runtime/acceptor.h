#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <map>
#include <memory>
#include <vector>

#include "core/runtime/listening_sockets.h"
#include "core/runtime/worker_group.h"

namespace culvert {

// Accepts clients, within the limits, and deals them to the workers. Every method is for the boss's thread, which runs
// `io`, and none waits for anything. It must be destroyed only once `io` has stopped.
class Acceptor {
 public:
  Acceptor(boost::asio::io_context& io, WorkerGroup& workers, DescriptorBudget& budget, uint64_t next_id)
      : io_(io), workers_(workers), budget_(budget), next_id_(next_id) {}

  // Accepts from these from now on, and lets go of the other sockets after taking the clients in their backlogs.
  void set_sources(const std::vector<AcceptSource>& sources);
  // While this is off, as it is at first, clients wait in the backlog.
  void set_accepting(bool accepting);
  // Tries the sockets again that a limit or a shortage had paused.
  void resume();

  // The id that the next client will get.
  uint64_t next_id() const { return next_id_; }

 private:
  struct Watch;

  bool is_boss_thread() const { return io_.get_executor().running_in_this_thread(); }
  void await(const std::shared_ptr<Watch>& watch);
  void serve(const std::shared_ptr<Watch>& watch);
  int accept_from(Watch& watch, int most);
  bool has_room(const Frontend& frontend) const;
  void back_off(const std::shared_ptr<Watch>& watch, int error);

  boost::asio::io_context& io_;
  WorkerGroup& workers_;
  DescriptorBudget& budget_;
  std::map<int, std::shared_ptr<Watch>> watches_;  // by descriptor
  std::vector<std::weak_ptr<Watch>> paused_;
  std::vector<AcceptedSocket> clients_;  // accepted, and not yet dealt
  boost::asio::steady_timer retry_{io_};
  uint64_t next_id_;
  bool is_accepting_ = false;
  bool has_several_listeners_ = false;
  log::Throttle shortages_;
};

}  // namespace culvert
