#include <array>

#include "core/script/budget.h"
#include "core/script/libraries.h"
#include "core/script/lua.h"

// A Budget stops Lua's instructions, but not a loop inside a function of its libraries, a finalizer, or whatever runs
// while the hook is raising its error. The guards here close those gaps.
namespace culvert::script {
namespace {

// No table within the memory limits is longer, so only __len or a sparse table can claim to be.
constexpr lua_Integer kMostMovedElements = 16 * kMiB;
constexpr lua_Integer kLongestUnwatchedSort = 256;

// A guard is a closure over the function that it stands for, and gives that its own stack.
int call_original(lua_State* lua) { return lua_tocfunction(lua, lua_upvalueindex(1))(lua); }

int guard_setmetatable(lua_State* lua) {
  if (lua_istable(lua, 2)) {
    push(lua, "__gc");
    if (lua_rawget(lua, 2) != LUA_TNIL) raise(lua, "a metatable cannot have __gc");
    lua_pop(lua, 1);
  }
  return call_original(lua);
}

int guard_load(lua_State* lua) {
  lua_settop(lua, std::max(lua_gettop(lua), 3));
  push(lua, "t");
  lua_replace(lua, 3);
  return call_original(lua);
}

// The collector must not be stopped, and a whole collection cannot be interrupted.
int guard_collectgarbage(lua_State* lua) {
  if (Bytes(luaL_optstring(lua, 1, "collect")) == "count") return call_original(lua);
  lua_pushinteger(lua, 0);
  return 1;
}

int run_handler(lua_State* lua) {
  if (Budget::is_spent()) return 1;
  lua_pushvalue(lua, lua_upvalueindex(1));
  lua_insert(lua, 1);
  lua_call(lua, lua_gettop(lua) - 1, 1);
  return 1;
}

int guard_xpcall(lua_State* lua) {
  luaL_checktype(lua, 2, LUA_TFUNCTION);
  lua_pushvalue(lua, 2);
  lua_pushcclosure(lua, run_handler, 1);
  lua_replace(lua, 2);
  return call_original(lua);
}

// For resume and close. A coroutine that the hook has stopped keeps it, and would run its __close with hooks off.
int guard_coroutine(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTHREAD);
  lua_State* const coroutine = lua_tothread(lua, 1);
  if (lua_gethook(coroutine) && coroutine != lua) raise(lua, "this coroutine was stopped for passing a limit");
  const Budget::Scope running(coroutine);
  return call_original(lua);
}

// Lua would copy nothing, that many times.
int guard_rep(lua_State* lua) {
  size_t separator = 0;
  luaL_optlstring(lua, 3, "", &separator);
  if (!check_bytes(lua, 1).empty() || separator > 0) return call_original(lua);
  push(lua, "");
  return 1;
}

void check_moved(lua_State* lua, lua_Number elements) {
  if (elements > kMostMovedElements) raise(lua, "too many elements to move");
}

int guard_move(lua_State* lua) {
  check_moved(lua, luaL_checknumber(lua, 3) - luaL_checknumber(lua, 2));
  return call_original(lua);
}

// insert and remove shift the elements after a position, which they have with this many arguments.
template <int kArguments>
int guard_shift(lua_State* lua) {
  if (lua_gettop(lua) >= kArguments && lua_istable(lua, 1)) check_moved(lua, luaL_len(lua, 1));
  return call_original(lua);
}

// The hook sees each call of a comparison.
int guard_sort(lua_State* lua) {
  if (lua_isnoneornil(lua, 2) && lua_istable(lua, 1) && luaL_len(lua, 1) > kLongestUnwatchedSort) {
    lua_settop(lua, 1);
    lua_pushcfunction(lua, [](lua_State* sorting) {
      lua_pushboolean(sorting, lua_compare(sorting, 1, 2, LUA_OPLT));
      return 1;
    });
  }
  return call_original(lua);
}

struct Change {
  const char* library;
  const char* name;
  lua_CFunction guard = nullptr;  // without one, the function is removed
};

constexpr auto kChanges = std::to_array<Change>({
    {LUA_GNAME, "collectgarbage", guard_collectgarbage},
    {LUA_GNAME, "dofile"},
    {LUA_GNAME, "load", guard_load},
    {LUA_GNAME, "loadfile"},
    {LUA_GNAME, "setmetatable", guard_setmetatable},
    {LUA_GNAME, "warn"},
    {LUA_GNAME, "xpcall", guard_xpcall},
    {LUA_COLIBNAME, "close", guard_coroutine},
    {LUA_COLIBNAME, "resume", guard_coroutine},
    {LUA_STRLIBNAME, "dump"},
    {LUA_STRLIBNAME, "rep", guard_rep},
    {LUA_TABLIBNAME, "insert", guard_shift<3>},
    {LUA_TABLIBNAME, "move", guard_move},
    {LUA_TABLIBNAME, "remove", guard_shift<2>},
    {LUA_TABLIBNAME, "sort", guard_sort},
});

// It is given the whole of `os`. Lua's own wrap would resume a coroutine past the guard.
constexpr Bytes kPrelude = R"(
  local whole = ...
  os = {clock = whole.clock, date = whole.date, difftime = whole.difftime, time = whole.time}

  local create, resume, close, status = coroutine.create, coroutine.resume, coroutine.close, coroutine.status
  local function results(thread, is_done, ...)
    if is_done then return ... end
    if status(thread) == "dead" then close(thread) end
    error((...), 0)
  end
  function coroutine.wrap(body)
    local thread = create(body)
    return function(...) return results(thread, resume(thread, ...)) end
  end
)";

}  // namespace

void open_sandbox(lua_State* lua) {
  constexpr auto kLibraries = std::to_array<luaL_Reg>({{LUA_GNAME, luaopen_base},
                                                       {LUA_COLIBNAME, luaopen_coroutine},
                                                       {LUA_MATHLIBNAME, luaopen_math},
                                                       {LUA_STRLIBNAME, luaopen_string},
                                                       {LUA_TABLIBNAME, luaopen_table},
                                                       {LUA_UTF8LIBNAME, luaopen_utf8}});
  const StackGuard stack(lua);
  for (const luaL_Reg& library : kLibraries) luaL_requiref(lua, library.name, library.func, 1);
  for (const Change& change : kChanges) {
    lua_getglobal(lua, change.library);
    if (change.guard) {
      lua_getfield(lua, -1, change.name);
      lua_pushcclosure(lua, change.guard, 1);
    } else {
      lua_pushnil(lua);
    }
    lua_setfield(lua, -2, change.name);
    lua_pop(lua, 1);
  }
  lua_getglobal(lua, LUA_STRLIBNAME);
  open_patterns(lua);

  if (luaL_loadbufferx(lua, kPrelude.data(), kPrelude.size(), "=culvert", "t") != LUA_OK) lua_error(lua);
  luaopen_os(lua);
  lua_call(lua, 1, 0);
}

}  // namespace culvert::script
