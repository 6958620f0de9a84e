#include "core/outlet/one_way.h"

#include "core/outlet/mirror.h"
#include "core/outlet/pool.h"

namespace culvert {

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

size_t OneWay::send(const Batch& messages) { return pool().send(messages, common_tag()); }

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
