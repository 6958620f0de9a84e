#include "core/outlet/shared_link.h"
#include "core/upstream/link_set.h"

// How a SharedLink gives each reply to its client.
namespace culvert {

void SharedLink::take_output(size_t received, const RunResult& result) {
  if (received > 0) {
    heard_ = actor().now();
    is_silent_ = false;
  }
  if (!result.out.sizes.empty()) matching_ || listens() ? route_each(result.out) : route_batch(result.out);
  echo(result.keep_alives);
  if (!result.bad) return;
  std::string cause =
      note_bad_frame(config_.counters(actor().context.worker, Direction::reply), Direction::reply, *result.bad);
  // A reply that the server's end has cut short is only a part of that end.
  if (channel_.input() == InputState::open) fail(std::move(cause));
}

// Neighbouring replies to one client go to it together.
void SharedLink::route_batch(const Batch& batch) {
  const TimePoint now = actor().now();
  UpstreamCounters& counters = set_.upstream().counters(actor().context.worker);
  // The bytes are the worker's or the flow's own, and ids are restored in place.
  char* at = const_cast<char*>(batch.wire.data());
  Requester* client = nullptr;
  Batch run;
  bool has_answered = false;
  const auto deliver = [&] {
    if (client) static_cast<Multiplex*>(client)->answer(run, run.sizes.size());
  };
  for (const uint32_t& size : batch.sizes) {
    const bool is_expected = matcher_.by_id() || (!is_inside_stray_ && matcher_.awaits_reply(frames_begun()));
    const std::optional<Request> request = is_expected ? matcher_.match({at, size}) : std::nullopt;
    if (request && !request->abandoned) {
      has_answered = true;
      recall_.drop(request->number);
      counters.reply_time.add(microseconds_in(now - request->sent));
    } else {
      ++counters.unmatched_replies;
    }
    if (!is_expected) {
      refuse_stray_reply();
      break;
    }
    if (Requester* from = request ? request->from : nullptr; from != client || !from) {
      deliver();
      client = from;
      run = {Bytes(at, size).substr(0, 0), {&size, size_t{0}}};
    }
    run = {{run.wire.data(), run.wire.size() + size}, {run.sizes.data(), run.sizes.size() + 1}};
    at += size;
  }
  deliver();
  after_replies(has_answered);
}

void SharedLink::route_each(const Batch& batch) {
  const TimePoint now = actor().now();
  UpstreamCounters& counters = set_.upstream().counters(actor().context.worker);
  Multiplex* client = nullptr;
  size_t completed = 0;
  bool has_answered = false;
  const auto deliver = [&] {
    const Batch run{replies_out_.wire(), replies_out_.sizes().view()};
    if (client && !run.sizes.empty()) client->answer(run, std::exchange(completed, 0));
    start_over(replies_out_);
  };
  start_over(replies_out_);
  char* at = const_cast<char*>(batch.wire.data());
  for (const uint32_t size : batch.sizes) {
    const MutableBytes writable(std::exchange(at, at + size), size);
    const Bytes frame(writable.data(), size);
    const bool is_stray = std::exchange(is_inside_stray_, false);
    if (has_failed()) break;
    if (intercept(frame)) continue;
    if (takes_turns() && (is_stray || !matcher_.awaits_reply(frames_begun()))) {
      ++counters.unmatched_replies;
      refuse_stray_reply();
      break;
    }
    const MatchRules::Reading reading =
        matching_ ? matching_->read_reply(frame, memory(Direction::reply)) : MatchRules::Reading();
    const TimePoint interim = reading.is_last ? kNever : now;
    const std::optional<Request> request = !matching_ || !matching_->by_field() ? matcher_.match(writable, interim)
                                           : reading.id ? matcher_.match_id(*reading.id, interim)
                                                        : std::nullopt;
    if (!request || request->is_own) {
      if (!hear(frame, request && reading.is_last) && !request) ++counters.unmatched_replies;
      continue;
    }
    if (takes_turns()) postpone_question();
    if (matching_) recall_.note_reply(request->number);
    has_answered |= !request->abandoned;
    if (request->abandoned) ++counters.unmatched_replies;
    if (reading.is_last && !request->abandoned) counters.reply_time.add(microseconds_in(now - request->sent));

    if (request->from && request->from != client) {
      deliver();
      client = static_cast<Multiplex*>(request->from);
    }
    if (request->from && pass_on(*request, frame, reading)) {
      completed += reading.is_last ? 1 : 0;
    } else if (request->from) {
      deliver();
      client->fail({CloseReason::bad_frame, Party::server, "bad reply: it cannot hold the value that its request had"});
    }
    if (reading.is_last) recall_.drop(request->number);
  }
  deliver();
  if (has_answered) after_replies(true);
}

bool SharedLink::pass_on(const Request& request, Bytes frame, const MatchRules::Reading& reading) {
  if (!matching_ || !matching_->rewrites()) return replies_out_.borrow_frame(frame) == Refusal::none;
  const FieldValue value = recall_.value_of(request.number);
  return value && matching_->put_value(reading, value, memory(Direction::reply), replies_out_);
}

void SharedLink::refuse_stray_reply() {
  constexpr std::string_view kCause = "a reply came that nobody asked for";
  fail(std::string(kCause));
  log::warn("upstream {}: closing the shared connection to {}: {}", set_.upstream().name, server().name, kCause);
}

void SharedLink::after_replies(bool has_answered) {
  if (has_answered) note_proof();
  if (matcher_.in_flight() > 0) return;
  start_gap();
  if (!matcher_.has_abandoned() && !recall_.is_unsure_of(frames_taken())) note_all_answered();
}

}  // namespace culvert
