#pragma once

#include <optional>
#include <thread>

#include "daemon/engine/event_loop.h"
#include "daemon/handover/channel.h"

namespace culvert::handover {

// The new engine's side of an upgrade. It is for the control thread, and receives connections on a thread of its own,
// which needs the loop until one of the hooks has been called.
class Receiver {
 public:
  struct Hooks {
    std::function<void(admin::ServiceInfo history)> succeeded;  // this engine is now the serving one
    std::function<void()> failed;  // it must stop listening, after which the old engine is told why
  };

  Receiver(EventLoop& loop, Descriptor channel) : loop_(loop), channel_(std::move(channel), kOff) {}

  // Says that the configuration has loaded, and waits for the old engine's sockets. Throws with the cause.
  Sockets receive_sockets();
  // Has `runtime` accept when the old engine says so, and gives it that engine's connections and counters.
  void take_over(Runtime& runtime, Ready ready, Hooks hooks);
  // Makes a take-over that is under way fail soon.
  void cancel() { thread_.request_stop(); }
  // Tells the old engine why this one gives up. It is not for use during take_over().
  void refuse(const std::string& cause);

 private:
  Finish receive_connections(Runtime& runtime);

  EventLoop& loop_;
  Channel channel_;
  admin::OldEngine predecessor_;
  std::jthread thread_;
};

}  // namespace culvert::handover
