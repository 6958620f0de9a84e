#pragma once

#include "config/value.h"
#include "core/spec/spec.h"

namespace culvert::config {

// An upstream's `link`.
Type<LinkSpec> link();

// That the `link` of this outlet's upstream, if it has one, suits the route. Throws std::invalid_argument with the
// cause, or warns at `step`.
void check_link(const OutletSpec& outlet, const RouteSpec& route, const Value& step);

}  // namespace culvert::config
