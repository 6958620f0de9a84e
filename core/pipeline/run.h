#pragma once

#include "core/pipeline/plan.h"
#include "core/pipeline/rate_limiter.h"
#include "core/pipeline/workspace.h"

namespace culvert {

// One call of Pipeline::run(). Frames take the quickest of three ways that the pipeline allows: measured and left
// where they lie, encoded many at a time, or one by one through the stages.
class PipelineRun final : private StageContext {
 public:
  PipelineRun(const PipelinePlan& plan, const RunInput& input, PipelineState& state, Workspace::Memory& memory,
              RunResult& result)
      : plan_(plan), input_(input), state_(state), memory_(memory), result_(result), rest_(input.bytes) {}

  void execute();

 private:
  // Each function that returns a bool says whether the run goes on.
  void prepare();
  bool advance();
  bool skip_oversized();
  void pass_unchanged();
  bool handle_stop(const Cuts& cuts);
  void handle_end();
  void publish();

  bool handle(std::span<Frame> frames);
  void join_messages(std::span<Frame> frames);
  bool translate(std::span<const Frame> frames);
  bool process(const Frame& frame);
  Verdict run_stages(const Frame& frame, Bytes& message);
  void settle_stages(const Frame& frame, size_t count, bool waits);
  Refusal emit(const Frame& frame, Bytes message, FrameWriter& out) const;

  bool refuse(const Frame& frame, Bytes message, Refusal refusal);
  bool stop_before(const Frame& frame);
  bool fail(std::string cause);
  bool looks_at_messages() const;
  bool is_full() const;
  Allowance allowance_of(const PipelinePlan::Step& step);

  std::string& scratch() override;
  size_t max_length() const override { return plan_.longest_message; }
  void mirror(Bytes message) override;
  bool admit(Duration cost) override;

  const PipelinePlan& plan_;
  const RunInput& input_;
  PipelineState& state_;
  Workspace::Memory& memory_;
  RunResult& result_;
  Bytes rest_;                    // not yet consumed
  const Frame* frame_ = nullptr;  // that the stages are working on
  size_t step_ = 0;
  size_t mirrored_bytes_ = 0;
};

}  // namespace culvert
