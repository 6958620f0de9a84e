#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `delay`. Each wait counts from its message's arrival, so the waits of neighbours overlap.
class Delay final : public Stage {
 public:
  explicit Delay(const DelaySpec& spec) : spec_(spec) {}

  Verdict process(Message& message, StageContext& context) override {
    const auto jitter = std::chrono::duration_cast<Duration>((spec_.max - spec_.min) * message.random().fraction());
    const TimePoint due = context.postpone(spec_.min + jitter);
    return due > context.now() ? Verdict::hold(due) : Verdict::pass();
  }

 private:
  DelaySpec spec_;
};

inline StageFactory compile(const DelaySpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Delay(spec), {.needs_messages = false, .delays = true});
}

}  // namespace culvert
