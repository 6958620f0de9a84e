#pragma once

#include "core/spec/spec.h"

// Routes that could run, but would sooner or later mix up their clients' traffic. These throw std::invalid_argument
// with the cause.
namespace culvert::config {

void refuse_unsafe_requests(const OutletSpec& outlet, const PipelineSpec& pipeline);
void refuse_unsafe_replies(const OutletSpec& outlet, const RouteSpec& route);

}  // namespace culvert::config
