#pragma once

#include <exception>
#include <optional>
#include <thread>
#include <variant>

#include "daemon/admin/control.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/file_watcher.h"
#include "daemon/engine/run_options.h"
#include "daemon/log/logger.h"

namespace culvert {

// The configuration that is in effect, and its reloads. It is for the control thread, and loads files on a thread of
// its own. Requests that come during a load share the next one, since the file may have changed again.
class Reloader {
 public:
  using Done = std::function<void(const admin::ReloadResult&)>;

  struct Hooks {
    // Puts it into effect and counts the stale connections or, throwing with the cause, changes nothing.
    std::function<size_t(const LoadedSpec&)> apply;
    Done ended;  // is told of every attempt
  };

  Reloader(EventLoop& loop, const RunOptions& options, Logger& logger, Hooks hooks)
      : loop_(loop), options_(options), logger_(logger), hooks_(std::move(hooks)) {}

  // Loads the first configuration on this thread, and starts `--watch`. Throws with the cause.
  void load_first();
  const LoadedSpec& spec() const { return spec_; }
  // The absolute path of the file, or nothing for `run --listen`.
  const std::filesystem::path& file() const { return file_; }

  // Reloads, and calls `done` once. Without `done`, as for a signal, the request outlasts a suspension.
  void request(Done done = {});
  // Until resume(), refuses requests with this cause. That includes the one being loaded.
  void suspend(std::string cause);
  void resume();
  // Whether a request is waiting for resume().
  bool has_deferred() const { return !queued_.empty(); }

  // While this holds, the destructor would wait for the file, perhaps for ever.
  bool is_loading() const { return state_ != State::idle; }

 private:
  enum class State : uint8_t {
    idle,
    loading,
    cancelled,  // still loading, but the result will be dropped
  };
  using Loaded = std::variant<LoadedSpec, std::exception_ptr>;

  void advance();
  void start_loading();
  void finish_loading(Loaded loaded);
  admin::ReloadResult apply(Loaded loaded);
  void take(LoadedSpec spec);

  EventLoop& loop_;
  const RunOptions& options_;
  Logger& logger_;
  Hooks hooks_;
  std::filesystem::path file_;
  LoadedSpec spec_;
  std::optional<FileWatcher> watcher_;

  State state_ = State::idle;
  std::optional<std::string> refusal_;  // while suspended
  std::vector<Done> queued_;            // for the next load
  std::vector<Done> current_;           // for the one under way
  std::jthread loader_;
};

}  // namespace culvert
