#include "core/upstream/broadcast.h"

namespace culvert {
namespace {

// The client waits for every server, so a dead one must not cost much. This allows for one lost SYN.
constexpr Duration kBroadcastTimeout = 2s;
constexpr size_t kMostDeliveries = 64;  // at a time

}  // namespace

Broadcast::Delivery::Delivery(Broadcast& owner, const Target& target)
    : budget(owner.budget_),
      deadline(after(owner.actor_.now() + kBroadcastTimeout, target.view->spec->connect_delay)),
      channel(owner.actor_),
      handshake(std::in_place, channel, *target.view, *target.member, owner.origin_, kBroadcastTimeout) {
  ++budget.in_use;
}

Broadcast::Delivery::~Delivery() {
  channel.close(false);
  budget.release(1);
}

void Broadcast::add(const std::shared_ptr<const UpstreamView>& view) {
  for (const Member& member : view->servers.members()) {
    if (addresses_.insert(member.server->hash).second) waiting_.push_back({view, &member});
  }
}

bool Broadcast::advance() {
  deliveries_.remove_if([this](Delivery& delivery) { return has_ended(delivery); });
  while (!waiting_.empty() && (deliveries_.empty() || (deliveries_.size() < kMostDeliveries && budget_.has_spare()))) {
    if (has_ended(deliveries_.emplace_back(*this, waiting_.back()))) deliveries_.pop_back();
    waiting_.pop_back();
  }
  return deliveries_.empty();
}

// We send no FIN, since a pooler may drop a message whose sender has left.
bool Broadcast::has_ended(Delivery& delivery) {
  Channel& channel = delivery.channel;
  if (delivery.handshake) {
    if (!delivery.handshake->advance()) return false;
    if (delivery.handshake->failure()) return true;
    delivery.handshake.reset();
    channel.send(message_);
    ++reached_;
  }
  channel.flush();
  channel.discard();
  if (channel.input() != InputState::open || actor_.now() >= delivery.deadline) return true;
  actor_.wake_at(delivery.deadline);
  return false;
}

}  // namespace culvert
