#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "core/spec/spec.h"
#include "core/stats/connection_info.h"
#include "daemon/log/line_writer.h"

namespace spdlog {
class logger;
}

namespace culvert {

// The engine's log: while it lives, core/base/log.h writes here. There is one, and it outlives the threads that log.
class Logger {
 public:
  explicit Logger(int descriptor);
  ~Logger();

  void configure(const LogSpec& spec);
  uint64_t lost_lines() const { return writer_.lost(); }
  void flush() { writer_.flush(500ms); }

  static void access(const ConnectionInfo& connection);

 private:
  static void message(log::Level level, std::string_view text);
  template <class Fill>
  void write(log::Level level, const Fill& fill);

  LineWriter writer_;
  std::array<std::unique_ptr<spdlog::logger>, 2> loggers_;  // by format
  std::atomic<LogSpec::Format> format_ = LogSpec::Format::text;
};

// An error for each line of the cause.
void log_failure(std::string_view what, std::string_view cause);

}  // namespace culvert
