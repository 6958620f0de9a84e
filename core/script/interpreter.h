#pragma once

#include <memory>
#include <vector>

#include "core/script/budget.h"
#include "core/script/error.h"
#include "core/script/heap.h"
#include "core/script/lua.h"
#include "core/spec/script_spec.h"

namespace culvert::script {

inline constexpr size_t kMemoryForGlobals = 128 * kMiB;

// A Lua state that has run one script's file, for one thread. Its functions throw ScriptError.
class Interpreter {
 public:
  // A global function, as it was once the file had run.
  struct Function {
    explicit operator bool() const { return reference != LUA_NOREF; }

    int reference = LUA_NOREF;
  };

  explicit Interpreter(const ScriptSpec& spec);

  lua_State* lua() const { return lua_.get(); }
  const std::string& file_name() const { return file_name_; }
  const Heap& heap() const { return heap_; }

  Function function(Bytes name) const;
  std::vector<std::string> function_names() const;

  // Calls it within a Budget. `push_arguments(lua)` returns their number. The results stay on the stack until the next
  // call, which no function of this interpreter may make.
  template <class PushArguments>
  void call(Function function, int results, const PushArguments& push_arguments) {
    lua_settop(lua(), kErrorHandler);
    lua_rawgeti(lua(), LUA_REGISTRYINDEX, function.reference);
    run(push_arguments(lua()), results, kTimeForCall);
  }

  // Notes the memory that clients' states take, which is not the globals'.
  void add_state_bytes(int64_t bytes);

  // It frees the globals, and must not be called again. The states of clients stay until they move or end.
  void retire();
  bool is_retired() const { return is_retired_; }

 private:
  static constexpr int kErrorHandler = 1;  // its place on the stack

  void load(const ScriptSpec& spec);
  void compile(Bytes text, const std::string& chunk_name);
  void run(int arguments, int results, Duration time);
  [[noreturn]] void fail(size_t used_before);
  void check_globals();
  size_t allowance() const { return kMemoryForGlobals + 2 * state_bytes_; }

  std::string file_name_;
  Heap heap_;
  std::unique_ptr<lua_State, void (*)(lua_State*)> lua_;
  std::vector<std::pair<std::string, Function>> functions_;
  size_t state_bytes_ = 0;
  size_t most_state_bytes_ = 0;  // since it was last collected for that
  bool is_retired_ = false;
};

}  // namespace culvert::script
