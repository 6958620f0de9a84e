#include <algorithm>
#include <array>
#include <cstring>

#include "core/script/budget.h"
#include "core/script/libraries.h"
#include "core/script/lua.h"

// A Budget stops Lua's instructions, but not a loop inside a function of its libraries, a finalizer, or whatever runs
// while the hook is raising its error. The guards here close those gaps.
namespace culvert::script {
namespace {

constexpr size_t kSourceStep = 256;  // between two looks at the budget
constexpr int kFewArguments = 8;
constexpr int kDeepestClose = 4;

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

// Some sources take the compiler quadratic time, so it gets them in small pieces. The upvalues are the script's reader
// or nil, the text that it last gave, and how much of that has been passed on.
int read_source(lua_State* lua) {
  auto from = static_cast<size_t>(lua_tointeger(lua, lua_upvalueindex(3)));
  if (from == to_bytes(lua, lua_upvalueindex(2)).size() && lua_isfunction(lua, lua_upvalueindex(1))) {
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_call(lua, 0, 1);
    if (lua_isstring(lua, -1) == 0) return 1;
    lua_replace(lua, lua_upvalueindex(2));
    from = 0;
  }
  const Bytes piece = to_bytes(lua, lua_upvalueindex(2)).substr(from, kSourceStep);
  lua_pushinteger(lua, static_cast<lua_Integer>(from) + std::ssize(piece));
  lua_replace(lua, lua_upvalueindex(3));
  push(lua, piece);
  return 1;
}

int guard_load(lua_State* lua) {
  lua_settop(lua, std::max(lua_gettop(lua), 3));
  push(lua, "t");
  lua_replace(lua, 3);
  if (lua_isfunction(lua, 1)) {
    lua_pushvalue(lua, 1);
    push(lua, "");
  } else {
    check_bytes(lua, 1);
    if (lua_isnil(lua, 2)) lua_copy(lua, 1, 2);  // a text is its own name
    lua_pushnil(lua);
    lua_pushvalue(lua, 1);
  }
  lua_pushinteger(lua, 0);
  lua_pushcclosure(lua, read_source, 3);
  lua_replace(lua, 1);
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

// Lua 5.4.4 does not count the C stack across a close, whose __close may close another coroutine.
int guard_close(lua_State* lua) {
  thread_local int depth = 0;
  struct Level {
    Level() { ++depth; }
    ~Level() { --depth; }
  } const level;
  if (depth > kDeepestClose) raise(lua, "coroutines close each other too deeply");
  return guard_coroutine(lua);
}

// For a function that reads each argument through, when all of them could be the same long string.
int guard_arguments(lua_State* lua) {
  size_t bytes = 0;
  for (int argument = lua_gettop(lua); argument > kFewArguments; --argument) {
    if (lua_type(lua, argument) == LUA_TSTRING) bytes += lua_rawlen(lua, argument);
  }
  if (bytes > kMemoryForCall) raise(lua, "the arguments are too long");
  return call_original(lua);
}

// While it lasts, no buffer grows once the budget is spent.
class GrowthBrake {
 public:
  explicit GrowthBrake(lua_State* lua) : lua_(lua) {
    allocate_ = lua_getallocf(lua, &heap_);
    lua_setallocf(lua, reallocate, this);
  }
  GrowthBrake(const GrowthBrake&) = delete;
  GrowthBrake& operator=(const GrowthBrake&) = delete;
  ~GrowthBrake() { lua_setallocf(lua_, allocate_, heap_); }

 private:
  static void* reallocate(void* brake, void* block, size_t old_size, size_t new_size) {
    if (block && new_size > old_size && Budget::is_spent()) return nullptr;
    const auto& self = *static_cast<GrowthBrake*>(brake);
    return self.allocate_(self.heap_, block, old_size, new_size);
  }

  lua_State* lua_;
  lua_Alloc allocate_;
  void* heap_ = nullptr;
};

// For a function that fills a buffer slowly. The buffer doubles, so it stops within twice its time.
int guard_output(lua_State* lua) {
  try {
    const GrowthBrake brake(lua);
    return guard_arguments(lua);
  } catch (...) {
    Budget::check(lua);  // an error of memory has no line
    throw;
  }
}

// The hook sees each call of a comparison.
int guard_sort(lua_State* lua) {
  if (lua_gettop(lua) > 0 && lua_isnoneornil(lua, 2)) {
    lua_settop(lua, 1);
    lua_pushcfunction(lua, [](lua_State* sorting) {
      lua_pushboolean(sorting, lua_compare(sorting, 1, 2, LUA_OPLT));
      return 1;
    });
  }
  return call_original(lua);
}

// The functions from here on replace Lua's, whose loops are as long as an argument or a __len says.

int string_rep(lua_State* lua) {
  const Bytes text = check_bytes(lua, 1);
  const lua_Integer count = luaL_checkinteger(lua, 2);
  const Bytes separator = lua_isnoneornil(lua, 3) ? "" : check_bytes(lua, 3);
  const size_t period = text.size() + separator.size();
  if (count <= 0 || period == 0) {
    push(lua, "");
    return 1;
  }
  if (period > static_cast<size_t>(LUA_MAXINTEGER / count)) raise(lua, "resulting string too large");
  const size_t size = period * count;
  luaL_Buffer out;
  char* const room = luaL_buffinitsize(lua, &out, size);
  separator.copy(room + text.copy(room, text.size()), separator.size());
  for (size_t done = period; done < size; done *= 2) {
    Budget::check(lua);
    std::memcpy(room + done, room, std::min(done, size - done));
  }
  luaL_pushresultsize(&out, size - separator.size());
  return 1;
}

lua_Integer table_length(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  return luaL_len(lua, 1);
}

// Pushes an element of the first argument.
void push_element(lua_State* lua, lua_Integer index) {
  Budget::check(lua);
  lua_geti(lua, 1, index);
}

// From the first argument to the table at `target`, which may be the same one.
void move_elements(lua_State* lua, lua_Integer from, lua_Integer count, int target, lua_Integer to) {
  const bool is_backward = to > from && to <= from + (count - 1) && lua_compare(lua, 1, target, LUA_OPEQ) != 0;
  for (lua_Integer done = 0; done < count; ++done) {
    const lua_Integer offset = is_backward ? count - 1 - done : done;
    push_element(lua, from + offset);
    lua_seti(lua, target, to + offset);
  }
}

int table_move(lua_State* lua) {
  const lua_Integer first = luaL_checkinteger(lua, 2);
  const lua_Integer last = luaL_checkinteger(lua, 3);
  const lua_Integer to = luaL_checkinteger(lua, 4);
  const int target = lua_isnoneornil(lua, 5) ? 1 : 5;
  luaL_checktype(lua, 1, LUA_TTABLE);
  luaL_checktype(lua, target, LUA_TTABLE);
  if (first <= last) {
    luaL_argcheck(lua, first > 0 || last < LUA_MAXINTEGER + first, 3, "too many elements to move");
    luaL_argcheck(lua, to <= LUA_MAXINTEGER - (last - first), 4, "destination wrap around");
    move_elements(lua, first, last - first + 1, target, to);
  }
  lua_pushvalue(lua, target);
  return 1;
}

int table_insert(lua_State* lua) {
  const lua_Integer length = table_length(lua);
  luaL_argcheck(lua, length < LUA_MAXINTEGER, 1, "array too big");
  lua_Integer position = length + 1;
  if (lua_gettop(lua) == 3) {
    position = luaL_checkinteger(lua, 2);
    luaL_argcheck(lua, position >= 1 && position <= length + 1, 2, "position out of bounds");
    if (position <= length) move_elements(lua, position, length - position + 1, 1, position + 1);
  } else if (lua_gettop(lua) != 2) {
    raise(lua, "wrong number of arguments to 'insert'");
  }
  lua_seti(lua, 1, position);
  return 0;
}

int table_remove(lua_State* lua) {
  const lua_Integer length = table_length(lua);
  const lua_Integer position = luaL_optinteger(lua, 2, length);
  luaL_argcheck(lua, position == length || (position >= 1 && position - 1 <= length), 2, "position out of bounds");
  push_element(lua, position);
  if (position < length) move_elements(lua, position + 1, length - position, 1, position);
  lua_pushnil(lua);
  lua_seti(lua, 1, std::max(position, length));
  return 1;
}

int table_concat(lua_State* lua) {
  const lua_Integer length = table_length(lua);
  const Bytes separator = lua_isnoneornil(lua, 2) ? "" : check_bytes(lua, 2);
  const lua_Integer first = luaL_optinteger(lua, 3, 1);
  const lua_Integer last = luaL_optinteger(lua, 4, length);
  luaL_Buffer out;
  luaL_buffinit(lua, &out);
  for (lua_Integer index = first; index <= last; ++index) {
    push_element(lua, index);
    if (lua_isstring(lua, -1) == 0) {
      luaL_error(lua, "invalid value (%s) at index %I in table for 'concat'", luaL_typename(lua, -1), index);
    }
    luaL_addvalue(&out);
    if (index == last) break;
    luaL_addlstring(&out, separator.data(), separator.size());
  }
  luaL_pushresult(&out);
  return 1;
}

int table_unpack(lua_State* lua) {
  const lua_Integer first = luaL_optinteger(lua, 2, 1);
  const lua_Integer last = lua_isnoneornil(lua, 3) ? luaL_len(lua, 1) : luaL_checkinteger(lua, 3);
  if (first > last) return 0;
  const lua_Unsigned further = static_cast<lua_Unsigned>(last) - first;
  const int count = static_cast<int>(std::min<lua_Unsigned>(further, LUAI_MAXSTACK)) + 1;
  if (lua_checkstack(lua, count) == 0) raise(lua, "too many results to unpack");
  for (int offset = 0; offset < count; ++offset) push_element(lua, first + offset);
  return count;
}

struct Change {
  const char* library;
  const char* name;
  lua_CFunction guard = nullptr;  // or a replacement; without either, the function is removed
};

constexpr auto kChanges = std::to_array<Change>({
    {LUA_GNAME, "collectgarbage", guard_collectgarbage},
    {LUA_GNAME, "dofile"},
    {LUA_GNAME, "load", guard_load},
    {LUA_GNAME, "loadfile"},
    {LUA_GNAME, "setmetatable", guard_setmetatable},
    {LUA_GNAME, "warn"},
    {LUA_GNAME, "xpcall", guard_xpcall},
    {LUA_COLIBNAME, "close", guard_close},
    {LUA_COLIBNAME, "resume", guard_coroutine},
    {LUA_MATHLIBNAME, "max", guard_arguments},
    {LUA_MATHLIBNAME, "min", guard_arguments},
    {LUA_OSLIBNAME, "date", guard_output},
    {LUA_STRLIBNAME, "char", guard_arguments},
    {LUA_STRLIBNAME, "dump"},
    {LUA_STRLIBNAME, "format", guard_output},
    {LUA_STRLIBNAME, "pack", guard_arguments},
    {LUA_STRLIBNAME, "rep", string_rep},
    {LUA_TABLIBNAME, "concat", table_concat},
    {LUA_TABLIBNAME, "insert", table_insert},
    {LUA_TABLIBNAME, "move", table_move},
    {LUA_TABLIBNAME, "remove", table_remove},
    {LUA_TABLIBNAME, "sort", guard_sort},
    {LUA_TABLIBNAME, "unpack", table_unpack},
    {LUA_UTF8LIBNAME, "char", guard_arguments},
});

// Lua's own wrap would resume a coroutine past the guard.
constexpr Bytes kPrelude = R"(
  local kept = {clock = true, date = true, difftime = true, time = true}
  for name in pairs(os) do
    if not kept[name] then os[name] = nil end
  end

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
                                                       {LUA_OSLIBNAME, luaopen_os},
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
  lua_call(lua, 0, 0);
}

}  // namespace culvert::script
