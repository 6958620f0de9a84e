#pragma once

#include <span>
#include <vector>

#include "core/pipeline/pipeline.h"

namespace culvert {

// Which stages of a new pipeline take over the state and the timers of an old one's: those of the same step, or else
// of the same script file, wherever they now stand. It is immutable.
class StageMap {
 public:
  StageMap(const Pipeline& old, const Pipeline& next);

  // For a stream that holds no message.
  void apply(PipelineState& state) const;
  // The new stages that have events, and have yet to be told that the stream is open.
  std::span<const uint32_t> added() const { return added_; }

 private:
  struct Move {
    uint32_t from = 0;
    uint32_t to = 0;
  };

  std::vector<Move> slots_;
  std::vector<Move> timers_;  // by stage
  std::vector<uint32_t> added_;
  size_t slot_count_;
  bool has_events_;
};

}  // namespace culvert
