#pragma once

#include <list>
#include <unordered_set>

#include "core/net/descriptor_budget.h"
#include "core/upstream/server_handshake.h"

namespace culvert {

// Sends one message to many servers, each over a connection of its own, and waits for them to close those. It includes
// servers that are down or drained, since they may still have clients, and it holds no failure against a server.
class Broadcast {
 public:
  Broadcast(Actor& actor, DescriptorBudget& budget, Bytes message, const Origin& origin)
      : actor_(actor), budget_(budget), message_(message), origin_(origin) {}

  void add(const std::shared_ptr<const UpstreamView>& view);  // an address that it has already is left out
  bool advance();  // whether it has ended; until then it asks for the wake-ups that it needs

  size_t servers() const { return addresses_.size(); }
  size_t reached() const { return reached_; }

 private:
  struct Target {
    std::shared_ptr<const UpstreamView> view;
    const Member* member;
  };

  struct Delivery {
    Delivery(Broadcast& owner, const Target& target);
    ~Delivery();

    DescriptorBudget& budget;
    TimePoint deadline;
    Channel channel;
    std::optional<ServerHandshake> handshake;
  };

  bool has_ended(Delivery& delivery);

  Actor& actor_;
  DescriptorBudget& budget_;
  std::string message_;
  Origin origin_;
  std::unordered_set<uint64_t> addresses_;  // their hashes
  std::vector<Target> waiting_;
  std::list<Delivery> deliveries_;
  size_t reached_ = 0;
};

}  // namespace culvert
