#include "core/script/interpreter.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/script/libraries.h"
#include "core/script/text.h"

namespace culvert::script {
namespace {

constexpr size_t kLongestError = 500;
constexpr Duration kCollectionPerByte = 2ns;
// The collector runs whenever the heap has doubled, which for a small one would be every few messages.
constexpr size_t kBallast = 96 * kKiB;

// As Lua's own loadfile does. The line end stays, so that the lines keep their numbers.
Bytes without_bom_and_shebang(Bytes text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text.starts_with('#') ? text.substr(std::min(text.find('\n'), text.size())) : text;
}

// Lua would only say that the name is nil.
Bytes hint_for(Bytes error) {
  constexpr auto kMissing = std::to_array<Bytes>({"require", "package", "dofile", "loadfile", "io", "debug"});
  const auto is_named = [error](Bytes name) { return error.ends_with(fmt::format("nil value (global '{}')", name)); };
  return std::ranges::any_of(kMissing, is_named) ? "; a script has no files, modules or debug library" : "";
}

// Lua gives no line for error(value), error(text, 0) or an error of ours.
int add_line(lua_State* lua) {
  const std::string line = current_line(lua);
  const std::string message = lua_isstring(lua, 1) != 0
                                  ? std::string(to_bytes(lua, 1).substr(0, kLongestError))
                                  : fmt::format("it raised a {} as an error", luaL_typename(lua, 1));
  const bool has_line = message.starts_with(line.substr(0, line.rfind(':') + 1));
  push(lua, fmt::format("{}{}{}", has_line ? "" : line + ": ", message, hint_for(message)));
  return 1;
}

int open_libraries(lua_State* lua) {
  open_sandbox(lua);
  open_culvert(lua);
  lua_newuserdatauv(lua, kBallast, 0);
  lua_setfield(lua, LUA_REGISTRYINDEX, "ballast");
  return 0;
}

// Calls `visit(name)` with each global function on top of the stack.
template <class Visit>
void each_global_function(lua_State* lua, const Visit& visit) {
  const StackGuard stack(lua);
  lua_pushglobaltable(lua);
  for (lua_pushnil(lua); lua_next(lua, -2) != 0; lua_pop(lua, 1)) {
    if (lua_type(lua, -2) == LUA_TSTRING && lua_isfunction(lua, -1)) visit(to_bytes(lua, -2));
  }
}

}  // namespace

Interpreter::Interpreter(const ScriptSpec& spec)
    : file_name_(std::filesystem::path(spec.path).filename()), lua_(lua_newstate(Heap::reallocate, &heap_), lua_close) {
  if (!lua_) throw std::bad_alloc();
  // Outside a call, only the machine's memory can run out.
  lua_atpanic(lua(), [](lua_State*) -> int { throw std::bad_alloc(); });
  lua_pushcfunction(lua(), add_line);
  lua_pushcfunction(lua(), open_libraries);
  run(0, 0, kTimeForLoad);
  load(spec);
}

void Interpreter::load(const ScriptSpec& spec) {
  compile("options = " + spec.options, "=options");
  run(0, 0, kTimeForLoad);
  compile(without_bom_and_shebang(*spec.text), "@" + file_name_);
  run(0, 0, kTimeForLoad);
  each_global_function(lua(), [this](Bytes name) {
    lua_pushvalue(lua(), -1);
    functions_.emplace_back(name, Function{luaL_ref(lua(), LUA_REGISTRYINDEX)});
  });
  std::ranges::sort(functions_, {}, [](const auto& entry) -> Bytes { return entry.first; });
}

void Interpreter::compile(Bytes text, const std::string& chunk_name) {
  if (luaL_loadbufferx(lua(), text.data(), text.size(), chunk_name.c_str(), "t") == LUA_OK) return;
  throw ScriptError(printable_sentence(to_bytes(lua(), -1).substr(0, kLongestError)));
}

Interpreter::Function Interpreter::function(Bytes name) const {
  const auto found =
      std::ranges::lower_bound(functions_, name, {}, [](const auto& entry) -> Bytes { return entry.first; });
  return found != functions_.end() && found->first == name ? found->second : Function();
}

std::vector<std::string> Interpreter::function_names() const {
  std::vector<std::string> names;
  names.reserve(functions_.size());
  for (const auto& entry : functions_) names.push_back(entry.first);
  return names;
}

void Interpreter::run(int arguments, int results, Duration time) {
  const size_t used_before = heap_.used();
  bool is_done = false;
  {
    const Budget::Scope scope(lua(), time, kCollectionPerByte * used_before);
    is_done = lua_pcall(lua(), arguments, results, kErrorHandler) == LUA_OK;
  }
  if (!is_done || Budget::is_spent()) fail(used_before);
  if (heap_.used() > 2 * allowance()) check_globals();
}

// What a runaway call took is given back now, since this script may not run again for a while.
void Interpreter::fail(size_t used_before) {
  const std::string cause = Budget::is_spent() ? Budget::explain(file_name_) : std::string(to_bytes(lua(), -1));
  lua_settop(lua(), kErrorHandler);
  // Its globals would make each collection as slow, as a long chain of weak keys does.
  if (Budget::has_stalled()) retire();
  if (heap_.used() > 2 * used_before) lua_gc(lua(), LUA_GCCOLLECT);
  if (heap_.used() > 2 * allowance()) check_globals();
  throw ScriptError(printable_sentence(cause));
}

// Up to half of a heap is garbage, so this is not needed again until as much more has been allocated.
void Interpreter::check_globals() {
  lua_gc(lua(), LUA_GCCOLLECT);
  if (heap_.used() <= allowance()) return;
  retire();
  throw ScriptError(fmt::format("{}: its globals held more than {} MiB, and have been cleared", printable(file_name_),
                                kMemoryForGlobals / kMiB));
}

void Interpreter::add_state_bytes(int64_t bytes) {
  state_bytes_ += bytes;
  // The collector is paced by allocations, and would not notice that states have gone.
  most_state_bytes_ = std::max(most_state_bytes_, state_bytes_);
  if (most_state_bytes_ - state_bytes_ <= heap_.used() / 2) return;
  lua_gc(lua(), LUA_GCCOLLECT);
  most_state_bytes_ = state_bytes_;
}

void Interpreter::retire() {
  if (std::exchange(is_retired_, true)) return;
  lua_settop(lua(), kErrorHandler);
  for (const auto& entry : std::exchange(functions_, {})) luaL_unref(lua(), LUA_REGISTRYINDEX, entry.second.reference);
  lua_pushnil(lua());
  lua_rawseti(lua(), LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
  for (const char* const name : {LUA_LOADED_TABLE, "ballast"}) {
    lua_pushnil(lua());
    lua_setfield(lua(), LUA_REGISTRYINDEX, name);
  }
  // Through this, the script's additions to `string` would keep its globals.
  push(lua(), "");
  lua_pushnil(lua());
  lua_setmetatable(lua(), -2);
  lua_gc(lua(), LUA_GCCOLLECT);
}

}  // namespace culvert::script
