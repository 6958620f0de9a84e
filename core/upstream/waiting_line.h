#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <map>
#include <memory>
#include <mutex>

#include "core/base/time.h"

namespace culvert {

class Actor;
class ServerRef;
struct Member;
struct Server;
struct WorkerContext;

// Gives out the places within `max_connections` of one upstream's servers, and keeps those who wait for one in order.
// Shared by all threads, and kept through reloads. A server with no limit never takes its lock.
class WaitingLine {
 public:
  class Waiter;
  static constexpr uint64_t kAnyServer = 0;  // in place of a Server::hash

  // Whether a place is free that nobody ahead of `asker` needs, and one such place. With no `asker`, all are ahead.
  bool has_place(const Member& member, const Waiter* asker) const;
  ServerRef take_place(const Member& member, const Waiter* asker);
  void note_free_place(const Server& server);

  // Whether a shared link to a full server should close, so that another than `holder` gets its place. The last such
  // link is kept from single clients, since what they wait for may be a command that only it can carry.
  bool wants_place(const Member& member, const Waiter* holder, bool is_last_shared) const;

  // Reserves half of the free places for the next engine of an upgrade. Returns how many this one may still fill.
  uint32_t share_places(const Member& member);

  size_t waiting_clients() const { return clients_; }

 private:
  struct Rank {
    TimePoint since = kNever;
    uint64_t client = 0;
    uint64_t arrival = UINT64_MAX;

    auto operator<=>(const Rank&) const = default;
  };
  struct Ticket {
    Waiter* waiter;
    bool is_called = false;  // it has been woken, and has not looked yet
  };
  using Queue = std::map<Rank, Ticket>;
  using QueueKey = std::pair<uint64_t, bool>;  // the server, and whether its waiters are pools

  static std::array<QueueKey, 4> keys_for(const Server& server);
  bool has_turn(const Member& member, const Waiter* asker) const;
  static void call(Ticket& ticket);

  mutable std::mutex mutex_;
  std::map<QueueKey, Queue> queues_;  // none is empty
  std::atomic<size_t> tickets_ = 0;
  std::atomic<size_t> clients_ = 0;
  std::atomic<uint64_t> arrivals_ = 0;
};

// One LinkSet's part in the line, for its worker's thread. Its actor is woken when it should look again.
class WaitingLine::Waiter {
 public:
  // `client` is the id of one that is dialled for as it is accepted, and otherwise 0.
  Waiter(std::shared_ptr<WaitingLine> line, Actor& actor, bool is_pool, uint64_t client);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  // A pool may wait for several servers at once. For any other, this replaces what it waited for.
  void wait_for(uint64_t server);
  void leave(uint64_t server);
  void leave_all();
  // Leaves for each server that wait_for() has not named since the last call.
  void leave_unwanted();
  bool is_waiting() const { return !wants_.empty(); }
  bool has_asked() const { return is_waiting() && wants_.begin()->second; }  // since leave_unwanted(); not for a pool

  // Its rank is from when it first waited, also if it has left for a dial that failed.
  TimePoint since() const { return rank_.since; }
  void set_since(TimePoint since);  // only while it is not waiting; kNever sends it to the back
  void set_clients(size_t count);   // that a pool stands for

 private:
  friend class WaitingLine;

  TimePoint time_of_joining(const Queue& queue) const;

  const std::shared_ptr<WaitingLine> line_;
  const std::shared_ptr<Actor*> actor_;  // a call may arrive after this has gone
  const WorkerContext* const context_;
  const bool is_pool_;
  Rank rank_;
  std::map<uint64_t, bool> wants_;  // by server, whether it was named since leave_unwanted()
  size_t clients_ = 0;
};

}  // namespace culvert
