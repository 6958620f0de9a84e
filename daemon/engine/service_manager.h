#pragma once

#include "daemon/engine/event_loop.h"
#include "daemon/supervisor/supervisor_link.h"

namespace culvert {

// What the serving engine tells systemd. It goes through the supervisor, which is the service's main process, and goes
// nowhere if systemd did not start it.
class ServiceManager {
 public:
  ServiceManager(EventLoop& loop, const SupervisorLink& supervisor) : supervisor_(supervisor), watchdog_(loop) {}

  void ready(std::string_view status) const;
  void stopping(Duration longest) const;
  void feed_watchdog(EventLoop::Task prove_alive);  // from now on, whenever that returns

 private:
  const SupervisorLink& supervisor_;
  EventLoop::Timer watchdog_;
};

}  // namespace culvert
