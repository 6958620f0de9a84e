#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

inline constexpr auto kHandlerNames =
    std::to_array<std::string_view>({"on_open", "on_timer", "on_close", "on_message"});

// The stage runs no Lua until a worker first needs it, so this throws nothing. script::check() finds a script's faults.
StageFactory compile(const ScriptStepSpec& spec, const StageEnvironment& environment);

}  // namespace culvert
