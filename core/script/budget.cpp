#include "core/script/budget.h"

#include <fmt/core.h>

#include <csignal>
#include <optional>
#include <system_error>
#include <utility>

#include "core/base/cpu_clock.h"
#include "core/base/text.h"
#include "core/script/error.h"
#include "core/script/lua.h"

namespace culvert::script {
namespace {

constexpr int kTickSignal = SIGVTALRM;
constexpr std::chrono::nanoseconds kTick = 4ms;
constexpr Duration kStall = 2s;
// A block this large is never Lua's stack, so the stack can be read while it is asked for.
constexpr int64_t kLargestOverdraft = 32 * kMiB;

// These have no constructor or destructor, so that the signal handler may use them.
constinit thread_local const CpuTimer* tick_timer = nullptr;
constinit thread_local uint64_t timed_call = 0;
constinit thread_local Duration timed_since{};

thread_local std::optional<CpuTimer> own_timer;

// Where the last call that overran did so.
thread_local struct {
  uint64_t call = 0;
  std::string line;
} first_overrun;

void arm_tick() {
  if (tick_timer) tick_timer->arm(kTick);
}

void note_overrun_line(lua_State* lua) {
  if (first_overrun.call == Budget::call_number() && !first_overrun.line.empty()) return;
  first_overrun = {Budget::call_number(), current_line(lua)};
}

}  // namespace

void Budget::start_timer() {
  try {
    if (!own_timer) tick_timer = &own_timer.emplace(kTickSignal, on_tick);
  } catch (const std::system_error& error) {
    thread_.running = nullptr;  // its scope does not come to exist
    throw ScriptError("cannot make the timer that limits scripts: " + error.code().message());
  }
  thread_.is_armed = true;
  arm_tick();
}

void Budget::release_timer() {
  tick_timer = nullptr;
  own_timer.reset();
  thread_.is_armed = false;
}

// A call's time counts from the first tick that finds it running, so it never gets less than its due.
void Budget::on_tick(int /*signal*/) {
  lua_State* const running = thread_.running;
  thread_.is_armed = running != nullptr;
  if (!running) return;
  const int saved_errno = errno;
  const Duration now = CpuClock::exact();
  if (std::exchange(timed_call, thread_.calls) != thread_.calls) timed_since = now;
  const Duration limit = thread_.time.load() + (thread_.allocated != 0 ? thread_.for_collector.load() : Duration());
  if (!is_spent() && now - timed_since >= limit) thread_.overrun = Overrun::time;
  if (is_spent()) interrupt(running);
  arm_tick();
  errno = saved_errno;
}

// The hook fails every further instruction, so the code around a pcall() fails too. The next call removes it.
void Budget::interrupt(lua_State* lua) {
  const lua_Hook hook = [](lua_State* hooked, lua_Debug* /*event*/) {
    check(hooked);
    lua_sethook(hooked, nullptr, 0, 0);
  };
  lua_sethook(lua, hook, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

// A refused allocation would unwind before anyone could see the line, so a small one is granted and left to the hook.
bool Budget::overdraw(int64_t bytes) {
  lua_State* const running = thread_.running;
  if (!running) return true;
  if (!is_spent()) thread_.overrun = Overrun::memory;
  interrupt(running);
  if (bytes <= kLargestOverdraft) return true;
  note_overrun_line(running);
  thread_.allocated -= bytes;
  return false;
}

void Budget::stop(lua_State* lua) {
  note_overrun_line(lua);
  raise(lua, "the script was stopped");
}

void Budget::abort(lua_State* lua, Overrun cause) {
  if (!is_spent()) thread_.overrun = cause;
  interrupt(lua);
  stop(lua);
}

bool Budget::has_stalled() {
  return thread_.overrun == Overrun::time && CpuClock::exact() - timed_since > thread_.for_collector.load() + kStall;
}

std::string Budget::explain(const std::string& file) {
  const bool has_line = first_overrun.call == call_number() && !first_overrun.line.empty();
  const std::string& place = has_line ? first_overrun.line : file;
  if (thread_.overrun == Overrun::search) return place + ": finding fields in its message took too long";
  if (thread_.overrun == Overrun::threads) return place + ": no thread was free to search its message";
  if (thread_.overrun == Overrun::memory) {
    return fmt::format("{}: it allocated more than {} MiB in one call", place, kMemoryForCall / kMiB);
  }
  return fmt::format("{}: it used more than {} ms of CPU in one call", place, thread_.time.load() / 1ms);
}

}  // namespace culvert::script
