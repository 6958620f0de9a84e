#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace culvert {
class Runtime;
}

namespace culvert::admin {

struct ReloadResult {
  std::string error{};  // empty if it worked; may have several lines
  std::vector<std::string> warnings{};
  size_t stale = 0;  // connections that cannot follow the new file
};

struct UpgradeResult {
  std::string error{};  // empty if it worked
  size_t moved = 0;
  size_t staying = 0;  // served by the old engine until they end
};

// A process that an upgrade has replaced, and that still runs.
struct OldEngine {
  pid_t pid = 0;
  std::string version{};  // empty if it did not say
  size_t sessions = 0;    // of TLS, which it relays for the serving engine
};

// The service as a whole, over all of its engines.
struct ServiceInfo {
  pid_t pid = 0;
  std::chrono::system_clock::time_point started{};
  std::filesystem::path config{};  // absolute, with symlinks not resolved; empty for `run --listen`
  uint64_t reloads = 0;            // that worked
  uint64_t failed_reloads = 0;
  uint64_t upgrades = 0;  // that worked
  uint64_t failed_upgrades = 0;
  std::optional<std::chrono::system_clock::time_point> last_reload{};  // the latest attempt
  std::string last_reload_error{};                                     // empty if that worked
  uint64_t lost_log_lines = 0;
  std::vector<OldEngine> old_engines{};
};

// What the admin socket and the metrics endpoint need of the engine. Used on the control thread only.
class Control {
 public:
  virtual ~Control() = default;

  virtual Runtime& runtime() = 0;
  virtual ServiceInfo service() const = 0;
  virtual bool ready() const = 0;  // started, and not told to stop
  // While connections and drain state are shared out between two engines, commands that depend on them try again.
  virtual bool upgrading() const = 0;

  // These call `done` once, on the control thread, before or after they return.
  virtual void reload(std::function<void(const ReloadResult&)> done) = 0;
  virtual void upgrade(std::function<void(const UpgradeResult&)> done) = 0;
};

}  // namespace culvert::admin
