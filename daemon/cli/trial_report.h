#pragma once

#include "core/pipeline/pipeline.h"
#include "core/spec/spec.h"
#include "daemon/cli/try_command.h"

namespace culvert {

// Makes the output of `culvert try` from what the steps do.
class TrialReport final : public MessageObserver {
 public:
  // Throws std::runtime_error if no step sends to `options.to`.
  TrialReport(const RouteSpec& route, Direction direction, const TryOptions& options);

  // Otherwise the output is just that of the first outlet, and the pipeline need not be observed.
  bool needs_events() const { return needs_events_; }
  std::string take_output() { return std::exchange(output_, {}); }

 private:
  void observe(Bytes /*message*/) override {}
  void trace(const StepEvent& event) override;

  std::string destination(const StepEvent& event) const;
  std::string describe(const StepEvent& event) const;

  const RouteSpec& route_;
  Direction direction_;
  bool shows_;
  std::string to_;
  bool needs_events_;
  std::string output_;
};

}  // namespace culvert
