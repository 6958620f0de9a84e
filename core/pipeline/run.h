#pragma once

#include "core/pipeline/plan.h"
#include "core/pipeline/workspace.h"
#include "core/stats/route_stats.h"

namespace culvert {

// One call of Pipeline::run() or notify(). Frames take the quickest of three ways that the pipeline allows: measured
// and left where they lie, encoded many at a time, or one by one through the stages.
class PipelineRun final : private StageContext {
 public:
  PipelineRun(const PipelinePlan& plan, const RunInput& input, PipelineState& state, Workspace& workspace,
              RunResult& result)
      : plan_(plan),
        input_(input),
        state_(state),
        workspace_(workspace),
        memory_(*workspace.memory_),
        result_(result),
        rest_(input.bytes) {}

  void execute();
  void notify(const StreamEvent& event);

 private:
  // Each function that returns a bool says whether the run goes on.
  void prepare();
  bool resume();
  bool advance();
  bool skip_oversized();
  void pass_unchanged();
  bool handle_stop(const Cuts& cuts);
  void handle_end();
  void publish();

  bool handle(std::span<Frame> frames);
  void join_messages(std::span<Frame> frames);
  bool translate(std::span<const Frame> frames);
  bool process(const Frame& frame, Bytes bytes, size_t first_stage);
  bool conclude(const Frame& frame, const Message& message, Verdict verdict);
  bool forward(const Frame& frame, const Message& message, uint32_t outlet);
  bool reply(const Frame& frame, Bytes message);
  Refusal write_answer(const Frame& frame, Bytes message);
  bool hold(const Frame& frame, Bytes message, TimePoint until);
  bool hold_before_stage(const Frame& frame, Bytes message, TimePoint until);
  bool handle_overrun(const Frame& frame, Bytes message, const OverBudget& overrun, bool is_selected);
  bool close(const Frame& frame, Bytes message, ClientEnd how);
  bool pause(const Frame& frame, Hold held);
  void note_order(uint32_t source);
  void show_input(const char* end, bool ends_message);
  void trace(StepEvent::Kind kind, Bytes message, FrameWriter* frames = nullptr, uint32_t outlet = 0) const;

  Agenda& agenda();
  Pending pending(Pending::Kind kind, Bytes bytes, Verdict verdict = {}) const;
  Pending pending(const Frame& frame, Bytes message, Verdict verdict) const;
  bool defer(const Frame& frame, const Message& message, Verdict verdict);
  bool follow_agenda(const Frame& frame);
  bool perform(Frame frame, Pending item);

  void open(RunOutput& output, uint32_t outlet) const;
  RunOutput& output_of(uint32_t outlet);
  Refusal send(const Frame& frame, const Message& message, RunOutput& output);

  bool refuse(const Frame& frame, Bytes message, Refusal refusal);
  bool refuse(const Frame& frame, std::string cause);
  std::string cause_in_step(std::string_view cause) const;
  bool stop_before(const Frame& frame);
  bool fail(std::string cause, bool is_script_error = false);
  bool looks_at_messages() const;
  bool is_full() const;

  TimePoint now() const override { return input_.now; }
  const StreamOwner* owner() const override { return input_.owner; }
  Refusal answer(Bytes message) override;
  void set_timer(TimePoint due) override { agenda().set_timer(stage_, due); }
  Verdict close_client(std::string cause) override;
  void emit(Bytes message) override;
  Bytes original() const override { return frame_->message; }
  size_t max_length() const override { return plan_.longest_message; }
  size_t frames_ahead() const override;
  Verdict copy_to(uint32_t outlet, const Message& message) override;
  Verdict refuse_message(std::string cause) override;
  void note_unset() override { ++result_.unset; }
  TimePoint postpone(Duration wait) override;
  std::unique_ptr<Job>& job() override { return state_.job; }
  StageStateSlot& state_slot() override;

  const PipelinePlan& plan_;
  const RunInput& input_;
  PipelineState& state_;
  Workspace& workspace_;
  Workspace::Memory& memory_;
  RunResult& result_;
  Bytes rest_;                    // not yet consumed
  const Frame* frame_ = nullptr;  // that the stages are working on
  std::span<const std::unique_ptr<Stage>> stages_;
  StageCounters* counters_ = nullptr;      // as RouteStats::stages(), if the steps are counted
  size_t passed_ = 0;                      // messages that have passed every stage
  size_t shown_ = state_.hold.frame_size;  // of the input, to the observer
  size_t stage_ = 0;
  size_t copied_elsewhere_ = 0;  // the bytes written for other outlets and as replies
  Stopwatch used_;
  bool has_emitted_ = false;  // the stage in hand has
  bool follows_agenda_ = false;
};

}  // namespace culvert
