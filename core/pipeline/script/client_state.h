#pragma once

#include "core/pipeline/state.h"
#include "core/script/interpreter.h"

namespace culvert::script {

// One client's `connection.state` for one step. The table is made when the script first asks for it, and stays in that
// interpreter until the client is served by another.
class ClientState final : public StageState {
 public:
  explicit ClientState(Bytes saved) : saved_(saved) { charge_.set(saved.size()); }
  ~ClientState() override { release(); }

  std::string save() const override;
  size_t held() const override { return charge_.bytes(); }

  // These go around each call, and throw ScriptError for a state that cannot last.
  void before_call(const std::shared_ptr<Interpreter>& interpreter) {
    if (home_ ? home_ != interpreter : !saved_.empty()) move_to(interpreter);
  }
  void after_call(uint64_t bytes_allocated) {
    if (home_) account(bytes_allocated);
  }

  // These are for a call of that interpreter. The second pops the table.
  void push(const std::shared_ptr<Interpreter>& interpreter, lua_State* lua);
  void assign(const std::shared_ptr<Interpreter>& interpreter, lua_State* lua);

  std::optional<uint64_t> connection;  // its id, once that has been asked for

 private:
  void move_to(const std::shared_ptr<Interpreter>& interpreter);
  void account(uint64_t bytes_allocated);
  void set_size(size_t bytes);
  void release();

  std::shared_ptr<Interpreter> home_;
  int table_ = LUA_NOREF;
  uint32_t checks_ = 0;
  uint64_t unchecked_bytes_ = 0;  // that its calls have allocated since it was last measured
  std::string saved_;             // while it has no home
  MemoryCharge charge_;
};

}  // namespace culvert::script
