#pragma once

#include "config/steps.h"

namespace culvert::config {

// The keys that a listener and a route have in common.
struct Pipelines {
  Steps pipeline{};
  Steps reply_pipeline{};
};

inline bool decodes(const RouteSpec& route) { return route.requests.decode || route.replies.decode; }

// Checks the two against each other, and may change them. Returns nothing if there is no `pipeline`, or a fault.
std::optional<RouteSpec> make_route(Pipelines& pipelines, Fields& fields);

}  // namespace culvert::config
