#include "core/stream/flow.h"

namespace culvert {
namespace {

// Splicing costs a system call more than copying, which pays from about here.
constexpr size_t kBulkRead = 32 * kKiB;
// Stages can take far longer than the read, and the worker's other connections wait meanwhile.
constexpr size_t kStagedRead = 64 * kKiB;
constexpr Duration kMemoryRetry = 2ms;

// Steps are quick over less than this, so it never waits.
constexpr size_t kSmallInput = 512;
constexpr size_t kMediumInput = 4 * kKiB;
constexpr size_t kLargeInput = 32 * kKiB;

Workload workload_of(size_t bytes) {
  if (bytes < kMediumInput) return Workload::small_input;
  return bytes < kLargeInput ? Workload::medium_input : Workload::large_input;
}

}  // namespace

void Flow::pump(Channel* source, const FlowContext& context) {
  if (!has_work(source)) return;
  if (source && ahead()) read_ahead(*source, context);
  set_pause(reason_to_pause(context), context);
  if (pause_ != Pause::none || awaits_turn()) return;

  if (is_due_) {
    if (ahead() && !ahead()->empty() && progress_->resume_at == TimePoint()) progress_->arrived = ahead()->pop(inbox_);
    process_inbox(0, InputEnd::more, context);
  } else if (source->can_read() && !splice(*source, context)) {
    read(*source, context);
  }
  if (source && source->input() != InputState::open && !over() && !is_due_ &&
      reason_not_to_deliver(context) == Pause::none) {
    conclude(source->input(), context);
  }
  if (has_work(source) && !awaits_turn()) context.actor.wake();
}

void Flow::read_ahead(Channel& source, const FlowContext& context) {
  Actor& actor = context.actor;
  if (!source.can_read() || ahead()->is_full() || actor.context.memory_is_short()) return;
  const MutableBytes scratch = actor.context.scratch().first(kStagedRead);
  const size_t received = source.read(scratch);
  ahead()->push({scratch.data(), received}, actor.now());
  context.sink.take_output(received, {});
  if (source.can_read()) actor.wake();
}

// The other direction may be waiting for the held message, and may be what blocks the sink.
Pause Flow::reason_not_to_deliver(const FlowContext& context) const {
  if (!context.awaits_new_steps) return context.sink.sink_blocked();
  return holds_message() ? Pause::none : Pause::rate;
}

Pause Flow::reason_to_pause(const FlowContext& context) const {
  if (const Pause reason = reason_not_to_deliver(context); reason != Pause::none) return reason;
  const TimePoint now = context.actor.now();
  if (progress_ && now < progress_->resume_at) {
    context.actor.wake_at(progress_->resume_at);
    return Pause::rate;
  }
  if (context.actor.context.memory_is_short()) {
    context.actor.wake_at(now + kMemoryRetry);
    return Pause::memory;
  }
  return Pause::none;
}

void Flow::set_pause(Pause reason, const FlowContext& context) {
  if (reason == pause_) return;
  if (progress_ && pause_ == Pause::none) progress_->paused_since = context.actor.now();
  if (progress_ && reason == Pause::none) progress_->frame_started += context.actor.now() - progress_->paused_since;
  const bool polls_job = progress_ && progress_->state.awaited_job() != nullptr;
  if (context.counters && reason != Pause::none && !polls_job) ++context.counters->pauses[static_cast<size_t>(reason)];
  pause_ = reason;
}

bool Flow::splice(Channel& source, const FlowContext& context) {
  if (!is_bulk_ || !context.splice_to || !context.pipeline.relays_bytes() || context.observer) return false;
  const std::optional<size_t> moved = context.splice_to->splice_from(source);
  if (!moved) return false;
  if (*moved > 0) is_bulk_ = *moved >= kBulkRead / 2;
  context.sink.take_output(*moved, {});
  return true;
}

void Flow::read(Channel& source, const FlowContext& context) {
  if (inbox_.size() > WorkerContext::kHeadroom) {
    // A long frame grows where it lies, by no more than has already arrived.
    const MutableBytes room = inbox_.prepare(std::min(inbox_.size(), WorkerContext::kReadSize));
    const size_t received = source.read(room.first(std::min(room.size(), WorkerContext::kReadSize)));
    inbox_.commit(received);
    if (received > 0) process_inbox(received, InputEnd::more, context);
    return;
  }
  const MutableBytes scratch = context.actor.context.scratch();
  const bool is_staged = !context.pipeline.relays_bytes() && !context.pipeline.spec().stages.empty();
  const size_t received = source.read(is_staged ? scratch.first(kStagedRead) : scratch);
  if (received == 0) return;
  is_bulk_ = received >= kBulkRead;
  if (source.input() == InputState::ended && context.splice_to && context.pipeline.relays_bytes()) {
    context.splice_to->expect_end();
  }
  const Bytes earlier = inbox_.view();
  char* const start = scratch.data() - earlier.size();
  earlier.copy(start, earlier.size());
  process_borrowed({start, earlier.size() + received}, received, context);
}

void Flow::conclude(InputState input, const FlowContext& context) {
  if (input == InputState::failed) return stop();
  if (is_inside_frame()) process_inbox(0, input == InputState::ended ? InputEnd::clean : InputEnd::cut, context);
  if (!over() && (!is_due_ || inbox_.empty())) end();
}

void Flow::feed(Bytes bytes, TimePoint arrived, const FlowContext& context) {
  if (over()) return;
  if (ahead()) return ahead()->push(bytes, arrived);
  const TimePoint now = context.actor.now();
  if (inbox_.empty() && !context.awaits_new_steps && (!progress_ || (progress_->resume_at <= now && arrived == now))) {
    return process_borrowed(bytes, 0, context);
  }
  if (progress_) progress_->arrived = inbox_.empty() ? arrived : std::max(progress_->arrived, arrived);
  inbox_.append(bytes);
  is_due_ = true;
}

void Flow::preload(Buffer bytes) {
  inbox_ = std::move(bytes);
  is_due_ = !inbox_.empty();
}

void Flow::process_inbox(size_t received, InputEnd end, const FlowContext& context) {
  // The sink may stop this flow, which must not free what the sink is reading.
  Buffer input = std::move(inbox_);
  const size_t size = context.awaits_new_steps ? progress_->state.hold.frame_size : input.size();
  const size_t consumed = process(input.view().substr(0, size), received, end, context, !input.empty());
  if (over()) return;
  is_due_ |= size < input.size();
  input.consume(consumed);
  if (consumed > 0) input.shrink();
  inbox_ = std::move(input);
}

void Flow::process_borrowed(Bytes input, size_t received, const FlowContext& context) {
  const size_t consumed = process(input, received, InputEnd::more, context, !inbox_.empty());
  inbox_.clear();
  if (!over()) inbox_.append(input.substr(consumed));
}

size_t Flow::process(Bytes input, size_t received, InputEnd end, const FlowContext& context, bool continues_frame) {
  const bool was_due = std::exchange(is_due_, false);
  if (context.pipeline.relays_bytes()) {
    if (context.observer) {
      context.observer->observe_input(input, true);
      context.observer->observe(input);
    }
    context.sink.take_output(received, {.consumed = input.size(), .out = {.wire = input}});
    return input.size();
  }
  const TimePoint now = context.actor.now();
  begin(now);
  if (!was_due) progress_->arrived = now;
  const bool was_skipping = progress_->state.skipping();
  if (!may_run(input.size(), context)) {
    if (!continues_frame && !was_skipping) progress_->frame_started = now;
    is_due_ = true;
    context.sink.take_output(received, {});
    return 0;
  }
  const Stopwatch used;
  const RunResult result = context.pipeline.run({.bytes = input,
                                                 .end = end,
                                                 .now = now,
                                                 .owner = context.owner,
                                                 .observer = context.observer,
                                                 .arrived = progress_->arrived},
                                                progress_->state, context.workspace);
  is_slow_ = used.is_slice_over();
  const bool is_same_frame = was_skipping ? progress_->state.skipping() : continues_frame && result.consumed == 0;
  if (!is_same_frame) progress_->frame_started = now;
  progress_->resume_at = result.resume_at.value_or(TimePoint());
  is_due_ = (result.resume_at && result.consumed < input.size()) || (ahead() && !ahead()->empty());
  if (!is_due_) {
    progress_->ahead.reset();
  } else if (!ahead() && context.pipeline.delays()) {
    progress_->ahead = std::make_unique<ReadAhead>();
  }
  deliver(received, result, context);
  return result.consumed;
}

bool Flow::may_run(size_t bytes, const FlowContext& context) {
  if (!is_slow_ && (bytes < kSmallInput || context.pipeline.spec().stages.empty())) return true;
  return context.actor.context.scheduler.admits(context.actor, is_slow_ ? Workload::slow_input : workload_of(bytes),
                                                progress_->ticket);
}

void Flow::follow(const StageMap& stages, const Pipeline& next) {
  if (!progress_) return;
  stages.apply(progress_->state);
  progress_->ticket.give_up();
  if (!ahead() || next.delays()) return;
  inbox_.append(ahead()->bytes());
  progress_->ahead.reset();
  is_due_ = !inbox_.empty();
}

void Flow::notify(const StreamEvent& event, const FlowContext& context) {
  const TimePoint now = context.actor.now();
  begin(now);
  const RunResult result = context.pipeline.notify(
      event, {.now = now, .owner = context.owner, .observer = context.observer}, progress_->state, context.workspace);
  if (event.kind != StreamEvent::Kind::close) return deliver(0, result, context);
  if (result.bad) log::warn("connection {}: after its end: {}", context.owner->client().connection, result.bad->cause);
}

void Flow::begin(TimePoint now) {
  if (!progress_) progress_ = std::make_unique<Progress>(Progress{.frame_started = now, .arrived = now});
}

void Flow::deliver(size_t received, const RunResult& result, const FlowContext& context) {
  if (std::max({result.consumed, result.out.wire.size(), result.replies.wire.size()}) > kMiB)
    context.actor.context.tidy_soon();
  context.sink.take_output(received, result);
  if (result.bad || result.end != ClientEnd::none) stop();
}

// Its timers go on, since the other direction may.
void Flow::end() {
  discard();
  state_ = State::ended;
}

void Flow::stop() {
  if (!over()) state_ = State::stopped;
  discard();
  if (progress_ && progress_->state.agenda) progress_->state.agenda->clear();
}

void Flow::drop_part() {
  progress_->state.offset += inbox_.size();
  static_cast<ScanState&>(progress_->state) = {};
  inbox_.clear();
}

void Flow::discard() {
  is_due_ = false;
  inbox_.clear();
  if (!progress_) return;
  progress_->state.held_message.clear();
  progress_->state.job.reset();
  progress_->state.searches.reset();
  progress_->ticket.give_up();
  progress_->ahead.reset();
}

size_t Flow::held() const {
  return inbox_.capacity() + (progress_ ? progress_->state.held() : 0) + (ahead() ? ahead()->held() : 0);
}

bool Flow::is_inside_frame() const { return !inbox_.empty() || (progress_ && progress_->state.skipping()); }

TimePoint Flow::frame_started() const {
  if (!progress_ || over() || is_due_ || pause_ != Pause::none || !is_inside_frame()) return kNever;
  return progress_->frame_started;
}

FlowRecord Flow::save(TimePoint now) const {
  FlowRecord record{.unread = std::string(inbox_.view()), .over = over()};
  if (ahead()) record.unread += ahead()->bytes();
  if (progress_) {
    record.state = progress_->state.save();
    record.frame_age = (pause_ == Pause::none ? now : progress_->paused_since) - progress_->frame_started;
  }
  return record;
}

void Flow::restore(const FlowRecord& record, TimePoint now) {
  preload(Buffer(record.unread));
  if (record.state != PipelineRecord() || is_due_) {
    progress_ = std::make_unique<Progress>(
        Progress{.state = PipelineState(record.state), .frame_started = now - record.frame_age, .arrived = now});
    // The held message's next delay follows on from this one.
    if (record.state.hold.frame_size > 0) progress_->state.postponed = record.state.hold.until - now;
  }
  if (record.over) end();
}

}  // namespace culvert
