#pragma once

#include "config/section.h"
#include "core/spec/spec.h"

namespace culvert::config {

// An upstream's `health`.
Type<HealthSpec> health();

// Refuses a check that does not suit the upstream's servers.
void check_health(const UpstreamSpec& upstream, Fields& fields);

}  // namespace culvert::config
