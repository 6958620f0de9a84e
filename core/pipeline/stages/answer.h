#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `reply` and `reject`: they answer the client in place of a server.
StageFactory compile(const ReplySpec& spec, const StageEnvironment& environment);
StageFactory compile(const RejectSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
