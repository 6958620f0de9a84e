#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

#include "core/base/time.h"

// The log, from any thread. The daemon decides where lines go; until it does they are dropped.
namespace culvert::log {

enum class Level : uint8_t { debug, info, warn, error };

// Must never block.
using Backend = void (*)(Level, std::string_view message);

void set_backend(Backend backend);
void set_level(Level level);
bool enabled(Level level);
void write(Level level, fmt::string_view format, fmt::format_args args);

// Text from a peer goes through printable() first.
template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, format, fmt::make_format_args(args...));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, format, fmt::make_format_args(args...));
}
template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warn, format, fmt::make_format_args(args...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, format, fmt::make_format_args(args...));
}

// Keeps a fault that repeats from flooding the log. For one thread.
class Throttle {
 public:
  bool allows(TimePoint now) {
    if (now < quiet_until_) return false;
    quiet_until_ = now + 10s;
    return true;
  }

 private:
  TimePoint quiet_until_;
};

}  // namespace culvert::log
