#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/runtime/worker_group.h"

namespace culvert {

// The listening sockets, by address. Accepts on the boss's thread, within the limits, and deals to the workers.
class Acceptor {
 public:
  struct ListeningSocket;
  using ListeningSockets = std::map<Address, std::shared_ptr<ListeningSocket>>;

  Acceptor(boost::asio::io_context& io, WorkerGroup& workers, DescriptorBudget& capacity, uint64_t next_id);
  ~Acceptor();

  // A socket for each listener: the one that it has, an inherited one or a new one. Changes nothing, and may throw.
  // `our_files` are the Unix sockets among those inherited that an earlier engine made.
  ListeningSockets bind(const Spec& spec, std::vector<Descriptor> inherited = {},
                        const std::set<std::string>& our_files = {});
  // Serves `listening` from now on, and closes the others.
  void open(ListeningSockets listening, const Frontends& frontends);
  void leave_to_next_engine();

  void set_accepting(bool accepting);
  void resume();  // a limit may have eased

  uint64_t next_id() const { return next_id_; }
  std::vector<int> sockets() const;
  std::vector<std::string> socket_files() const;

 private:
  struct Pause;

  void await(const std::shared_ptr<ListeningSocket>& listener_socket);
  void serve(const std::shared_ptr<ListeningSocket>& listener_socket);
  int accept_from(ListeningSocket& listener_socket);
  bool has_room(const Frontend& frontend) const;
  void back_off(const ListeningSocket& listener_socket, int error);
  void retire(ListeningSocket& listener_socket);

  boost::asio::io_context& io_;
  WorkerGroup& workers_;
  DescriptorBudget& capacity_;
  ListeningSockets listening_;
  std::vector<std::weak_ptr<ListeningSocket>> parked_;
  std::vector<AcceptedSocket> accepted_;
  std::shared_ptr<Pause> pause_;
  uint64_t next_id_;
  bool is_accepting_ = false;
  log::Throttle shortages_;
};

}  // namespace culvert
