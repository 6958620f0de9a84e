#include "core/base/log.h"

#include <atomic>

namespace culvert::log {
namespace {

std::atomic<Backend> current_backend = nullptr;
std::atomic<Level> current_level = Level::info;

}  // namespace

void set_backend(Backend backend) { current_backend = backend; }
void set_level(Level level) { current_level = level; }
bool enabled(Level level) { return level >= current_level.load(std::memory_order_relaxed); }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (const Backend backend = current_backend; backend && enabled(level)) backend(level, fmt::vformat(format, args));
}

}  // namespace culvert::log
