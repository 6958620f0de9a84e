#pragma once

#include <string>

#include "core/base/bytes.h"

struct lua_State;

// A client's `state`, and the bytes in which it moves to another interpreter, worker or process. Those bytes are a part
// of the hand-over format (docs/handover-format.md). All of these throw std::invalid_argument, with words for the user.
namespace culvert::script {

inline constexpr size_t kLargestState = 32 * kMiB;
inline constexpr size_t kDeepestState = 100;

// These check the value on top of the stack. The first returns roughly the memory that it takes.
size_t measure_value(lua_State* lua);
std::string store_value(lua_State* lua);

// Pushes it.
void load_value(lua_State* lua, Bytes stored);

}  // namespace culvert::script
