#pragma once

#include "core/base/cpu_clock.h"
#include "core/pipeline/stage.h"

namespace culvert::sim {

// Some calls take a whole slice of the worker's CPU time, so streams yield, queue and move between any two steps.
class CostlyStage final : public Stage {
 public:
  explicit CostlyStage(std::unique_ptr<Stage> stage) : stage_(std::move(stage)) {}

  Verdict process(Message& message, StageContext& context) override {
    const Verdict verdict = stage_->process(message, context);
    if (++calls_ % 7 == 0) CpuClock::advance(Stopwatch::kSlice);
    return verdict;
  }
  Verdict on_event(const StreamEvent& event, StageContext& context) override {
    return stage_->on_event(event, context);
  }
  void on_abandon(StageStateSlot& state, TimePoint now) override { stage_->on_abandon(state, now); }

 private:
  std::unique_ptr<Stage> stage_;
  size_t calls_ = 0;
};

// For one seed in three.
inline StageCompiler with_cpu_cost(uint64_t seed, StageCompiler compile = compile_stage) {
  if (seed % 3 != 0) return compile;
  return [inner = std::move(compile)](const StageSpec& spec, const StageEnvironment& environment) {
    StageFactory factory = inner(spec, environment);
    factory.make = [make = factory.make] { return std::make_unique<CostlyStage>(make()); };
    return factory;
  };
}

}  // namespace culvert::sim
