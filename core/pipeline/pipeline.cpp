#include "core/pipeline/pipeline.h"

#include "core/pipeline/run.h"

namespace culvert {

Pipeline::Pipeline(PipelineSpec spec, const PipelineOptions& options)
    : plan_(std::make_shared<const PipelinePlan>(std::move(spec), options)) {}

RunResult Pipeline::run(const RunInput& input, PipelineState& state, Workspace& workspace) const {
  if (input.now >= workspace.next_trim_) {
    workspace.trim();
    workspace.next_trim_ = after(input.now, 1s);
  }
  RunResult result;
  PipelineRun(*plan_, input, state, workspace, result).execute();
  return result;
}

RunResult Pipeline::notify(const StreamEvent& event, const RunInput& input, PipelineState& state,
                           Workspace& workspace) const {
  RunResult result;
  PipelineRun(*plan_, input, state, workspace, result).notify(event);
  return result;
}

void Pipeline::abandon(PipelineState& state, TimePoint now, const Workspace& workspace) const {
  if (state.hold.frame_size == 0 || state.hold.next_stage == 0) return;
  const size_t stage = state.hold.next_stage - 1;
  if (stage >= plan_->steps.size()) return;
  const PipelinePlan::Step& step = plan_->steps[stage];
  if (!step.factory.traits.has_state || step.state >= state.stages.size()) return;
  plan_->stages_of(workspace.worker_)[stage]->on_abandon(state.stages[step.state], now);
}

const PipelineSpec& Pipeline::spec() const { return plan_->spec; }

bool Pipeline::relays_bytes() const { return !plan_->spec.decode && plan_->steps.empty(); }

bool Pipeline::only_cuts() const { return plan_->only_cuts; }

size_t Pipeline::filler(uint32_t outlet) const { return plan_->output(outlet).encoding->filler; }

bool Pipeline::delays() const { return plan_->delays; }

const Field* Pipeline::defined_field(const std::string& name) const { return plan_->fields->defined(name); }

bool Pipeline::answers() const { return plan_->answers; }

bool Pipeline::has_events() const { return !plan_->event_stages.empty(); }

}  // namespace culvert
