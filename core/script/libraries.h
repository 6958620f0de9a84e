#pragma once

struct lua_State;

// What a script can call. These run in protected mode.
namespace culvert::script {

// Lua's own libraries, less all that reaches outside the interpreter or could escape a Budget.
void open_sandbox(lua_State* lua);

// Replaces find, match, gmatch and gsub in the table on top of the stack.
void open_patterns(lua_State* lua);

// The table `culvert`, and print().
void open_culvert(lua_State* lua);

}  // namespace culvert::script
