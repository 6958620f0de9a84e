#include "daemon/log/logger.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>

#include <cstdlib>
#include <mutex>
#include <sstream>

#include "daemon/log/fields.h"

namespace culvert {
namespace {

constexpr size_t kLogCapacity = kMiB;

// Each is indexed by log::Level.
using LevelTexts = std::array<std::string_view, 4>;
constexpr LevelTexts kLevelNames = {"debug", "info", "warn", "error"};
constexpr LevelTexts kSyslogPrefixes = {"<7>", "<6>", "<4>", "<3>"};

spdlog::level::level_enum to_spdlog(log::Level level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

class LevelFlag : public spdlog::custom_flag_formatter {
 public:
  explicit LevelFlag(const LevelTexts& texts) : texts_(texts) {}

  void format(const spdlog::details::log_msg& event, const std::tm&, spdlog::memory_buf_t& line) override {
    line.append(texts_[static_cast<size_t>(event.level - spdlog::level::debug)]);
  }
  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<LevelFlag>(texts_); }

 private:
  LevelTexts texts_;
};

class WriterSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit WriterSink(LineWriter& writer) : writer_(writer) {}

 private:
  void sink_it_(const spdlog::details::log_msg& event) override {
    line_.clear();
    formatter_->format(event, line_);
    writer_.add({line_.data(), line_.size()});
  }
  void flush_() override {}

  LineWriter& writer_;
  spdlog::memory_buf_t line_;
};

// The variable is inherited, so it counts only if it names this very stream.
bool is_journal(int descriptor) {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream && fstat(descriptor, &status) == 0 && fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

std::unique_ptr<spdlog::logger> make_logger(LineWriter& writer, const std::string& pattern) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<LevelFlag>('l', kLevelNames).add_flag<LevelFlag>('<', kSyslogPrefixes).set_pattern(pattern);
  auto logger = std::make_unique<spdlog::logger>("", std::make_shared<WriterSink>(writer));
  logger->set_formatter(std::move(formatter));
  logger->set_level(spdlog::level::debug);
  return logger;
}

Logger* current_logger = nullptr;

}  // namespace

Logger::Logger(int descriptor) : writer_(descriptor, kLogCapacity) {
  const std::string time = "%Y-%m-%dT%H:%M:%S.%eZ";
  const std::string json = R"({"time":")" + time + R"(","level":"%l",%v})";
  const bool journal = is_journal(descriptor);
  loggers_ = {make_logger(writer_, journal ? "%<%v" : time + " %l %v"),
              make_logger(writer_, journal ? "%<" + json : json)};
  current_logger = this;
  log::set_backend(message);
}

Logger::~Logger() {
  log::set_backend(nullptr);
  current_logger = nullptr;
}

void Logger::configure(const LogSpec& spec) {
  log::set_level(spec.level);
  format_ = spec.format;
}

template <class Fill>
void Logger::write(log::Level level, const Fill& fill) {
  const LogSpec::Format format = format_.load(std::memory_order_relaxed);
  fmt::memory_buffer line;
  fill(line, format);
  loggers_[static_cast<size_t>(format)]->log(to_spdlog(level), spdlog::string_view_t(line.data(), line.size()));
}

void Logger::message(log::Level level, std::string_view text) {
  current_logger->write(level, [&](auto& line, auto format) { append_message(line, format, text); });
}

void Logger::access(const ConnectionInfo& connection) {
  current_logger->write(log::Level::info, [&](auto& line, auto format) { append_access(line, format, connection); });
}

void log_failure(std::string_view what, std::string_view cause) {
  std::istringstream lines{std::string(cause)};
  for (std::string line; std::getline(lines, line);) log::error("{}: {}", what, line);
}

}  // namespace culvert
