#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `forward`, `drop: true` and `close`, which do the same with every message that reaches them.
class Constant final : public Stage {
 public:
  explicit Constant(Verdict verdict) : verdict_(verdict) {}

  Verdict process(Message& /*message*/, StageContext& /*context*/) override { return verdict_; }

 private:
  Verdict verdict_;
};

inline StageFactory compile(const ForwardSpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Constant(Verdict::forward(spec.outlet)));
}

inline StageFactory compile(const DropSpec& /*spec*/, const StageEnvironment& /*environment*/) {
  return copies_of(Constant(Verdict::drop()));
}

inline StageFactory compile(const CloseSpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Constant(Verdict::close(spec.reset)), {.needs_messages = false});
}

}  // namespace culvert
