#include "core/outlet/gateway.h"

#include "core/outlet/pool.h"

namespace culvert {
namespace {

FrameWriter writer_of_any_size() {
  FrameWriter frames;
  frames.reset({0, SIZE_MAX});
  return frames;
}

Batch all_written(FrameWriter& frames) { return {frames.wire(), frames.sizes().view()}; }

}  // namespace

// Whoever has given up on a write must not have it carried out much later.
void Gateway::advance() {
  if (client_ended_ == kNever && client_.has_hung_up()) client_ended_ = client_.now();
  if (waiting_.empty()) return;
  if (is_stale()) return drop_waiting();
  client_.wake_at(stale_at());
  Multiplex::advance();
}

void Gateway::take(const Batch& requests) {
  if (config().spec.keeps_ids) {
    for (size_t index = 0; index < requests.sizes.size(); ++index) push_back(heads_, requests.tag_of(index).row);
  }
  Multiplex::take(requests);
}

void Gateway::drop_waiting() {
  if (owes_earlier_replies()) return;
  const std::vector<uint32_t> empty_frames(waiting_.count());
  discard_waiting(LossReason::client_closed);
  deliver({.sizes = empty_frames});
}

void Gateway::time_out() {
  if (owes_earlier_replies()) return;
  const RequestError error = has_server() ? RequestError::busy : RequestError::no_server;
  const FrameQueue requests = discard_waiting(LossReason::queue_timeout);
  FrameWriter reply = writer_of_any_size();
  GatewayRules::Memory memory;
  for (Batch rest = requests.view(); !rest.sizes.empty(); rest = tail_of(rest, 1)) {
    const Bytes request = head_of(rest, 1).wire;
    const MatchRules::Memory reading{client_.context.workspaces.inspection, memory[Direction::request]};
    if (config().matching && !config().matching->read_request(request, reading).gets_reply) continue;
    reply.reset({0, SIZE_MAX});
    // A client with no ids would take it for the answer to its next request.
    if (config().spec.answers_in_turn && config().gateway->is_broadcast(request, memory)) {
      reply.sizes().push_back(0);
    } else if (!write_error(request, error, reply)) {
      return Multiplex::time_out();
    }
    deliver(all_written(reply));
  }
}

bool Gateway::excuse(Bytes request) {
  FrameWriter reply = writer_of_any_size();
  if (!write_error(request, RequestError::no_reply, reply)) return false;
  answer(all_written(reply), 1);
  return true;
}

bool Gateway::write_error(Bytes request, RequestError error, FrameWriter& out) {
  GatewayRules::Memory memory;
  if (!config().gateway->write_error(request, error, memory, out)) return false;
  ++config().counters(client_.context.worker, Direction::request).answered;
  return true;
}

void Gateway::deliver(const Batch& replies) {
  config().spec.keeps_ids ? translate(replies) : Multiplex::deliver(replies);
  if (!waiting_.empty()) client_.wake();  // they may be overdue
}

// Each request ends in exactly one frame, in order, though that may be empty.
void Gateway::translate(const Batch& replies) {
  FrameWriter translated = writer_of_any_size();
  GatewayRules::Memory memory;
  std::string message;
  for (Batch rest = replies; !rest.sizes.empty() && !heads_.empty(); rest = tail_of(rest, 1), heads_.pop_front()) {
    if (rest.sizes.front() == 0) {
      translated.sizes().push_back(0);
      continue;
    }
    message = config().gateway->open_reply(head_of(rest, 1).wire, memory);
    message.replace(0, sizeof(uint32_t), reinterpret_cast<const char*>(&heads_.front()), sizeof(uint32_t));
    if (const Refusal refusal = config().client_codec->encode(message, translated); refusal != Refusal::none) {
      Multiplex::deliver(all_written(translated));
      return fail({CloseReason::bad_frame, Party::server, fmt::format("bad reply: {}", describe(refusal))});
    }
  }
  Multiplex::deliver(all_written(translated));
}

void Gateway::save(OutletRecord& record) {
  record.heads.assign(heads_.begin(), heads_.end());
  if (client_ended_ != kNever) record.client_ended = client_ended_;
  Multiplex::save(record);
}

void Gateway::restore(OutletRecord& record) {
  for (const uint32_t head : record.heads) push_back(heads_, head);
  client_ended_ = record.client_ended.value_or(kNever);
  Multiplex::restore(record);
}

}  // namespace culvert
