#pragma once

// Not lua.hpp, which asks for C linkage: the names in Debian 13's C++ build of Lua are mangled.
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#include <exception>
#include <string>

#include "core/base/bytes.h"

// Lua is built as C++, so its errors unwind the stack like any exception.
namespace culvert::script {

inline void push(lua_State* lua, Bytes bytes) { lua_pushlstring(lua, bytes.data(), bytes.size()); }

// Of a string or a number. They last while the value is on the stack.
inline Bytes to_bytes(lua_State* lua, int index) {
  size_t size = 0;
  const char* const data = lua_tolstring(lua, index, &size);
  return {data, size};
}

inline Bytes check_bytes(lua_State* lua, int argument) {
  size_t size = 0;
  const char* const data = luaL_checklstring(lua, argument, &size);
  return {data, size};
}

[[noreturn]] inline void raise(lua_State* lua, Bytes message) {
  push(lua, message);
  lua_error(lua);
  std::terminate();
}

// For a function that may throw, since Lua would catch the exception and lose its words.
template <lua_CFunction kFunction>
int catching(lua_State* lua) {
  try {
    return kFunction(lua);
  } catch (const std::exception& error) {
    raise(lua, error.what());
  }
}

// Puts the stack back as it was.
class StackGuard {
 public:
  explicit StackGuard(lua_State* lua) : lua_(lua), top_(lua_gettop(lua)) {}
  StackGuard(const StackGuard&) = delete;
  StackGuard& operator=(const StackGuard&) = delete;
  ~StackGuard() { lua_settop(lua_, top_); }

 private:
  lua_State* lua_;
  int top_;
};

// FILE:LINE of the innermost function that the user wrote, or nothing if none is running.
inline std::string current_line(lua_State* lua) {
  constexpr int kDeepest = 100;  // each look takes time in proportion to its level
  lua_Debug frame{};
  for (int level = 0; level < kDeepest && lua_getstack(lua, level, &frame) != 0; ++level) {
    lua_getinfo(lua, "Sl", &frame);
    if (frame.source[0] == '@') return std::string(frame.short_src) + ':' + std::to_string(frame.currentline);
  }
  return {};
}

}  // namespace culvert::script
