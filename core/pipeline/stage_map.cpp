#include "core/pipeline/stage_map.h"

#include "core/base/pairing.h"
#include "core/pipeline/plan.h"

namespace culvert {
namespace {

std::vector<uint32_t> stages_that_remember(const PipelinePlan& plan) {
  std::vector<uint32_t> stages;
  for (uint32_t stage = 0; stage < plan.steps.size(); ++stage) {
    const StageTraits& traits = plan.steps[stage].factory.traits;
    if (traits.has_state || traits.has_events) stages.push_back(stage);
  }
  return stages;
}

bool run_one_file(const StepSpec& left, const StepSpec& right) {
  const auto* one = std::get_if<ScriptStepSpec>(&left.stage);
  const auto* other = std::get_if<ScriptStepSpec>(&right.stage);
  return one && other && one->script.spec->path == other->script.spec->path;
}

}  // namespace

StageMap::StageMap(const Pipeline& old, const Pipeline& next)
    : slot_count_(next.plan().states), has_events_(next.has_events()) {
  const std::vector<uint32_t> before = stages_that_remember(old.plan());
  const std::vector<uint32_t> after = stages_that_remember(next.plan());
  Pairing pairing(before.size(), after.size());
  const auto pair_where = [&](const auto& matches) {
    pairing.pair_where([&](size_t from, size_t to) {
      return matches(old.spec().stages[before[from]], next.spec().stages[after[to]]);
    });
  };
  pair_where([](const StepSpec& from, const StepSpec& to) { return from.stage == to.stage && from.when == to.when; });
  pair_where([](const StepSpec& from, const StepSpec& to) { return from.stage == to.stage; });
  pair_where(run_one_file);

  for (size_t index = 0; index < before.size(); ++index) {
    if (pairing.partners()[index] == Pairing::kNone) continue;
    const Move stage{before[index], after[pairing.partners()[index]]};
    const PipelinePlan::Step& from = old.plan().steps[stage.from];
    const PipelinePlan::Step& to = next.plan().steps[stage.to];
    if (to.factory.traits.has_state)
      slots_.push_back({static_cast<uint32_t>(from.state), static_cast<uint32_t>(to.state)});
    if (to.factory.traits.has_events) timers_.push_back(stage);
  }
  for (size_t index = 0; index < after.size(); ++index) {
    if (!pairing.is_taken(index) && next.plan().steps[after[index]].factory.traits.has_events)
      added_.push_back(after[index]);
  }
}

void StageMap::apply(PipelineState& state) const {
  state.hold = {};  // of a stream that was stopped
  PipelineState::Slots slots(slot_count_);
  for (const Move& slot : slots_) {
    if (slot.from < state.stages.size()) slots[slot.to] = std::move(state.stages[slot.from]);
  }
  state.stages = std::move(slots);

  const std::unique_ptr<Agenda> earlier = std::move(state.agenda);
  if (!earlier || !has_events_) return;
  state.agenda = std::make_unique<Agenda>();
  for (const StageTimer& timer : earlier->record().timers) {
    const auto stage = std::ranges::find(timers_, timer.stage, &Move::from);
    if (stage != timers_.end()) state.agenda->set_timer(stage->to, timer.due);
  }
}

}  // namespace culvert
