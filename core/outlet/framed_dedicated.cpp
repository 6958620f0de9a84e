#include "core/outlet/framed_dedicated.h"

namespace culvert {

void FramedDedicated::take(const Batch& requests) {
  if (is_connected()) return Dedicated::take(requests);
  waiting_.push(requests);
  client().wake();
}

void FramedDedicated::flush() {
  Dedicated::flush();
  WorkerContext& context = client().context;
  context.gauges.set(&waiting_, config().upstream->waiting(context.worker), waiting_.count());
}

void FramedDedicated::finish(bool close_notify) {
  if (waiting_.empty()) Dedicated::finish(close_notify);
}

LinkPolicy FramedDedicated::dial_policy() const {
  LinkPolicy policy = Dedicated::dial_policy();
  if (const FrameTag first = waiting_.view().tag_of(0); first.has_key) policy.origin.key = first.key;
  return policy;
}

void FramedDedicated::read_replies() {
  if (!waiting_.empty()) Dedicated::take(std::exchange(waiting_, {}).view());
  if (!client().wants_replies() && config().traits.answers) replies_.stop();
  if (replies_.over()) return channel_.discard();
  replies_.pump(&channel_, {client(), *config().cutter, client().context.workspaces.cutter, *this});
  // The client cannot be told that just one of its servers has ended.
  if (replies_.ended() && !channel_.is_finished()) {
    client().close_after_replies({CloseReason::closed, Party::server}, false);
  }
}

void FramedDedicated::take_output(size_t received, const RunResult& result) {
  if (received > 0) note_read(result.out.sizes.size());
  deliver(result.out);
  channel_.send(result.keep_alives);
  if (!result.bad) return;
  FlowCounters& counters = config().counters(client().context.worker, Direction::reply);
  client().close_after_replies(note_bad_frame(counters, Direction::reply, *result.bad), false);
}

void FramedDedicated::save(OutletRecord& record) {
  Dedicated::save(record);
  record.waiting = waiting_.save();
  if (!record.links.empty()) record.links.front().replies = replies_.save(client().now());
}

void FramedDedicated::restore(OutletRecord& record) {
  waiting_.restore(record.waiting);
  Dedicated::restore(record);
  if (!record.links.empty()) replies_.restore(record.links.front().replies, client().now());
}

}  // namespace culvert
