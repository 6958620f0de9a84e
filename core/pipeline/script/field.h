#pragma once

#include "core/pipeline/field_set.h"

namespace culvert {

// What a Lua function makes of the message's bytes.
FieldPointer make_script_field(const ScriptFunctionSpec& spec);

}  // namespace culvert
