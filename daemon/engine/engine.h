#pragma once

#include <optional>

#include "core/runtime/runtime.h"
#include "daemon/engine/control_sockets.h"
#include "daemon/engine/reloader.h"
#include "daemon/engine/run_options.h"
#include "daemon/engine/service_manager.h"
#include "daemon/engine/shutdown.h"
#include "daemon/engine/upgrader.h"
#include "daemon/handover/receiver.h"
#include "daemon/log/logger.h"
#include "daemon/supervisor/supervisor.h"

namespace culvert {

// The process that serves traffic, from its start to its exit. It builds the parts, and decides which of a reload, an
// upgrade and a stop may go ahead. It is for the main thread, which is the control thread.
class Engine final : public admin::Control {
 public:
  Engine(const RunOptions& options, EngineDescriptors descriptors);

  // Serves until it is stopped or replaced, and returns the exit status.
  int run();

  Runtime& runtime() override { return *runtime_; }
  admin::ServiceInfo service() const override;
  bool ready() const override { return !shutdown_->is_stopping(); }
  bool upgrading() const override { return role_ != Role::serving || upgrader_->is_sharing(); }
  void reload(std::function<void(const admin::ReloadResult&)> done) override { reloader_.request(std::move(done)); }
  void upgrade(std::function<void(const admin::UpgradeResult&)> done) override;

 private:
  enum class Role : uint8_t {
    candidate,  // taking over from the serving engine
    serving,
    retired,  // serves only the connections that it has
  };

  void start();
  void build(handover::Sockets sockets);
  void take_over();
  void serve();
  void retire();
  void stop();
  [[noreturn]] void exit_at_once(int status);

  void read_supervisor();
  void pass_on_reload() const;
  void record_reload(const admin::ReloadResult& result);
  void report_status() const;

  EngineDescriptors descriptors_;
  Logger logger_{STDERR_FILENO};
  admin::ServiceInfo service_;
  Role role_ = Role::serving;

  EventLoop loop_;
  ServiceManager manager_{loop_, descriptors_.link};
  Reloader reloader_;
  // These exist once start() has returned.
  std::optional<Runtime> runtime_;
  std::optional<ControlSockets> controls_;
  std::optional<Shutdown> shutdown_;
  std::optional<Upgrader> upgrader_;
  std::optional<handover::Receiver> receiver_;  // only for a candidate
};

}  // namespace culvert
