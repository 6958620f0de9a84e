#pragma once

#include "config/forward.h"

namespace culvert::config {

// A `pipeline` or a `reply_pipeline` whose steps are in order.
struct Steps {
  struct Mirror {
    size_t stage;
    Target to;
    Value step;
  };

  PipelineSpec spec{};
  std::vector<Mirror> mirrors{};
  std::optional<Forward> forward{};    // none for echo
  std::optional<Value> destination{};  // the step `forward` or `echo`
  std::optional<Value> encoder{};      // the step `encode`
};

// The keys that a listener and a route have in common.
struct Pipelines {
  Steps pipeline{};
  Steps reply_pipeline{};
};

inline bool decodes(const RouteSpec& route) { return route.requests.decode || route.replies.decode; }

Type<Steps> request_steps();
Type<Steps> reply_steps();

// Checks the two against each other. Returns nothing if there is no `pipeline`, or a fault.
std::optional<RouteSpec> make_route(const Pipelines& pipelines, Fields& fields);

}  // namespace culvert::config
