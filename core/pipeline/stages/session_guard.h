#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

StageFactory compile(const SessionGuardSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
