#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/net/descriptor.h"
#include "daemon/supervisor/supervisor_link.h"

namespace culvert {

// What an engine is given by the supervisor.
struct EngineDescriptors {
  SupervisorLink link{};
  Descriptor lease_file{};
  Descriptor channel{};                       // to the engine before it; none for the first
  std::vector<SharedDescriptor> activated{};  // systemd's listening sockets, for the first
};

using EngineMain = std::function<int(EngineDescriptors)>;

// Runs the service and returns its exit status. This process becomes the supervisor, which keeps the PID and forks the
// first engine; for an upgrade it runs `command`, whose own call of run_service() is the next engine. Call it before
// any thread starts.
int run_service(const std::vector<std::string>& command, const EngineMain& engine);

}  // namespace culvert
