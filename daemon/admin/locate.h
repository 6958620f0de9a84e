#pragma once

#include <filesystem>

#include "daemon/admin/commands.h"
#include "daemon/admin/line_channel.h"

namespace culvert::admin {

struct DaemonConnection {
  std::filesystem::path socket;
  LineChannel channel;
};

// Connects to the daemon that a command means. Throws with the cause, in words for the user.
DaemonConnection locate(const Target& target);

}  // namespace culvert::admin
