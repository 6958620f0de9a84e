#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// Gives each reply the value that its request had in a field, before a `set` changed it.
StageFactory compile(const RestoreSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
