#include "core/pipeline/script/objects.h"

#include <fmt/core.h>

#include <cmath>

#include "core/base/text.h"
#include "core/pipeline/script/values.h"

namespace culvert::script {
namespace {

constexpr size_t kMostNamedFields = 1024;
constexpr size_t kLongestFieldName = 1024;
constexpr size_t kLongestUncachedMessage = 256;
constexpr size_t kLongestCloseCause = 200;
constexpr Duration kShortestTimer = 1ms;
constexpr Duration kLongestTimer = 24h * 365 * 100;

thread_local constinit HandlerCall* current_call = nullptr;
thread_local constinit uintptr_t message_number = 0;

// A message's number is even, and a connection's odd.
void* message_handle() { return reinterpret_cast<void*>(message_number << 1); }
void* connection_handle(const HandlerCall& call) { return reinterpret_cast<void*>(*call.state.connection << 1 | 1); }
bool is_connection(const void* handle) { return (reinterpret_cast<uintptr_t>(handle) & 1) != 0; }

[[noreturn]] void refuse_object(lua_State* lua, std::string_view object, bool is_stale) {
  if (is_stale) raise(lua, fmt::format("this {} is not the one in hand; it cannot be kept for a later call", object));
  raise(lua, fmt::format("this is a method of {0}, and is called with a colon, as in {0}:name(...)", object));
}

HandlerCall& call_of_message(lua_State* lua) {
  const void* const handle = lua_touserdata(lua, 1);
  if (handle == message_handle() && current_call && current_call->message) return *current_call;
  refuse_object(lua, "message", handle && !is_connection(handle));
}

HandlerCall& call_of_connection(lua_State* lua) {
  const void* const handle = lua_touserdata(lua, 1);
  if (current_call && handle == connection_handle(*current_call)) return *current_call;
  refuse_object(lua, "connection", is_connection(handle));
}

// What culvert keeps for a script counts as the script's own memory.
void charge(lua_State* lua, size_t bytes) {
  Budget::allocate(static_cast<int64_t>(bytes));
  Budget::check(lua);
}

void forget_bytes(HandlerCall& call, lua_State* lua) {
  if (call.cached_bytes != LUA_NOREF) luaL_unref(lua, LUA_REGISTRYINDEX, std::exchange(call.cached_bytes, LUA_NOREF));
}

void cache_bytes(HandlerCall& call, lua_State* lua, int index) {
  if (call.message->bytes().size() <= kLongestUncachedMessage) return;
  lua_pushvalue(lua, index);
  call.cached_bytes = luaL_ref(lua, LUA_REGISTRYINDEX);
}

int get_bytes(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  if (call.cached_bytes != LUA_NOREF) {
    lua_rawgeti(lua, LUA_REGISTRYINDEX, call.cached_bytes);
  } else {
    push(lua, call.message->bytes());
    cache_bytes(call, lua, -1);
  }
  return 1;
}

int set_bytes(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  const Bytes bytes = to_bytes(lua, 3);
  if (!bytes.data()) raise(lua, fmt::format("message.bytes must be a string, got {}", luaL_typename(lua, 3)));
  call.message->draft() += bytes;
  call.message->commit();
  forget_bytes(call, lua);
  cache_bytes(call, lua, 3);
  return 0;
}

// Under pcall, a mere error would let the message go on without the change that the script meant to make.
template <lua_CFunction kFunction>
int searching(lua_State* lua) {
  try {
    return kFunction(lua);
  } catch (const OverBudget& overrun) {
    Budget::abort(lua, overrun.remedy == OverBudget::Remedy::refuse ? Overrun::search : Overrun::threads);
  }
}

int message_get(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  const Bytes name = check_bytes(lua, 2);
  const Field* const field = call.fields.find(name);
  push_field_value(lua, field ? call.message->get(*field) : get_variable(call.message->variables(), name));
  return 1;
}

int message_set(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  const Bytes name = check_bytes(lua, 2);
  luaL_checkany(lua, 3);
  std::string digits;
  const FieldValue value = to_field_value(lua, 3, digits);
  const Field* const field = call.fields.find(name);
  SetResult result = SetResult::done;
  if (field) {
    if (!field->traits().can_be_set) raise(lua, fmt::format("{} cannot be set", name));
    if (!value) raise(lua, fmt::format("{} cannot be set to nil", name));
    thread_local std::string escaped;
    escaped.clear();
    field->escape(call.message->bytes(), value, escaped);
    result = call.message->set(*field, {escaped, value.type});
    if (escaped.capacity() > kLongestFieldName) escaped = std::string();
    forget_bytes(call, lua);
  } else {
    charge(lua, name.size() + value.bytes.size());
    call.message->set_variable(name, value);
  }
  if (result == SetResult::cannot_carry) raise(lua, fmt::format("{} cannot hold this value", name));
  if (result == SetResult::no_place) call.context.note_unset();
  lua_pushboolean(lua, result == SetResult::done);
  return 1;
}

int message_drop(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  if (call.verdict == Verdict::pass()) call.verdict = Verdict::drop();
  return 0;
}

void answer(HandlerCall& call, lua_State* lua) {
  const Bytes bytes = check_bytes(lua, 2);
  charge(lua, sizeof(Pending) + bytes.size());
  const Refusal refusal = call.context.answer(bytes);
  if (refusal == Refusal::none || refusal == Refusal::empty) return;
  raise(lua, fmt::format("the client's framing cannot carry this message: {}", describe(refusal)));
}

int message_reply(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  answer(call, lua);
  if (call.verdict.action != Verdict::Action::close) call.verdict = Verdict::answered();
  return 0;
}

int message_emit(lua_State* lua) {
  HandlerCall& call = call_of_message(lua);
  const Bytes bytes = check_bytes(lua, 2);
  charge(lua, sizeof(Pending) + bytes.size() + call.message->variables().size());
  call.context.emit(bytes);
  return 0;
}

int connection_send(lua_State* lua) {
  answer(call_of_connection(lua), lua);
  return 0;
}

int connection_close(lua_State* lua) {
  HandlerCall& call = call_of_connection(lua);
  const Bytes cause = lua_isnoneornil(lua, 2) ? Bytes() : check_bytes(lua, 2);
  call.verdict = call.context.close_client(printable(cause.substr(0, kLongestCloseCause)));
  return 0;
}

int connection_after(lua_State* lua) {
  HandlerCall& call = call_of_connection(lua);
  luaL_checkany(lua, 2);
  TimePoint due = kNever;
  if (!lua_isnil(lua, 2)) {
    const double seconds = luaL_checknumber(lua, 2);
    if (std::isnan(seconds)) luaL_argerror(lua, 2, "NaN is no time");
    if (!call.has_timer_handler) raise(lua, "connection:after needs a global function on_timer");
    const std::chrono::duration<double> wait(
        std::clamp(seconds, to_seconds(kShortestTimer), to_seconds(kLongestTimer)));
    due = call.context.now() + std::chrono::round<Duration>(wait);
  }
  call.context.set_timer(due);
  return 0;
}

int connection_get(lua_State* lua) {
  HandlerCall& call = call_of_connection(lua);
  const Bytes name = check_bytes(lua, 2);
  const Field* const field = call.fields.find(name);
  if (!field || field->traits().needs_message) raise(lua, fmt::format("{} is no field of a connection", name));
  FieldContext context{.owner = call.context.owner()};
  push_field_value(lua, field->get({}, context));
  return 1;
}

int get_state(lua_State* lua) {
  HandlerCall& call = call_of_connection(lua);
  call.state.push(call.interpreter, lua);
  return 1;
}

int set_state(lua_State* lua) {
  HandlerCall& call = call_of_connection(lua);
  if (!lua_istable(lua, 3)) raise(lua, fmt::format("connection.state must be a table, got {}", luaL_typename(lua, 3)));
  call.state.assign(call.interpreter, lua);
  return 0;
}

int get_id(lua_State* lua) {
  lua_pushinteger(lua, static_cast<lua_Integer>(*call_of_connection(lua).state.connection));
  return 1;
}

int get_paused(lua_State* lua) {
  const StreamEvent* const event = call_of_connection(lua).event;
  lua_pushboolean(lua, event && event->is_paused);
  return 1;
}

struct Member {
  Bytes name;
  lua_CFunction method = nullptr;
  lua_CFunction get = nullptr;
  lua_CFunction set = nullptr;
};

// The most used come first.
constexpr std::array kMessageMembers{
    Member{"bytes", nullptr, get_bytes, set_bytes},  Member{"get", catching<searching<message_get>>},
    Member{"set", catching<searching<message_set>>}, Member{"drop", message_drop},
    Member{"reply", catching<message_reply>},        Member{"emit", catching<message_emit>},
};
constexpr std::array kConnectionMembers{
    Member{"state", nullptr, get_state, set_state}, Member{"after", catching<connection_after>},
    Member{"send", catching<connection_send>},      Member{"close", catching<connection_close>},
    Member{"get", catching<connection_get>},        Member{"id", nullptr, get_id},
    Member{"paused", nullptr, get_paused},
};

[[noreturn]] void refuse_member(lua_State* lua, bool is_assigned) {
  const bool is_of_connection = is_connection(lua_touserdata(lua, 1));
  const std::string member =
      fmt::format("{}.{}", is_of_connection ? "connection" : "message", luaL_tolstring(lua, 2, nullptr));
  if (is_assigned) {
    raise(lua,
          fmt::format("{} cannot be assigned; use {}", member, is_of_connection ? "connection.state" : "message:set"));
  }
  raise(lua, fmt::format("there is no {}", member));
}

// Calls `use` with the member that the first two arguments name. Unrolled, each test is of a constant.
template <const auto& kMembers, class Use>
[[gnu::always_inline]] inline int with_member_of(Bytes name, const Use& use) {
#pragma GCC unroll 8
  for (const Member& member : kMembers) {
    if (name == member.name) return use(member);
  }
  return use(Member());
}

template <class Use>
int with_member(lua_State* lua, const Use& use) {
  const Bytes name = to_bytes(lua, 2);
  return is_connection(lua_touserdata(lua, 1)) ? with_member_of<kConnectionMembers>(name, use)
                                               : with_member_of<kMessageMembers>(name, use);
}

int index_object(lua_State* lua) {
  return with_member(lua, [lua](const Member& member) {
    if (member.get) return member.get(lua);
    if (!member.method) refuse_member(lua, false);
    lua_pushcfunction(lua, member.method);
    return 1;
  });
}

int assign_to_object(lua_State* lua) {
  return with_member(lua, [lua](const Member& member) {
    if (!member.set) refuse_member(lua, true);
    return member.set(lua);
  });
}

}  // namespace

const Field* NamedFields::find(Bytes name) {
  if (const auto found = known_.find(name); found != known_.end()) return found->second.get();
  if (name.empty() || name.size() > kLongestFieldName) {
    throw std::invalid_argument(fmt::format("the name of a field has 1 to {} bytes", kLongestFieldName));
  }
  const std::string key(name);
  FieldPointer field = defined_->lookup(key);
  if (!field && name.find('.') != Bytes::npos) throw std::invalid_argument(fmt::format(R"(unknown field "{}")", name));
  return known_.emplace(key, field && field->traits().is_variable ? nullptr : field).first->second.get();
}

bool NamedFields::trim() {
  if (known_.size() <= kMostNamedFields) return false;
  known_.clear();
  return true;
}

void HandlerCall::define_objects(lua_State* lua) {
  constexpr std::array<luaL_Reg, 3> kMetamethods{
      {{"__index", catching<index_object>}, {"__newindex", catching<assign_to_object>}}};
  const StackGuard stack(lua);
  lua_pushlightuserdata(lua, nullptr);
  lua_newtable(lua);
  luaL_setfuncs(lua, kMetamethods.data(), 0);
  lua_pushboolean(lua, 0);
  lua_setfield(lua, -2, "__metatable");
  lua_setmetatable(lua, -2);
}

void HandlerCall::run(Interpreter::Function handler) {
  struct Current {
    explicit Current(HandlerCall& call) { current_call = &call; }
    ~Current() {
      HandlerCall& call = *std::exchange(current_call, nullptr);
      forget_bytes(call, call.interpreter->lua());
    }
  };

  state.before_call(interpreter);
  if (!state.connection) state.connection = context.client().connection;
  const uint64_t allocated = interpreter->heap().ever_allocated();
  const Current current(*this);
  interpreter->call(handler, 1, [this](lua_State* lua) {
    ++message_number;
    if (message) lua_pushlightuserdata(lua, message_handle());
    lua_pushlightuserdata(lua, connection_handle(*this));
    if (message) return 2;
    if (event->kind != StreamEvent::Kind::close) return 1;
    push(lua, event->reason);
    return 2;
  });
  state.after_call(interpreter->heap().ever_allocated() - allocated);
}

}  // namespace culvert::script
