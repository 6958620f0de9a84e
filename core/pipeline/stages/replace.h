#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `replace`: rewrites every match of a regex.
StageFactory compile(const ReplaceSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
