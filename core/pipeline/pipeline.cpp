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
  PipelineRun(*plan_, input, state, *workspace.memory_, result).execute();
  return result;
}

const PipelineSpec& Pipeline::spec() const { return plan_->spec; }

bool Pipeline::relays_bytes() const { return !plan_->spec.decode && plan_->steps.empty(); }

bool Pipeline::only_cuts() const {
  const PipelineSpec& spec = plan_->spec;
  return spec.decode && !spec.encode && spec.stages.empty() && !std::holds_alternative<JsonSpec>(spec.decode->format);
}

const std::vector<std::string>& Pipeline::mirrors() const { return plan_->mirrors; }

}  // namespace culvert
