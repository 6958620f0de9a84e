#pragma once

#include "core/protocol/field.h"

struct lua_State;

// Between the values of fields and Lua's.
namespace culvert::script {

void push_field_value(lua_State* lua, FieldValue value);

// The result lies on Lua's stack or in `scratch`. Throws std::invalid_argument, which names the value, if no field can
// have it.
FieldValue to_field_value(lua_State* lua, int index, std::string& scratch);

}  // namespace culvert::script
