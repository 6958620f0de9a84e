#include "daemon/engine/service_manager.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

#include "core/runtime/runtime.h"

namespace culvert {
namespace {

constexpr Duration kTimeToExit = 5s;
constexpr int kFeedsPerTimeout = 3;

}  // namespace

void ServiceManager::ready(std::string_view status) const {
  supervisor_.send(message_type::kNotify, fmt::format("READY=1\nSTATUS={}", status));
}

void ServiceManager::stopping(Duration longest) const {
  supervisor_.send(message_type::kNotify, fmt::format("STOPPING=1\nSTATUS=Stopping\nEXTEND_TIMEOUT_USEC={}",
                                                      longest / 1us + kTimeToExit / 1us));
}

void ServiceManager::feed_watchdog(Runtime& runtime) {
  uint64_t timeout = 0;
  if (sd_watchdog_enabled(0, &timeout) <= 0) return;
  runtime.when_responsive([this, &runtime, timeout] {
    supervisor_.send(message_type::kNotify, "WATCHDOG=1");
    watchdog_.set(std::chrono::microseconds(timeout / kFeedsPerTimeout), [this, &runtime] { feed_watchdog(runtime); });
  });
}

}  // namespace culvert
