#include "core/pipeline/run.h"

#include <fmt/core.h>

#include <cassert>
#include <utility>

#include "core/script/error.h"

namespace culvert {
namespace {

// Stages and encoders can make a read many times larger. A run stops once it has written this much.
constexpr size_t kFullOutput = 1 * kMiB;

}  // namespace

void PipelineRun::execute() {
  prepare();
  try {
    for (bool goes_on = state_.hold.frame_size == 0 || resume(); goes_on && !rest_.empty();) goes_on = advance();
    if (input_.end != InputEnd::more && !result_.bad && !result_.resume_at && result_.end == ClientEnd::none)
      handle_end();
  } catch (const ScriptError& error) {
    fail(error.what(), true);
  }
  const bool ends_stream = result_.bad || result_.end != ClientEnd::none;
  if (input_.observer) show_input(ends_stream ? input_.bytes.end() : rest_.begin(), false);
  publish();
}

// Each stage is told, even after one that ends the stream, so that all which see it close have seen it open.
void PipelineRun::notify(const StreamEvent& event) {
  prepare();
  const Frame none{.form = kNoForm};
  frame_ = &none;
  std::optional<Pending> ending;
  for (const uint32_t stage : event.only_for.empty() ? std::span(plan_.event_stages) : event.only_for) {
    stage_ = stage;
    if (event.kind == StreamEvent::Kind::timer && !agenda().take_timer(stage, input_.now)) continue;
    try {
      const bool closes = stages_[stage]->on_event(event, *this).action != Verdict::Action::pass;
      if (closes && !ending) ending = {.kind = Pending::Kind::close, .stage = stage, .cause = memory_.end_cause};
    } catch (const ScriptError& error) {
      if (!ending) ending = {.kind = Pending::Kind::failure, .stage = stage, .cause = error.what()};
    }
  }
  if (ending) {
    agenda().stop_timers();
    // A message that is held came first.
    agenda().has_pending() ? agenda().add_last(*ending) : void(perform(none, *ending));
  }
  publish();
}

void PipelineRun::prepare() {
  open(memory_.first, 0);
  memory_.keep_alives.clear();
  if (plan_.stats) {
    counters_ = plan_.stats->stages(workspace_.worker_, plan_.carries_replies ? Direction::reply : Direction::request);
  }
  if (plan_.steps.empty()) return;
  stages_ = plan_.stages_of(workspace_.worker_);
  state_.stages.resize(plan_.states);
  for (const OutletBatch& used : memory_.used) memory_.others[used.outlet].is_used = false;
  memory_.used.clear();
  memory_.replies.reset({0, plan_.longest_message});
  memory_.order.clear();
  memory_.end_cause.clear();
  if (!plan_.event_stages.empty()) agenda();
}

bool PipelineRun::advance() {
  if (state_.skipping()) return skip_oversized();
  if (is_full()) {
    result_.resume_at = input_.now;
    return false;
  }
  if (memory_.first.plan->encoding->keeps_framing && !looks_at_messages()) pass_unchanged();
  if (rest_.empty()) return false;
  const Cuts cuts = plan_.decoder->cut(
      rest_, state_, std::span(memory_.frames.data(), plan_.has_script_framing ? 1 : memory_.frames.size()));
  if (!handle(std::span(memory_.frames).first(cuts.count))) return false;
  rest_.remove_prefix(cuts.consumed);
  return handle_stop(cuts);
}

bool PipelineRun::skip_oversized() {
  if (state_.skip_to_end) {
    rest_.remove_prefix(plan_.decoder->skip(rest_, state_));
  } else {
    const size_t size = std::min<uint64_t>(state_.skip_bytes, rest_.size());
    rest_.remove_prefix(size);
    state_.skip_bytes -= size;
  }
  return !state_.skipping();
}

void PipelineRun::pass_unchanged() {
  constexpr size_t kSizesAtOnce = 1024;
  Scratch<uint32_t>& sizes = memory_.first.frames.sizes();
  const OutputPlan& output = *memory_.first.plan;
  Measured measured;
  do {
    measured = plan_.decoder->measure(rest_, state_, output.sizes, !output.encoding->encoder,
                                      {sizes.prepare(kSizesAtOnce), kSizesAtOnce});
    sizes.commit(measured.count);
    memory_.first.frames.borrow(rest_.substr(0, measured.bytes));
    rest_.remove_prefix(measured.bytes);
  } while (measured.count == kSizesAtOnce);
}

bool PipelineRun::handle_stop(const Cuts& cuts) {
  if (cuts.stop == Found::frame) return true;
  if (cuts.stop == Found::incomplete) return false;
  if (cuts.stop == Found::keep_alive) {
    memory_.keep_alives += rest_.substr(0, cuts.stop_size);
    rest_.remove_prefix(cuts.stop_size);
    return true;
  }
  if (cuts.stop == Found::stray) {
    state_.stray += static_cast<uint32_t>(cuts.stop_size);
    result_.stray_bytes += cuts.stop_size;
    rest_.remove_prefix(cuts.stop_size);
    return true;
  }
  if (cuts.stop == Found::malformed || !plan_.skips_bad_frames) return fail(plan_.decoder->explain(rest_, cuts.stop));
  ++result_.skipped;
  state_.skip_bytes = cuts.stop_size;
  state_.skip_to_end = cuts.stop_size == 0;
  return true;
}

void PipelineRun::handle_end() {
  if (rest_.empty() && !state_.skipping()) return;
  const bool is_line = plan_.takes_last_line && state_.skip_bytes == 0 && plan_.decoder->is_last_line(rest_, state_);
  if (!is_line || input_.end != InputEnd::clean) {
    fail(state_.skipping() ? "the stream ended inside an oversized frame that was being skipped"
                           : plan_.decoder->explain(rest_, Found::incomplete));
    return;
  }
  static_cast<ScanState&>(state_) = {};
  if (!rest_.empty() && process({rest_, rest_, Found::unended}, rest_, 0)) rest_.remove_prefix(rest_.size());
}

void PipelineRun::publish() {
  const auto batch_of = [this](FrameWriter& frames, std::span<const FrameTag> tags) {
    return Batch{frames.wire(), plan_.spec.decode ? frames.sizes().view() : std::span<const uint32_t>(), tags};
  };
  result_.consumed = input_.bytes.size() - rest_.size();
  state_.offset += result_.consumed;
  if (result_.bad) result_.bad->offset = state_.offset;
  result_.out = batch_of(memory_.first.frames, memory_.first.tags.view());
  result_.keep_alives = memory_.keep_alives;
  if (counters_) counters_[stages_.size()].ended.add(plan_.steps.empty() ? result_.out.sizes.size() : passed_);
  if (plan_.steps.empty()) return;
  for (OutletBatch& used : memory_.used) {
    RunOutput& output = memory_.others[used.outlet];
    used.batch = batch_of(output.frames, output.tags.view());
  }
  result_.others = memory_.used;
  result_.replies = batch_of(memory_.replies, {});
  result_.order = memory_.order;
  result_.end_cause = memory_.end_cause;
}

[[gnu::flatten]] bool PipelineRun::handle(std::span<Frame> frames) {
  if (frames.empty()) return true;
  if (plan_.head_size > 0) join_messages(frames);
  const OutputPlan& output = *memory_.first.plan;
  const auto needs_guard = [&output](const Frame& frame) { return output.guards(frame.message); };
  if (output.encoding->encoder && !looks_at_messages() &&
      (output.digit_guard.empty() || std::ranges::none_of(frames, needs_guard))) {
    return translate(frames);
  }
  for (const Frame& frame : frames) {
    if (is_full()) {
      result_.resume_at = input_.now;
      return stop_before(frame);
    }
    if (!process(frame, frame.message, 0)) return false;
  }
  return true;
}

void PipelineRun::join_messages(std::span<Frame> frames) {
  const auto size = static_cast<size_t>(frames.back().wire.end() - frames.front().wire.begin());
  char* to = memory_.joined.prepare(size + (plan_.lacks_head ? frames.size() * plan_.head_size : 0));
  for (Frame& frame : frames) {
    plan_.lacks_head ? std::memset(to, 0, plan_.head_size) : std::memcpy(to, frame.wire.data(), plan_.head_size);
    std::memcpy(to + plan_.head_size, frame.message.data(), frame.message.size());
    frame.message = {to, plan_.head_size + frame.message.size()};
    to += frame.message.size();
  }
}

bool PipelineRun::translate(std::span<const Frame> frames) {
  while (!frames.empty()) {
    const auto [count, refusal] = memory_.first.plan->encoding->encoder->encode(frames, memory_.first.frames);
    if (refusal == Refusal::none) break;
    if (!refuse(frames[count], frames[count].message, refusal)) return false;
    frames = frames.subspan(count + 1);
  }
  return true;
}

bool PipelineRun::process(const Frame& frame, Bytes bytes, size_t first_stage) {
  frame_ = &frame;
  if (first_stage == 0) {
    state_.postponed = {};
    memory_.message.fields.variables.clear();
    if (input_.observer) show_input(frame.wire.end(), true);
  }
  Message message(bytes, memory_.message, input_.owner);
  // A step that has had to wait for a job may have been selected already.
  bool is_selected = state_.job || (state_.searches && state_.searches->is_step_selected);
  MessageBudget budget(message.bytes_address(), std::move(state_.searches));
  try {
    for (stage_ = first_stage; stage_ < stages_.size(); ++stage_) {
      if (!is_selected) {
        if (MessageBudget::is_slice_over() || !plan_.selector.advance(stage_, message)) {
          return hold_before_stage(frame, message.bytes(), input_.now);
        }
        if (stage_ == stages_.size()) break;
        if (counters_) counters_[stage_].taken.add(1);
        is_selected = true;
      }
      const Verdict verdict = stages_[stage_]->process(message, *this);
      if (has_emitted_) return defer(frame, message, verdict);
      if (verdict.action != Verdict::Action::pass) return conclude(frame, message, verdict);
      is_selected = false;
      budget.end_step();
    }
    const bool goes_on = forward(frame, message, 0);
    ++passed_;
    return goes_on;
  } catch (const OverBudget& overrun) {
    if (overrun.remedy != OverBudget::Remedy::refuse) state_.searches = budget.take_searches();
    return handle_overrun(frame, message.bytes(), overrun, is_selected);
  }
}

[[gnu::noinline]] bool PipelineRun::conclude(const Frame& frame, const Message& message, Verdict verdict) {
  const bool may_wait = verdict.action == Verdict::Action::hold || verdict.action == Verdict::Action::forward;
  if (counters_ && !may_wait) counters_[stage_].ended.add(1);
  switch (verdict.action) {
    case Verdict::Action::pass:
    case Verdict::Action::forward:
      break;
    case Verdict::Action::drop:
      ++result_.dropped;
      if (input_.observer) trace(StepEvent::Kind::dropped, message.bytes());
      return true;
    case Verdict::Action::reply:
      return reply(frame, message.bytes());
    case Verdict::Action::answered:
      return true;
    case Verdict::Action::close:
      return close(frame, message.bytes(), ClientEnd::close);
    case Verdict::Action::reset:
      return close(frame, message.bytes(), ClientEnd::reset);
    case Verdict::Action::hold:
      return state_.job ? hold_before_stage(frame, message.bytes(), verdict.until)
                        : hold(frame, message.bytes(), verdict.until);
    case Verdict::Action::too_long:
      return refuse(frame, cause_in_step("would take its frame over max_length"));
    case Verdict::Action::bad:
      return refuse(frame, cause_in_step(memory_.refusal));
  }
  const bool goes_on = forward(frame, message, verdict.outlet);
  if (counters_ && may_wait) counters_[stage_].ended.add(1);
  return goes_on;
}

bool PipelineRun::forward(const Frame& frame, const Message& message, uint32_t outlet) {
  RunOutput& output = output_of(outlet);
  const OutputPlan& plan = *output.plan;
  const bool takes_turn = plan.is_ordered && (plan.no_reply.empty() || !plan.no_reply.holds(message));
  if (const Refusal refusal = send(frame, message, output); refusal != Refusal::none) {
    return refuse(frame, message.bytes(), refusal);
  }
  if (takes_turn) note_order(outlet);
  if (input_.observer) {
    input_.observer->observe(message.bytes());
    trace(StepEvent::Kind::forwarded, message.bytes(), &output.frames, outlet);
  }
  return true;
}

bool PipelineRun::reply(const Frame& frame, Bytes message) {
  const Refusal refusal = write_answer(frame, message);
  return refusal == Refusal::none || refuse(frame, message, refusal);
}

// Among replies, an answer is one more of them, which skips the later stages.
Refusal PipelineRun::write_answer(const Frame& frame, Bytes message) {
  assert((plan_.reply_codec || plan_.carries_replies) && "the stage lacks StageTraits::answers");
  const Refusal refusal = plan_.carries_replies   ? memory_.first.add(plan_, {.form = kNoForm}, message)
                          : plan_.answers_in_kind ? plan_.reply_codec->rewrite(frame, message, memory_.replies)
                                                  : plan_.reply_codec->encode(message, memory_.replies);
  if (refusal != Refusal::none) return refusal;
  copied_elsewhere_ += message.size();
  if (plan_.reports_order) note_order(ReplyRun::kStages);
  if (input_.observer) {
    trace(StepEvent::Kind::answered, frame.message, plan_.carries_replies ? &memory_.first.frames : &memory_.replies);
  }
  return Refusal::none;
}

bool PipelineRun::close(const Frame& frame, Bytes message, ClientEnd how) {
  result_.end = how;
  result_.dropped += plan_.spec.decode ? 1 : 0;
  if (input_.observer) trace(StepEvent::Kind::closed, message);
  return stop_before(frame);
}

void PipelineRun::note_order(uint32_t source) {
  if (memory_.order.empty() || memory_.order.back().source != source) memory_.order.push_back({source});
  ++memory_.order.back().count;
}

[[gnu::noinline]] void PipelineRun::show_input(const char* end, bool ends_message) {
  const auto size = static_cast<size_t>(end - input_.bytes.data());
  if (size <= shown_) return;
  input_.observer->observe_input(input_.bytes.substr(shown_, size - shown_), ends_message);
  shown_ = size;
}

// `frames` ends in the one that the message became.
[[gnu::noinline]] void PipelineRun::trace(StepEvent::Kind kind, Bytes message, FrameWriter* frames,
                                          uint32_t outlet) const {
  const StepSpec* step = stage_ < stages_.size() ? &plan_.spec.stages[stage_] : nullptr;
  const Bytes wire = frames ? frames->wire() : Bytes();
  input_.observer->trace(
      {kind, step, outlet, message, wire.substr(wire.size() - (frames ? frames->sizes().view().back() : 0))});
}

void PipelineRun::open(RunOutput& output, uint32_t outlet) const {
  output.plan = &plan_.output(outlet);
  output.frames.reset(output.plan->sizes);
  output.tags.truncate(0);
  output.key = input_.owner ? input_.owner->key(outlet) : nullptr;
}

RunOutput& PipelineRun::output_of(uint32_t outlet) {
  if (outlet == 0) return memory_.first;
  if (memory_.others.size() <= outlet) memory_.others.resize(outlet + 1);
  RunOutput& output = memory_.others[outlet];
  if (!std::exchange(output.is_used, true)) {
    memory_.used.push_back({outlet});
    open(output, outlet);
  }
  return output;
}

// The tag comes first, since a script's key may fail.
Refusal PipelineRun::send(const Frame& frame, const Message& message, RunOutput& output) {
  const bool has_tags = output.has_tags();
  const FrameTag tag = has_tags ? output.tag_for(message) : FrameTag();
  const size_t before = output.frames.copied();
  const Refusal refusal = output.add(plan_, frame, message.bytes());
  if (&output != &memory_.first) copied_elsewhere_ += output.frames.copied() - before;
  if (refusal != Refusal::none || !has_tags) return refusal;
  output.tags.push_back(tag);
  if (output.key && !message.get(*output.key)) ++result_.keyless;
  if (output.plan->keys_first_only) output.key = nullptr;
  return refusal;
}

[[gnu::noinline]] bool PipelineRun::refuse(const Frame& frame, Bytes message, Refusal refusal) {
  if (refusal != Refusal::empty) {
    return refuse(frame, fmt::format("a {}-byte message cannot be encoded: {}", message.size(), describe(refusal)));
  }
  ++result_.dropped;
  return true;
}

bool PipelineRun::refuse(const Frame& frame, std::string cause) {
  if (plan_.skips_bad_frames) {
    ++result_.skipped;
    return true;
  }
  stop_before(frame);
  return fail(std::move(cause));
}

std::string PipelineRun::cause_in_step(std::string_view cause) const {
  return fmt::format("step {} {}", plan_.spec.stages[stage_].number, cause);
}

Verdict PipelineRun::refuse_message(std::string cause) {
  memory_.refusal = std::move(cause);
  return {Verdict::Action::bad};
}

bool PipelineRun::stop_before(const Frame& frame) {
  rest_.remove_prefix(static_cast<size_t>(frame.wire.data() - rest_.data()));
  // The decoder had gone on to a later frame.
  static_cast<ScanState&>(state_) = {.history = frame.history};
  return false;
}

bool PipelineRun::fail(std::string cause, bool is_script_error) {
  result_.bad = BadFrame{.cause = std::move(cause), .is_script_error = is_script_error};
  return false;
}

bool PipelineRun::looks_at_messages() const {
  return !plan_.steps.empty() || memory_.first.has_tags() || input_.observer != nullptr ||
         memory_.first.plan->encoding->is_scripted || plan_.has_script_framing;
}

// Steps can also take long over a read, while the worker's other clients wait.
bool PipelineRun::is_full() const {
  return memory_.first.frames.copied() + copied_elsewhere_ >= kFullOutput ||
         (used_.is_slice_over() && frame_ != nullptr);
}

Refusal PipelineRun::answer(Bytes message) {
  if (!has_emitted_) return write_answer(*frame_, message);
  agenda().add(pending(Pending::Kind::answer, message));
  return Refusal::none;
}

void PipelineRun::emit(Bytes message) {
  has_emitted_ = true;
  agenda().add(pending(Pending::Kind::emitted, message));
}

Verdict PipelineRun::close_client(std::string cause) {
  memory_.end_cause = std::move(cause);
  return Verdict::close(false);
}

TimePoint PipelineRun::postpone(Duration wait) {
  return input_.arrived.value_or(input_.now) + (state_.postponed += wait);
}

size_t PipelineRun::frames_ahead() const {
  return static_cast<size_t>(rest_.end() - frame_->wire.begin()) / std::max<size_t>(frame_->wire.size(), 1);
}

Verdict PipelineRun::copy_to(uint32_t outlet, const Message& message) {
  // With no ending it would run into another's line, and with one it would look whole.
  const bool is_cut_short = plan_.carries_replies && plan_.takes_last_line && frame_->form == Found::unended;
  RunOutput& output = output_of(outlet);
  const bool is_left_out = is_cut_short && output.plan->is_shared;
  const Refusal refusal = is_left_out ? Refusal::empty : send(*frame_, message, output);
  if (refusal == Refusal::none) {
    if (input_.observer) trace(StepEvent::Kind::copied, message.bytes(), &output.frames, outlet);
  } else if (refusal != Refusal::empty && output.plan->loses_none) {
    return refuse_message(fmt::format("cannot encode its copy: {}", describe(refusal)));
  } else {
    ++result_.not_copied;
  }
  return Verdict::pass();
}

StageStateSlot& PipelineRun::state_slot() {
  assert(plan_.steps[stage_].factory.traits.has_state);
  return state_.stages[plan_.steps[stage_].state];
}

}  // namespace culvert
