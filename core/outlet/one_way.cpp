#include "core/outlet/one_way.h"

#include <algorithm>

#include "core/outlet/mirror.h"
#include "core/outlet/pool.h"

namespace culvert {
namespace {

// Time for a dial. A server that takes longer should not hold up the client's other steps.
constexpr Duration kLongestMoveDelay = 250ms;

}  // namespace

void OneWay::take(const Batch& messages) {
  if (!is_mirror() || waiting_.bytes() < Mirror::kMostUnsent) return PooledOutlet::take(messages);
  pool().links().count_lost(messages.sizes.size(), LossReason::mirror);
  config().counters(client_.context.worker, config().spec.source).mirror_dropped += messages.sizes.size();
}

Pause OneWay::blocked() const {
  if (!pool().is_at_home()) return Pause::connecting;
  return waiting_.empty() || is_mirror() ? Pause::none : pool().links().pause();
}

// It would be paused at its next message, too.
bool OneWay::awaits_server() const {
  const LinkSet& links = pool().links();
  return is_waiting() || (!links.queue().empty() && !links.view().queue);
}

FrameTag OneWay::common_tag() const { return config().tag(key_, pool().links().view()); }

size_t OneWay::send(const Batch& messages) {
  const size_t taken = pool().send(messages, common_tag());
  if (taken > 0) sent_at_ = client_.now();
  return taken;
}

// Another worker's link may be open already, and its next messages would overtake those that have none yet here.
bool OneWay::delays_move() const {
  if (is_mirror() || client_.now() >= sent_at_ + kLongestMoveDelay) return false;
  const LinkSet& links = pool().links();
  const auto waits_for_dial = [](const auto& link) { return !link->is_up() && link->undelivered() > 0; };
  return !links.queue().empty() || std::ranges::any_of(links.links(), waits_for_dial);
}

// In an upgrade, what the old pool had of its messages has come ahead of it.
void OneWay::restore(OutletRecord& record) {
  sent_at_ = client_.now();
  PooledOutlet::restore(record);
}

// The sender goes on, since it awaits nothing.
void OneWay::time_out() {
  discard_waiting(LossReason::queue_timeout);
  client_.wake();
}

void OneWay::close(const CloseCause& cause, bool /*reset*/) {
  if (cause.reason == CloseReason::memory_limit) {
    discard_waiting(LossReason::memory_limit);
    return;
  }
  if (!waiting_.empty()) pool().adopt(std::exchange(waiting_, {}).view(), common_tag());
  in_queue.unlink();
}

}  // namespace culvert
