#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// Sends each message, as it is here, by one more outlet.
class Copy final : public Stage {
 public:
  explicit Copy(uint32_t outlet) : outlet_(outlet) {}

  Verdict process(Message& message, StageContext& context) override { return context.copy_to(outlet_, message); }

 private:
  uint32_t outlet_;
};

inline StageFactory compile(const CopySpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Copy(spec.outlet), {.needs_messages = false});
}

}  // namespace culvert
