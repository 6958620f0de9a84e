#pragma once

#include "core/framing/framing.h"

namespace culvert {

// Frames whose sizes a Lua function tells. The message is the frame. Cutting them may throw ScriptError.
std::unique_ptr<const Framing> make_script_framing(const ScriptFunctionSpec& spec, size_t max_length);

}  // namespace culvert
