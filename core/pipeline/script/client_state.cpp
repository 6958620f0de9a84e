#include "core/pipeline/script/client_state.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/script/stored_value.h"

namespace culvert::script {
namespace {

// A state that could not be saved leaves this and the reason, so that its client fails with its next call.
constexpr char kUnsaved = '!';

// Looking through a state takes time in proportion to its size. So after its first few calls, which show a mistake at
// once, that is done only when it may have doubled.
constexpr uint32_t kEagerChecks = 16;
constexpr size_t kLeastBetweenChecks = 2 * kKiB;

[[noreturn]] void refuse_state(const Interpreter& interpreter, std::string_view fault) {
  throw ScriptError(printable(fmt::format("{}: connection.state {}", interpreter.file_name(), fault)));
}

}  // namespace

std::string ClientState::save() const {
  if (!home_) return saved_;
  lua_State* const lua = home_->lua();
  const StackGuard stack(lua);
  lua_rawgeti(lua, LUA_REGISTRYINDEX, table_);
  try {
    return store_value(lua);
  } catch (const std::invalid_argument& error) {
    return kUnsaved + std::string(error.what());
  }
}

void ClientState::move_to(const std::shared_ptr<Interpreter>& interpreter) {
  const std::string saved = save();
  release();
  std::string().swap(saved_);
  charge_.set(0);
  if (saved.starts_with(kUnsaved)) refuse_state(*interpreter, saved.substr(1));
  lua_State* const lua = interpreter->lua();
  const StackGuard stack(lua);
  try {
    load_value(lua, saved);
  } catch (const std::invalid_argument& error) {
    refuse_state(*interpreter, error.what());
  }
  assign(interpreter, lua);
  checks_ = std::min(checks_, kEagerChecks - 1);
  account(0);
}

void ClientState::push(const std::shared_ptr<Interpreter>& interpreter, lua_State* lua) {
  if (!home_) {
    lua_newtable(lua);
    assign(interpreter, lua);
  }
  lua_rawgeti(lua, LUA_REGISTRYINDEX, table_);
}

void ClientState::assign(const std::shared_ptr<Interpreter>& interpreter, lua_State* lua) {
  if (home_) return lua_rawseti(lua, LUA_REGISTRYINDEX, table_);
  table_ = luaL_ref(lua, LUA_REGISTRYINDEX);
  home_ = interpreter;
  home_->add_state_bytes(kLeastBetweenChecks);
}

void ClientState::account(uint64_t bytes_allocated) {
  unchecked_bytes_ += bytes_allocated;
  if (checks_ == kEagerChecks && unchecked_bytes_ < std::max(kLeastBetweenChecks, held())) return;
  checks_ = std::min(checks_ + 1, kEagerChecks);
  unchecked_bytes_ = 0;
  lua_State* const lua = home_->lua();
  const StackGuard stack(lua);
  lua_rawgeti(lua, LUA_REGISTRYINDEX, table_);
  try {
    set_size(measure_value(lua));
  } catch (const std::invalid_argument& error) {
    checks_ = 0;
    refuse_state(*home_, error.what());
  }
}

void ClientState::set_size(size_t bytes) {
  home_->add_state_bytes(static_cast<int64_t>(bytes - held()));
  charge_.set(bytes);
}

void ClientState::release() {
  if (!home_) return;
  luaL_unref(home_->lua(), LUA_REGISTRYINDEX, table_);
  home_->add_state_bytes(-static_cast<int64_t>(held() + kLeastBetweenChecks));
  charge_.set(0);
  home_.reset();
}

}  // namespace culvert::script
