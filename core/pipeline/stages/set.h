#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `set`: changes fields. All of its templates see the message as it was before the step.
StageFactory compile(const SetSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
