#include "daemon/engine/service_manager.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

namespace culvert {
namespace {

constexpr Duration kTimeToExit = 5s;
constexpr int kFeedsPerTimeout = 3;

}  // namespace

void ServiceManager::ready(std::string_view status) const {
  supervisor_.send(word::kNotify, fmt::format("READY=1\nSTATUS={}", status));
}

void ServiceManager::stopping(Duration longest) const {
  supervisor_.send(word::kNotify, fmt::format("STOPPING=1\nSTATUS=Stopping\nEXTEND_TIMEOUT_USEC={}",
                                              longest / 1us + kTimeToExit / 1us));
}

void ServiceManager::feed_watchdog(EventLoop::Task prove_alive) {
  uint64_t timeout = 0;
  if (sd_watchdog_enabled(0, &timeout) <= 0) return;
  prove_alive();
  supervisor_.send(word::kNotify, "WATCHDOG=1");
  watchdog_.set(std::chrono::microseconds(timeout / kFeedsPerTimeout),
                [this, again = std::move(prove_alive)] { feed_watchdog(again); });
}

}  // namespace culvert
