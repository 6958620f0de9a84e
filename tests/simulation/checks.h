#pragma once

#include <deque>

#include "tests/simulation/messages.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/world.h"

namespace culvert::sim {

// One message: what each receiver must get, which is nothing if a stage drops it first, and who has got it.
struct Expected {
  struct Arrival {
    std::optional<std::string> text{};
    bool has_come = false;

    bool is_missing() const { return text && !has_come; }
  };

  Arrival request{};
  Arrival reply{};
  std::vector<Arrival> copies{};  // by mirror
};

// What a client has set out to do, and what has come of it.
struct ClientHistory {
  std::string ip;
  const Peer* peer;
  TimePoint connected;
  std::vector<Expected> messages{};
  size_t requests_delivered = 0;
  size_t replies_delivered = 0;
  bool failed = false;  // by its own doing
};

// The last number that a connection to a server or mirror has carried, by client.
using LatestNumbers = std::map<size_t, size_t>;

// The promises. The peers report what they get, and each call throws if that breaks one.
class Checks {
 public:
  Checks(const Plan& plan, World& world) : plan_(plan), world_(world) {}

  void add_client(const std::string& ip, const Peer& peer, const std::vector<std::string>& messages, size_t revision);
  void note_client_failure(size_t client) { clients_[client].failed = true; }

  void server_got(Bytes request, LatestNumbers& latest);
  void server_saw_fin(const Peer& server, const LatestNumbers& latest) const;
  void client_got(size_t client, Bytes reply);
  void mirror_got(size_t mirror, Bytes copy, LatestNumbers& latest);
  void mirror_saw_fin(size_t mirror, const Peer& server) const;
  const PipelinePlan& pipeline_of(size_t mirror) const;

  void after_step() const;
  void at_rest() const;
  void after_run(bool mirrors_kept_up) const;
  void after_shutdown() const;

 private:
  Expected expect(const std::string& message, size_t revision) const;
  Expected& find(MessageName name);
  void check_rate(const PipelinePlan& pipeline, const ClientHistory& client, size_t delivered) const;
  void check_ending(const ClientHistory& client, CloseReason reason) const;
  void check_delivery(const ClientHistory& client, bool with_copies) const;

  const Plan& plan_;
  World& world_;
  std::deque<ClientHistory> clients_;
};

}  // namespace culvert::sim
