#include <algorithm>
#include <utility>

#include "core/pipeline/run.h"

// The part of a PipelineRun that is for messages which wait: for a time, for a job, for their turn on the worker, or
// behind what a stage has emitted.
namespace culvert {
namespace {

constexpr Duration kThreadRetry = 20ms;

}  // namespace

// The held frame is cut again, which no stage sees.
bool PipelineRun::resume() {
  if (input_.now < state_.hold.until) {
    result_.resume_at = state_.hold.until;
    return false;
  }
  if (Job* const job = state_.awaited_job(); job && !job->is_over()) {
    job->lower_priority();
    result_.resume_at = input_.now + job->next_poll();
    return false;
  }
  const Hold held = std::exchange(state_.hold, {});
  const Buffer changed = std::move(state_.held_message);
  const Bytes wire = rest_.substr(0, held.frame_size);
  // A last line, unless the framer finds better.
  Frame frame{wire, wire, plan_.has_script_framing ? Found::frame : Found::unended};
  ScanState fresh{.history = state_.history};
  if (!plan_.has_script_framing && plan_.decoder->cut(wire, fresh, {&frame, 1}).count > 0 && plan_.head_size > 0) {
    join_messages({&frame, 1});
  }
  const bool goes_on = state_.agenda && state_.agenda->has_pending()
                           ? follow_agenda(frame)
                           : process(frame, held.changed ? changed.view() : frame.message, held.next_stage);
  if (!goes_on) return false;
  rest_.remove_prefix(wire.size());
  return true;
}

// The stage in hand sees the message when the stream goes on.
[[gnu::noinline]] bool PipelineRun::hold_before_stage(const Frame& frame, Bytes message, TimePoint until) {
  if (stage_ == 0) return pause(frame, {.until = until});
  --stage_;
  return hold(frame, message, until);
}

[[gnu::noinline]] bool PipelineRun::handle_overrun(const Frame& frame, Bytes message, const OverBudget& overrun,
                                                   bool is_selected) {
  if (overrun.remedy == OverBudget::Remedy::refuse) {
    const bool is_step = stage_ < stages_.size();
    return refuse(frame, is_step ? cause_in_step(overrun.what()) : std::string("forward ") + overrun.what());
  }
  if (!state_.searches) state_.searches = std::make_unique<LongSearches>();
  state_.searches->is_step_selected = is_selected;
  const bool lacks_thread = overrun.remedy == OverBudget::Remedy::retry && !state_.awaited_job();
  return hold_before_stage(frame, message, lacks_thread ? input_.now + kThreadRetry : input_.now);
}

bool PipelineRun::hold(const Frame& frame, Bytes message, TimePoint until) {
  const bool changed = !state_.agenda && !is_unchanged(frame, message);
  if (changed) state_.held_message.append(message);
  if (state_.agenda) {
    state_.agenda->add(pending(frame, message, Verdict::pass()));
    state_.agenda->commit();
  }
  return pause(frame, {.next_stage = static_cast<uint32_t>(stage_ + 1), .until = until, .changed = changed});
}

bool PipelineRun::pause(const Frame& frame, Hold held) {
  held.frame_size = static_cast<uint32_t>(frame.wire.size());
  state_.hold = held;
  result_.resume_at = std::max(held.until, input_.now);
  return stop_before(frame);
}

Agenda& PipelineRun::agenda() {
  if (!state_.agenda) state_.agenda = std::make_unique<Agenda>();
  return *state_.agenda;
}

Pending PipelineRun::pending(Pending::Kind kind, Bytes bytes, Verdict verdict) const {
  return {.kind = kind,
          .stage = static_cast<uint32_t>(stage_),
          .verdict = verdict,
          .bytes = std::string(bytes),
          .variables = memory_.message.fields.variables,
          .postponed = state_.postponed};
}

Pending PipelineRun::pending(const Frame& frame, Bytes message, Verdict verdict) const {
  if (is_unchanged(frame, message)) return pending(Pending::Kind::unchanged, {}, verdict);
  return pending(frame.form == kNoForm ? Pending::Kind::emitted : Pending::Kind::changed, message, verdict);
}

// The stage's verdict waits for the messages that it has emitted. A bad frame takes those with it.
[[gnu::noinline]] bool PipelineRun::defer(const Frame& frame, const Message& message, Verdict verdict) {
  has_emitted_ = false;
  if (verdict.action == Verdict::Action::bad || verdict.action == Verdict::Action::too_long) {
    agenda().roll_back();
    return conclude(frame, message, verdict);
  }
  Pending own = pending(frame, message.bytes(), verdict);
  own.cause = memory_.end_cause;
  agenda().add(std::move(own));
  agenda().commit();
  return follows_agenda_ || follow_agenda(frame);
}

// The frame stays unconsumed until all that came of it has been dealt with.
[[gnu::noinline]] bool PipelineRun::follow_agenda(const Frame& frame) {
  follows_agenda_ = true;
  while (perform(frame, agenda().take())) {
    follows_agenda_ = agenda().has_pending();
    if (!follows_agenda_) return true;
    if (is_full()) return pause(frame, {.until = input_.now});
  }
  return false;
}

bool PipelineRun::perform(Frame frame, Pending item) {
  using Kind = Pending::Kind;
  stage_ = item.stage;
  state_.postponed = item.postponed;
  memory_.message.fields.variables = item.variables;
  if (item.kind == Kind::failure) return fail(std::move(item.cause), true);
  memory_.end_cause = item.cause;
  if (item.kind == Kind::close) {
    result_.end = ClientEnd::close;
    if (input_.observer) trace(StepEvent::Kind::closed, {});
    return false;
  }
  if (item.kind == Kind::answer) return reply(frame, item.bytes);
  // Only the last message of a stream may lack its line end.
  if (item.kind == Kind::emitted && frame.form == Found::unended) frame.form = kNoForm;
  const Bytes bytes = item.kind == Kind::unchanged ? frame.message : item.bytes;
  if (item.verdict.action == Verdict::Action::pass) return process(frame, bytes, stage_ + 1);
  frame_ = &frame;
  return conclude(frame, Message(bytes, memory_.message, input_.owner), item.verdict);
}

}  // namespace culvert
