#pragma once

#include <deque>

#include "tests/simulation/link_plan.h"
#include "tests/simulation/world.h"

namespace culvert::sim {

// One seed of matching and links: clients with the same few ids share a LinkPlan's connections.
class LinkTrial {
 public:
  explicit LinkTrial(uint64_t seed);

  void run();  // throws at a broken promise
  std::string config() const { return plan_.config(); }
  TimePoint now() const { return world_.now; }

 private:
  struct Said {
    Note note;
    size_t client;
    size_t place;    // among its client's messages
    size_t version;  // of the oldest plan that may carry it
    size_t arrivals = 0;
  };

  struct Caller {
    Peer* peer;
    uint16_t port;
    std::string unsent{};
    std::deque<Note> owed{};
    size_t said = 0;
    size_t latest = 0;  // the number of its last message to arrive
    bool has_said_all = false;
  };

  struct Pending {
    Note note;
    TimePoint due;
  };

  // A server's end of a link.
  struct Host {
    Peer* peer;
    size_t server;
    std::string unsent{};
    std::deque<Pending> pending{};
    size_t version = 0;  // of its sign-on, if one has begun
    size_t requests = 0;
    size_t unanswered_asks = 0;
    TimePoint last_heartbeat{};
    bool is_signed_on = false;
    bool is_leaving = false;
  };

  void add_client();
  void say(size_t client);
  void leave(Caller& client);
  void upset();
  void operate();
  void note_plan();
  void step(Random* chance);
  void serve(Host& host, bool has_faults);
  void take(Host& host, const Note& note, bool has_faults);
  void check_request(Host& host, const Note& note);
  void hear(Caller& client);
  void finish();
  void check_books();
  void check_idle_links();
  bool spares_clients() const { return plan_.trouble != LinkPlan::Trouble::any; }

  Random random_;
  LinkPlan plan_;
  World world_;
  std::deque<Caller> clients_;
  std::deque<Host> hosts_;
  std::vector<Said> said_;                  // by number, from Note::kFirstOfClients
  std::map<size_t, size_t> server_of_key_;  // where it first arrived
  std::optional<size_t> last_unsigned_;     // the latest version with no sign-on
  size_t most_requests_ = 0;                // that any version has allowed on a link
};

}  // namespace culvert::sim
