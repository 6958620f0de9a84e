#pragma once

#include <memory>
#include <string>

#include "core/script/budget.h"
#include "core/script/heap.h"
#include "core/script/libraries.h"
#include "core/script/lua.h"

namespace culvert::script {

// A Lua state whose calls have as much time as a test gives them, so that none depends on the machine's speed.
class TestLua {
 public:
  enum class Libraries : uint8_t { ours, stock };

  explicit TestLua(Libraries libraries = Libraries::ours) : lua_(lua_newstate(Heap::reallocate, &heap_), lua_close) {
    if (libraries == Libraries::stock) {
      luaL_openlibs(lua());
    } else {
      open_sandbox(lua());
      open_culvert(lua());
    }
  }

  lua_State* lua() const { return lua_.get(); }
  const Heap& heap() const { return heap_; }

  // Its results with spaces between them, or its error, or the limit that it passed. The results stay on the stack.
  std::string run(Bytes code, Duration time = 100s) {
    lua_settop(lua(), 0);
    return luaL_loadbuffer(lua(), code.data(), code.size(), "@t.lua") == LUA_OK ? finish(time) : describe_stack();
  }

  // The same for a global function.
  std::string call(const char* name, std::initializer_list<Bytes> arguments) {
    lua_settop(lua(), 0);
    lua_getglobal(lua(), name);
    for (const Bytes argument : arguments) push(lua(), argument);
    return finish(100s);
  }

 private:
  std::string finish(Duration time) {
    const Budget::Scope scope(lua(), time);
    lua_pcall(lua(), lua_gettop(lua()) - 1, LUA_MULTRET, 0);
    return Budget::is_spent() ? Budget::explain("t.lua") : describe_stack();
  }

  std::string describe_stack() const {
    std::string text;
    lua_checkstack(lua(), LUA_MINSTACK);
    for (int index = 1; index <= lua_gettop(lua()); ++index) {
      if (index > 1) text += ' ';
      luaL_tolstring(lua(), index, nullptr);
      text += to_bytes(lua(), -1);
      lua_pop(lua(), 1);
    }
    return text;
  }

  Heap heap_;
  std::unique_ptr<lua_State, void (*)(lua_State*)> lua_;
};

}  // namespace culvert::script
