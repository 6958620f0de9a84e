#pragma once

#include "config/forward.h"

// What `forward`, `copy` and `mirror` come to, given the pipeline that feeds them. These throw std::invalid_argument
// with the cause.
namespace culvert::config {

// `expects_replies` says that the route has a reply_pipeline of its own, with steps in it.
OutletSpec forward_outlet(const Forward& forward, const PipelineSpec& requests, bool expects_replies);
OutletSpec copy_outlet(const Forward& forward, const PipelineSpec& pipeline, Direction direction);
OutletSpec mirror_outlet(const Target& to, const PipelineSpec& pipeline, Direction direction);

// That a multiplexed outlet can find the request for each of these replies.
void check_replies(const OutletSpec& outlet, const std::optional<FramingSpec>& replies);

}  // namespace culvert::config
