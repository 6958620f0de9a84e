#include "core/pipeline/run.h"

#include <fmt/core.h>

#include <utility>

#include "core/base/hash.h"

namespace culvert {
namespace {

// Stages and encoders can make a read many times larger. A run stops once it has written this much.
constexpr size_t kFullOutput = 1 * kMiB;

}  // namespace

void PipelineRun::execute() {
  prepare();
  while (!rest_.empty() && advance()) {
  }
  if (input_.end != InputEnd::more && !result_.bad && !result_.resume_at) handle_end();
  publish();
}

void PipelineRun::prepare() {
  memory_.out.reset(plan_.frame_sizes);
  memory_.keys.truncate(0);
  memory_.answer.clear();
  if (plan_.steps.empty()) return;
  if (memory_.slots.size() < plan_.steps.size()) memory_.slots.resize(plan_.steps.size());
  if (memory_.mirrors.size() < plan_.mirrors.size()) memory_.mirrors.resize(plan_.mirrors.size());
  for (size_t index = 0; index < plan_.mirrors.size(); ++index) {
    memory_.mirrors[index].reset({0, plan_.frame_sizes.longest});
  }
  state_.allowances.resize(plan_.allowances * Allowance::kTimes);
}

bool PipelineRun::advance() {
  if (state_.skipping()) return skip_oversized();
  if (is_full()) {
    result_.resume_at = input_.now;
    return false;
  }
  if (plan_.keeps_framing && !looks_at_messages()) pass_unchanged();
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
  Scratch<uint32_t>& sizes = memory_.out.sizes();
  Measured measured;
  do {
    measured = plan_.decoder->measure(rest_, state_, plan_.frame_sizes, !plan_.encoder,
                                      {sizes.prepare(kSizesAtOnce), kSizesAtOnce});
    sizes.commit(measured.count);
    memory_.out.borrow(rest_.substr(0, measured.bytes));
    rest_.remove_prefix(measured.bytes);
  } while (measured.count == kSizesAtOnce);
}

bool PipelineRun::handle_stop(const Cuts& cuts) {
  if (cuts.stop == Found::frame) return true;
  if (cuts.stop == Found::incomplete) return false;
  if (cuts.stop == Found::keep_alive) {
    memory_.answer += rest_.substr(0, cuts.stop_size);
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
  const bool is_line = state_.skip_bytes == 0 && plan_.decoder->is_last_line(rest_);
  if (!is_line || input_.end != InputEnd::clean) {
    fail(state_.skipping() ? "the stream ended inside an oversized frame that was being skipped"
                           : plan_.decoder->explain(rest_, Found::incomplete));
    return;
  }
  static_cast<ScanState&>(state_) = {};
  if (!rest_.empty() && process({rest_, rest_, Found::unended})) rest_.remove_prefix(rest_.size());
}

void PipelineRun::publish() {
  const auto batch_of = [&](FrameWriter& writer) {
    return Batch{writer.wire(), plan_.spec.decode ? writer.sizes().view() : std::span<const uint32_t>()};
  };
  result_.consumed = input_.bytes.size() - rest_.size();
  state_.offset += result_.consumed;
  if (result_.bad) result_.bad->offset = state_.offset;
  result_.out = batch_of(memory_.out);
  result_.out.keys = memory_.keys.view();
  result_.answer = memory_.answer;
  memory_.mirror_batches.clear();
  for (size_t index = 0; index < plan_.mirrors.size(); ++index) {
    memory_.mirror_batches.push_back(batch_of(memory_.mirrors[index]));
  }
  result_.mirrors = memory_.mirror_batches;
}

[[gnu::flatten]] bool PipelineRun::handle(std::span<Frame> frames) {
  if (frames.empty()) return true;
  if (plan_.head_size > 0) join_messages(frames);
  if (plan_.encoder && !looks_at_messages()) return translate(frames);
  for (const Frame& frame : frames) {
    if (is_full()) {
      result_.resume_at = input_.now;
      return stop_before(frame);
    }
    if (!process(frame)) return false;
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
    const auto [count, refusal] = plan_.encoder->encode(frames, memory_.out);
    if (refusal == Refusal::none) break;
    if (!refuse(frames[count], frames[count].message, refusal)) return false;
    frames = frames.subspan(count + 1);
  }
  return true;
}

bool PipelineRun::process(const Frame& frame) {
  Bytes message = frame.message;
  switch (run_stages(frame, message)) {
    case Verdict::pass:
      break;
    case Verdict::drop:
      ++result_.dropped;
      return true;
    case Verdict::too_long:
      return refuse(frame, frame.message, Refusal::over_max_length);
    case Verdict::wait:
      if (!result_.resume_at) result_.resume_at = input_.now;
      return stop_before(frame);
  }
  if (const Refusal refusal = emit(frame, message, memory_.out); refusal != Refusal::none) {
    return refuse(frame, message, refusal);
  }
  if (input_.key != nullptr) memory_.keys.push_back(stable_hash(input_.key->find_in(message)));
  if (input_.observer != nullptr) input_.observer->observe(message);
  return true;
}

Verdict PipelineRun::run_stages(const Frame& frame, Bytes& message) {
  frame_ = &frame;
  Verdict verdict = Verdict::pass;
  for (step_ = 0; step_ < plan_.steps.size() && verdict == Verdict::pass; ++step_) {
    verdict = plan_.steps[step_].stage->process(message, *this);
  }
  if (plan_.allowances > 0 || !plan_.mirrors.empty()) settle_stages(frame, step_, verdict == Verdict::wait);
  return verdict;
}

// A message that waits will pass the first `count` stages again, so it must leave no trace in them.
void PipelineRun::settle_stages(const Frame& frame, size_t count, bool waits) {
  for (size_t index = 0; index < count; ++index) {
    const PipelinePlan::Step& step = plan_.steps[index];
    Workspace::Memory::StageSlot& slot = memory_.slots[index];
    if (step.allowance) {
      const Duration spent = std::exchange(slot.spent, {});
      if (waits) allowance_of(step).refund(spent);
    }
    if (slot.mirrored && !waits) {
      FrameWriter& mirror = memory_.mirrors[*step.mirror];
      const size_t before = mirror.copied();
      if (emit(frame, *slot.mirrored, mirror) != Refusal::none) ++result_.not_mirrored;
      mirrored_bytes_ += mirror.copied() - before;
    }
    slot.mirrored.reset();
  }
}

Refusal PipelineRun::emit(const Frame& frame, Bytes message, FrameWriter& out) const {
  const bool is_unchanged = message.data() == frame.message.data() && message.size() == frame.message.size();
  if (plan_.encoder) {
    if (is_unchanged && plan_.keeps_framing && frame.form == Found::frame) return out.borrow_frame(frame.wire);
    const Frame outgoing{.message = message};
    return plan_.encoder->encode({&outgoing, 1}, out).refusal;
  }
  const Bytes line_end = frame.form == Found::unended ? plan_.missing_line_end : Bytes();
  if (is_unchanged && line_end.empty()) return out.borrow_frame(frame.wire);
  return out.write_frame([&] {
    Refusal refusal = Refusal::none;
    if (is_unchanged) {
      out.append(frame.wire);
    } else {
      refusal = plan_.decoder->rewrite(frame, message, out);
    }
    out.append(line_end);
    return refusal;
  });
}

[[gnu::noinline]] bool PipelineRun::refuse(const Frame& frame, Bytes message, Refusal refusal) {
  if (refusal == Refusal::empty || plan_.skips_bad_frames) {
    ++(refusal == Refusal::empty ? result_.dropped : result_.skipped);
    return true;
  }
  stop_before(frame);
  return fail(fmt::format("a message of {} bytes cannot be encoded: {}", message.size(), describe(refusal)));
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
  return !plan_.steps.empty() || input_.key != nullptr || input_.observer != nullptr;
}

bool PipelineRun::is_full() const { return memory_.out.copied() + mirrored_bytes_ >= kFullOutput; }

Allowance PipelineRun::allowance_of(const PipelinePlan::Step& step) {
  TimePoint* const times = &state_.allowances[*step.allowance * Allowance::kTimes];
  return {std::span<TimePoint, Allowance::kTimes>(times, Allowance::kTimes), step.bucket.get()};
}

std::string& PipelineRun::scratch() {
  std::string& text = memory_.slots[step_].scratch;
  text.clear();
  return text;
}

void PipelineRun::mirror(Bytes message) {
  if (plan_.steps[step_].mirror) memory_.slots[step_].mirrored = message;
}

bool PipelineRun::admit(Duration cost) {
  const PipelinePlan::Step& step = plan_.steps[step_];
  if (!step.allowance) return true;
  Allowance allowance = allowance_of(step);
  const size_t queued = static_cast<size_t>(rest_.end() - frame_->wire.begin()) / frame_->wire.size();
  if (!allowance.spend(cost, queued, input_.now)) {
    result_.resume_at = allowance.turn_start();
    return false;
  }
  memory_.slots[step_].spent += cost;
  return true;
}

}  // namespace culvert
