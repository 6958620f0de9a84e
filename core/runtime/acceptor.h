#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/runtime/crew.h"

namespace culvert {

// The listening sockets, by address. Accepts on the boss's thread, within the limits, and deals to the crew.
class Acceptor {
 public:
  struct Door;
  using Doors = std::map<Address, std::shared_ptr<Door>>;

  Acceptor(boost::asio::io_context& io, Crew& crew, Capacity& capacity, uint64_t next_id);
  ~Acceptor();

  // A socket for each listener: the one that it has, an inherited one or a new one. Changes nothing, and may throw.
  // `our_files` are the Unix sockets among those inherited that an earlier engine made.
  Doors bind(const Spec& spec, std::vector<Descriptor> inherited = {}, const std::set<std::string>& our_files = {});
  // Serves `doors` from now on, and closes the others.
  void open(Doors doors, const Entrances& entrances);
  void leave_to_next_engine();

  void set_accepting(bool accepting);
  void resume();  // a limit may have eased

  uint64_t next_id() const { return next_id_; }
  std::vector<int> sockets() const;
  std::vector<std::string> socket_files() const;

 private:
  struct Pause;

  void await(const std::shared_ptr<Door>& door);
  void serve(const std::shared_ptr<Door>& door);
  int accept_from(Door& door);
  bool has_room(const Entrance& entrance) const;
  void back_off(const Door& door, int error);
  void retire(Door& door);

  boost::asio::io_context& io_;
  Crew& crew_;
  Capacity& capacity_;
  Doors doors_;
  std::vector<std::weak_ptr<Door>> parked_;
  std::vector<Arrival> arrivals_;
  std::shared_ptr<Pause> pause_;
  uint64_t next_id_;
  bool is_accepting_ = false;
  log::Throttle shortages_;
};

}  // namespace culvert
