#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `rate_limit`: holds messages back to so many, or so many bytes, a second.
StageFactory compile(const RateLimitSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
