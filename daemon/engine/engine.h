#pragma once

#include <thread>

#include "core/runtime/runtime.h"
#include "daemon/engine/control_sockets.h"
#include "daemon/engine/file_watcher.h"
#include "daemon/engine/run_options.h"
#include "daemon/engine/service_manager.h"
#include "daemon/handover/channel.h"
#include "daemon/handover/sender.h"
#include "daemon/log/logger.h"
#include "daemon/supervisor/supervisor.h"

namespace culvert {

// The process that serves traffic, from its start to its exit. Everything here runs on the boss's thread, but for the
// two sides of a hand-over, which have one of their own.
class Engine final : public admin::Control {
 public:
  Engine(const RunOptions& options, Inheritance inheritance);

  int run();  // returns the exit status

  Runtime& runtime() override { return *runtime_; }
  admin::ServiceInfo service() const override;
  bool ready() const override { return !stopping_; }
  bool upgrading() const override { return sharing_ || role_ != Role::serving; }
  void reload(std::function<void(const admin::ReloadResult&)> done) override;
  void upgrade(std::function<void(const admin::UpgradeResult&)> done) override;

 private:
  enum class Role : uint8_t {
    candidate,  // taking over from the serving engine
    serving,
    retired,  // serves only the connections that it has
  };

  // engine.cpp: starting, reloading and stopping.
  void start();
  void build(handover::Sockets sockets);
  std::vector<Descriptor> activated_sockets() const;
  void serve();
  void read_notes();
  void apply(Spec spec);
  void reload_unasked();
  std::string why_busy() const;
  void report_status() const;
  void stop();
  void halt();
  void wind_down(Duration patience);
  void exit_when_done();

  // engine_upgrade.cpp
  void begin_taking_over();
  void end_taking_over(const handover::Finish& finish);
  void refuse(const std::string& cause);
  handover::Sockets share_sockets();
  void end_handing_over(const handover::Outcome& outcome);
  void set_accepting(bool accepting);
  void retire();
  void pass_on_reload() const;

  const RunOptions& options_;
  Inheritance inheritance_;
  std::optional<handover::Channel> predecessor_;
  Logger logger_{STDERR_FILENO};
  Spec spec_;
  admin::ServiceInfo service_;

  EventLoop loop_;
  ServiceManager manager_{loop_, inheritance_.link};
  EventLoop::Timer delay_{loop_};
  EventLoop::Timer exit_check_{loop_};
  std::optional<FileWatcher> watcher_;
  std::optional<Runtime> runtime_;
  std::optional<ControlSockets> controls_;
  std::jthread hand_over_;  // the loop runs until it has been joined

  Role role_ = Role::serving;
  bool sharing_ = false;  // a candidate has the listening sockets
  bool listening_ = true;
  bool stopping_ = false;
  bool reload_pending_ = false;
  TimePoint reset_at_ = kNever;
  TimePoint exit_at_ = kNever;
};

}  // namespace culvert
