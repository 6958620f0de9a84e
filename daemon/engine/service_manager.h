#pragma once

#include "daemon/engine/event_loop.h"
#include "daemon/supervisor/supervisor_link.h"

namespace culvert {

class Runtime;

// What the serving engine tells systemd. It goes through the supervisor, which is the service's main process, and goes
// nowhere if systemd did not start it.
class ServiceManager {
 public:
  ServiceManager(EventLoop& loop, const SupervisorLink& supervisor) : supervisor_(supervisor), watchdog_(loop) {}

  // Says that the service is ready, with a line for `systemctl status`.
  void ready(std::string_view status) const;
  // Says that the service is stopping, and asks for the time that it may take.
  void stopping(Duration longest) const;
  // Feeds the watchdog from now on, but only for as long as the control thread, the boss and every worker answer.
  void feed_watchdog(Runtime& runtime);

 private:
  const SupervisorLink& supervisor_;
  EventLoop::Timer watchdog_;
};

}  // namespace culvert
