#pragma once

#include "config/value.h"
#include "core/spec/pipeline_spec.h"

// The keys that name Lua scripts.
namespace culvert::config {

Type<ScriptStepSpec> script_step();

// The script's absolute path. The file is noted for --watch.
Type<std::string> script_path();

// A global function of that file, for a field or a framing. Throws std::invalid_argument, with words for the user.
ScriptFunctionSpec script_function(const std::string& path, const std::string& name, Context& context);

}  // namespace culvert::config
