#pragma once

#include "core/spec/pipeline_spec.h"

namespace culvert {

// The replies' pipeline where none is given. `merged`: they come from several connections, as in spread and multiplex.
// Throws std::invalid_argument, with words for the user, if the requests' framings cannot be run backwards.
PipelineSpec default_replies(const PipelineSpec& requests, bool merged);

}  // namespace culvert
