#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "core/base/bytes.h"
#include "core/base/time.h"

struct lua_State;

namespace culvert::script {

inline constexpr Duration kTimeForCall = 50ms;
inline constexpr Duration kTimeForLoad = 1s;
inline constexpr size_t kMemoryForCall = 64 * kMiB;

enum class Overrun : uint8_t { none, time, memory, search, threads };

// What the script that runs on this thread may still use.
//
// A Lua hook that counts instructions would make all of them several times slower. So a timer of the thread's CPU time
// sends a signal every few milliseconds while scripts run, and sets the hook only on a call that has had its time.
class Budget {
 public:
  // Marks `lua` as running. Inside another scope it shares that one's limits.
  class Scope {
   public:
    // A call that allocates gets `for_collector` too, since it may have to collect what other calls have made.
    explicit Scope(lua_State* lua, Duration time = kTimeForCall, Duration for_collector = {})
        : outer_(thread_.running.load(kRelaxed)) {
      if (!outer_) {
        thread_.calls.store(thread_.calls.load(kRelaxed) + 1, kRelaxed);
        thread_.overrun.store(Overrun::none, kRelaxed);
        thread_.time.store(time, kRelaxed);
        thread_.for_collector.store(for_collector, kRelaxed);
        thread_.allocated.store(0, kRelaxed);
      }
      std::atomic_signal_fence(std::memory_order_seq_cst);
      thread_.running.store(lua, kRelaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (!thread_.is_armed.load(kRelaxed)) start_timer();
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      thread_.running.store(outer_, kRelaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (outer_ && is_spent()) interrupt(outer_);
    }

   private:
    lua_State* outer_;
  };

  static bool is_running() { return thread_.running.load(kRelaxed) != nullptr; }
  static bool is_spent() { return overrun().load(kRelaxed) != Overrun::none; }
  static const std::atomic<Overrun>& overrun() { return thread_.overrun; }
  // For a long loop in C++, which no hook reaches. Raises a Lua error if the budget is spent.
  static void check(lua_State* lua) {
    if (is_spent()) stop(lua);
  }
  // Spends the budget of the running call, and raises a Lua error.
  [[noreturn]] static void abort(lua_State* lua, Overrun cause);
  // Of a call that has spent it: whether it went on for seconds all the same, as only the collector can.
  static bool has_stalled();
  // Why it is spent, after the line where that happened or else `file`.
  static std::string explain(const std::string& file);

  // Counts memory that the running call takes or, if negative, gives back. Returns false if it cannot have it.
  static bool allocate(int64_t bytes) {
    const int64_t total = thread_.allocated.load(kRelaxed) + bytes;
    thread_.allocated.store(total, kRelaxed);
    return total <= static_cast<int64_t>(kMemoryForCall) || bytes <= 0 || overdraw(bytes);
  }

  // Differs for each call on this thread.
  static uint64_t call_number() { return thread_.calls.load(kRelaxed); }

  // For a thread that has run its last script for now: no signal comes later, and it may fork.
  static void release_timer();

 private:
  static constexpr std::memory_order kRelaxed = std::memory_order_relaxed;

  // The signal handler reads the atomic members.
  struct Thread {
    std::atomic<lua_State*> running;
    std::atomic<uint64_t> calls;
    std::atomic<Duration> time;
    std::atomic<Overrun> overrun;
    std::atomic<bool> is_armed;
    std::atomic<Duration> for_collector;
    std::atomic<int64_t> allocated;
  };

  static void start_timer();
  static void on_tick(int signal);
  static void interrupt(lua_State* lua);
  static bool overdraw(int64_t bytes);
  [[noreturn]] static void stop(lua_State* lua);

  static constinit inline thread_local Thread thread_{};
};

}  // namespace culvert::script
