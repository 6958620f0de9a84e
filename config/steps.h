#pragma once

#include "config/forward.h"

namespace culvert::config {

// A `pipeline` or a `reply_pipeline` whose steps are in order.
struct Steps {
  // A step that sends messages somewhere. Its stage has yet to be told which outlet that is.
  struct Exit {
    enum class Kind : uint8_t { forward, echo, copy, mirror };

    Kind kind;
    Value step;
    Forward options{};
    size_t stage = 0;

    bool ends_way() const { return kind == Kind::forward || kind == Kind::echo; }
  };

  PipelineSpec spec{};
  std::vector<Exit> exits{};
  std::optional<Value> encoder{};                   // the step `encode`
  std::vector<std::pair<Value, size_t>> answers{};  // each `reply` and `reject`, and its stage
  std::vector<ScriptRef> scripts{};                 // with those of the `pipeline`, for a `reply_pipeline`
  bool has_events = false;                          // as StageTraits::has_events
};

// The second also knows the fields that the first, just before it, has defined.
Type<Steps> request_steps();
Type<Steps> reply_steps();

}  // namespace culvert::config
