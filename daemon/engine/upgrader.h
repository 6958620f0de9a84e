#pragma once

#include <thread>

#include "core/runtime/runtime.h"
#include "daemon/engine/control_sockets.h"
#include "daemon/handover/sender.h"

namespace culvert {

// The old engine's part in an upgrade. It is for the control thread, and runs the hand-over on a thread of its own,
// which needs the loop until the upgrade has ended.
class Upgrader {
 public:
  using Done = std::function<void(const admin::UpgradeResult&)>;

  // `activated` are systemd's sockets.
  Upgrader(EventLoop& loop, admin::Control& engine, ControlSockets& controls, const SupervisorLink& supervisor,
           const std::vector<SharedDescriptor>& activated)
      : loop_(loop), engine_(engine), controls_(controls), supervisor_(supervisor), activated_(activated) {}

  // Starts the new engine and hands over to it. By the time of `done`, this engine may have stopped accepting clients
  // and commands, even if the upgrade has failed.
  void start(const Spec& spec, Done done);
  // Makes an upgrade that is under way fail soon.
  void cancel() { thread_.request_stop(); }

  bool is_under_way() const { return state_ != State::idle; }
  bool is_sharing() const { return state_ == State::sharing; }

 private:
  enum class State : uint8_t {
    idle,
    starting,  // the new engine is loading its file
    sharing,   // it has the listening sockets, and perhaps some connections
  };

  handover::Sockets share_sockets();
  admin::ServiceInfo conclude();
  void finish(const handover::Outcome& outcome);

  EventLoop& loop_;
  admin::Control& engine_;
  ControlSockets& controls_;
  const SupervisorLink& supervisor_;
  const std::vector<SharedDescriptor>& activated_;
  State state_ = State::idle;
  std::jthread thread_;
};

}  // namespace culvert
