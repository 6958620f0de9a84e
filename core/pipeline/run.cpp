#include "core/pipeline/run.h"

#include <fmt/core.h>

#include <cassert>
#include <utility>

namespace culvert {
namespace {

// Stages and encoders can make a read many times larger. A run stops once it has written this much.
constexpr size_t kFullOutput = 1 * kMiB;

bool is_unchanged(const Frame& frame, Bytes message) {
  return message.data() == frame.message.data() && message.size() == frame.message.size();
}

}  // namespace

void PipelineRun::execute() {
  prepare();
  for (bool goes_on = state_.hold.frame_size == 0 || resume(); goes_on && !rest_.empty();) goes_on = advance();
  if (input_.end != InputEnd::more && !result_.bad && !result_.resume_at && result_.end == ClientEnd::none)
    handle_end();
  publish();
}

void PipelineRun::prepare() {
  open(memory_.first, 0);
  memory_.keep_alives.clear();
  if (plan_.steps.empty()) return;
  stages_ = plan_.stages_of(workspace_.worker_);
  state_.stages.resize(plan_.states);
  for (const OutletBatch& used : memory_.used) memory_.others[used.outlet].is_used = false;
  memory_.used.clear();
  memory_.replies.reset({0, plan_.longest_message});
  memory_.order.clear();
}

// The held frame is cut again, which no stage sees.
bool PipelineRun::resume() {
  if (input_.now < state_.hold.until) {
    result_.resume_at = state_.hold.until;
    return false;
  }
  const Hold held = std::exchange(state_.hold, {});
  const Buffer changed = std::move(state_.held_message);
  const Bytes wire = rest_.substr(0, held.frame_size);
  Frame frame{wire, wire, Found::unended};  // a last line, unless the framer finds better
  ScanState fresh;
  if (plan_.decoder->cut(wire, fresh, {&frame, 1}).count > 0 && plan_.head_size > 0) join_messages({&frame, 1});
  if (!process(frame, held.changed ? changed.view() : frame.message, held.next_stage)) return false;
  rest_.remove_prefix(wire.size());
  return true;
}

bool PipelineRun::advance() {
  if (state_.skipping()) return skip_oversized();
  if (is_full()) {
    result_.resume_at = input_.now;
    return false;
  }
  if (memory_.first.plan->encoding->keeps_framing && !looks_at_messages()) pass_unchanged();
  if (rest_.empty()) return false;
  const Cuts cuts = plan_.decoder->cut(rest_, state_, memory_.frames);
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
  if (cuts.stop == Found::malformed || !plan_.skips_bad_frames) return fail(plan_.decoder->explain(rest_, cuts.stop));
  ++result_.skipped;
  state_.skip_bytes = cuts.stop_size;
  state_.skip_to_end = cuts.stop_size == 0;
  return true;
}

void PipelineRun::handle_end() {
  if (rest_.empty() && !state_.skipping()) return;
  const bool is_line = plan_.takes_last_line && state_.skip_bytes == 0 && plan_.decoder->is_last_line(rest_);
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
  if (plan_.steps.empty()) return;
  for (OutletBatch& used : memory_.used) {
    RunOutput& output = memory_.others[used.outlet];
    used.batch = batch_of(output.frames, output.tags.view());
  }
  result_.others = memory_.used;
  result_.replies = batch_of(memory_.replies, {});
  result_.order = memory_.order;
}

[[gnu::flatten]] bool PipelineRun::handle(std::span<Frame> frames) {
  if (frames.empty()) return true;
  if (plan_.head_size > 0) join_messages(frames);
  if (memory_.first.plan->encoding->encoder && !looks_at_messages()) return translate(frames);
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
  char* to = memory_.joined.prepare(static_cast<size_t>(frames.back().wire.end() - frames.front().wire.begin()));
  for (Frame& frame : frames) {
    std::memcpy(to, frame.wire.data(), plan_.head_size);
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
  if (first_stage == 0) state_.postponed = {};
  Message message(bytes, memory_.message, input_.owner);
  for (stage_ = first_stage; (stage_ = plan_.selector.next(stage_, message)) < stages_.size(); ++stage_) {
    const Verdict verdict = stages_[stage_]->process(message, *this);
    if (verdict.action != Verdict::Action::pass) return conclude(frame, message, verdict);
  }
  return forward(frame, message, 0);
}

[[gnu::noinline]] bool PipelineRun::conclude(const Frame& frame, Message& message, Verdict verdict) {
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
    case Verdict::Action::close:
      return close(frame, message.bytes(), ClientEnd::close);
    case Verdict::Action::reset:
      return close(frame, message.bytes(), ClientEnd::reset);
    case Verdict::Action::hold:
      return hold(frame, message.bytes(), verdict.until);
    case Verdict::Action::too_long:
      return refuse(frame, frame.message, Refusal::over_max_length);
    case Verdict::Action::bad:
      return refuse(frame, fmt::format("step {} {}", plan_.spec.stages[stage_].number, memory_.refusal));
  }
  return forward(frame, message, verdict.outlet);
}

bool PipelineRun::forward(const Frame& frame, const Message& message, uint32_t outlet) {
  RunOutput& output = output_of(outlet);
  if (const Refusal refusal = send(frame, message, output); refusal != Refusal::none) {
    return refuse(frame, message.bytes(), refusal);
  }
  const OutputPlan& plan = *output.plan;
  if (plan.is_ordered && (plan.no_reply.empty() || !plan.no_reply.holds(message))) note_order(outlet);
  if (input_.observer) {
    input_.observer->observe(message.bytes());
    trace(StepEvent::Kind::forwarded, message.bytes(), &output.frames, outlet);
  }
  return true;
}

bool PipelineRun::reply(const Frame& frame, Bytes message) {
  assert(plan_.reply_codec && "the stage lacks StageTraits::answers");
  const Refusal refusal = plan_.answers_in_kind ? plan_.reply_codec->rewrite(frame, message, memory_.replies)
                                                : plan_.reply_codec->encode(message, memory_.replies);
  if (refusal != Refusal::none) return refuse(frame, message, refusal);
  copied_elsewhere_ += message.size();
  if (plan_.reports_order) note_order(ReplyRun::kStages);
  if (input_.observer) trace(StepEvent::Kind::answered, frame.message, &memory_.replies);
  return true;
}

bool PipelineRun::close(const Frame& frame, Bytes message, ClientEnd how) {
  result_.end = how;
  result_.dropped += plan_.spec.decode ? 1 : 0;
  if (input_.observer) trace(StepEvent::Kind::closed, message);
  return stop_before(frame);
}

bool PipelineRun::hold(const Frame& frame, Bytes message, TimePoint until) {
  const bool changed = !is_unchanged(frame, message);
  state_.hold = {static_cast<uint32_t>(frame.wire.size()), static_cast<uint32_t>(stage_ + 1), until, changed};
  if (changed) state_.held_message.append(message);
  result_.resume_at = std::max(until, input_.now);
  return stop_before(frame);
}

void PipelineRun::note_order(uint32_t source) {
  if (memory_.order.empty() || memory_.order.back().source != source) memory_.order.push_back({source});
  ++memory_.order.back().count;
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

Refusal PipelineRun::send(const Frame& frame, const Message& message, RunOutput& output) {
  const size_t before = output.frames.copied();
  const Refusal refusal = emit(frame, message.bytes(), output);
  if (&output != &memory_.first) copied_elsewhere_ += output.frames.copied() - before;
  if (refusal == Refusal::none && output.has_tags()) tag(message, output);
  return refusal;
}

void PipelineRun::tag(const Message& message, RunOutput& output) {
  FrameTag tag;
  if (output.key) {
    const FieldValue& key = message.get(*output.key);
    result_.keyless += key ? 0 : 1;
    const bool has_spellings = key.type == FieldValue::Type::number && !is_canonical_integer(key.bytes);
    tag = FrameTag::of_key(has_spellings ? stable_hash(canonical_number(key.bytes).value_or(""))
                                         : stable_hash(key.bytes));
    if (output.plan->keys_first_only) output.key = nullptr;
  }
  tag.may_retry = output.plan->retries_idempotent &&
                  output.plan->encoding->protocol->expects(message.bytes()) == Expectation::idempotent;
  output.tags.push_back(tag);
}

Refusal PipelineRun::emit(const Frame& frame, Bytes message, RunOutput& output) const {
  FrameWriter& out = output.frames;
  const bool unchanged = is_unchanged(frame, message);
  if (const Encoding& encoding = *output.plan->encoding; encoding.encoder) {
    if (unchanged && encoding.keeps_framing && frame.form == Found::frame) return out.borrow_frame(frame.wire);
    const Frame outgoing{.message = message};
    return encoding.encoder->encode({&outgoing, 1}, out).refusal;
  }
  const Bytes line_end = frame.form == Found::unended && output.plan->ends_lines ? plan_.line_end : Bytes();
  if (unchanged && line_end.empty()) return out.borrow_frame(frame.wire);
  return out.write_frame([&] {
    Refusal refusal = Refusal::none;
    if (unchanged) {
      out.append(frame.wire);
    } else {
      refusal = plan_.decoder->rewrite(frame, message, out);
    }
    out.append(line_end);
    return refusal;
  });
}

[[gnu::noinline]] bool PipelineRun::refuse(const Frame& frame, Bytes message, Refusal refusal) {
  if (refusal != Refusal::empty) {
    return refuse(frame, fmt::format("a message of {} bytes cannot be encoded: {}", message.size(), describe(refusal)));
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

Verdict PipelineRun::refuse_message(std::string cause) {
  memory_.refusal = std::move(cause);
  return {Verdict::Action::bad};
}

bool PipelineRun::stop_before(const Frame& frame) {
  rest_.remove_prefix(static_cast<size_t>(frame.wire.data() - rest_.data()));
  // The decoder had gone on to a later frame.
  static_cast<ScanState&>(state_) = {};
  return false;
}

bool PipelineRun::fail(std::string cause) {
  result_.bad = BadFrame{.cause = std::move(cause)};
  return false;
}

bool PipelineRun::looks_at_messages() const {
  return !plan_.steps.empty() || memory_.first.has_tags() || input_.observer != nullptr;
}

bool PipelineRun::is_full() const { return memory_.first.frames.copied() + copied_elsewhere_ >= kFullOutput; }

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
