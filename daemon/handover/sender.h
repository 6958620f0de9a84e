#pragma once

#include <stop_token>

#include "daemon/engine/event_loop.h"
#include "daemon/handover/messages.h"
#include "daemon/supervisor/supervisor_link.h"

namespace culvert::handover {

// The old engine, as a hand-over sees it. The functions are called on the control thread, which runs `loop`.
struct Predecessor {
  EventLoop& loop;
  Runtime& runtime;
  const SupervisorLink& supervisor;
  std::function<Sockets()> share_sockets;        // and stop accepting clients
  std::function<admin::ServiceInfo()> conclude;  // and stop accepting commands
  // The new engine cannot count connections that it has not got yet, so then it must not accept before they have moved.
  bool limits_matter = false;
};

struct Outcome {
  admin::UpgradeResult result{};
  std::string release{};  // of the new engine
  bool keeps_admin = false;
  Duration longest_pause{};
};

// The old engine's side of an upgrade, for a thread of its own. If it works, the new engine is the serving one. If not,
// the runtime has all that was not committed.
Outcome hand_over(const Predecessor& engine, const std::stop_token& stop);

}  // namespace culvert::handover
