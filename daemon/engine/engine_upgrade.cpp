// The engine's part in an upgrade: as the new one, then as the old one.
#include <algorithm>
#include <csignal>

#include "core/base/text.h"
#include "daemon/engine/engine.h"
#include "daemon/handover/receiver.h"
#include "daemon/local_socket.h"

namespace culvert {
namespace {

bool limits_matter(const Spec& spec, size_t connections) {
  const auto is_limited = [](const auto& listener) {
    return listener->max_connections || listener->max_connections_per_client;
  };
  const bool near_descriptor_limit = 2 * connections > static_cast<size_t>(sysconf(_SC_OPEN_MAX)) / 2;
  return near_descriptor_limit || std::ranges::any_of(spec.listeners, is_limited);
}

}  // namespace

void Engine::begin_taking_over() {
  hand_over_ = std::jthread([this, ready = handover::Ready{controls_->same_admin()}](std::stop_token stop) {
    predecessor_->set_stop_token(std::move(stop));
    try {
      auto finish = handover::take_over(*predecessor_, ready, loop_, *runtime_, [this] { set_accepting(true); });
      loop_.post([this, last = std::move(finish)] { end_taking_over(last); });
    } catch (const std::exception& error) {
      loop_.post([this, cause = std::string(error.what())] { refuse(cause); });
    }
  });
}

void Engine::end_taking_over(const handover::Finish& finish) {
  hand_over_.join();
  predecessor_.reset();
  runtime_->add_totals(finish.totals);
  admin::ServiceInfo history = finish.service;
  history.pid = service_.pid;
  history.config = service_.config;
  service_ = std::move(history);
  ++service_.upgrades;
  service_.last_reload_error.clear();  // the file has loaded since
  serve();
  if (reload_pending_) reload_unasked();
}

void Engine::refuse(const std::string& cause) {
  hand_over_.join();
  retire();
  predecessor_->send(handover::Refusal{cause});
  predecessor_.reset();
}

void Engine::upgrade(std::function<void(const admin::UpgradeResult&)> done) {
  if (const std::string cause = why_busy(); !cause.empty()) {
    log_failure("upgrade refused", cause);
    return done({.error = cause});
  }
  log::info("upgrading");
  const auto conclude = [this] {
    controls_->set_accepting(false);
    return service();
  };
  const handover::Predecessor self{loop_,
                                   *runtime_,
                                   inheritance_.link,
                                   [this] { return share_sockets(); },
                                   conclude,
                                   limits_matter(spec_, runtime_->connection_count())};
  hand_over_ = std::jthread([this, self, done](const std::stop_token& stop) {
    loop_.post([this, done, outcome = handover::hand_over(self, stop)] {
      done(outcome.result);  // first, so that an engine with nothing left to serve waits for the reply to go
      end_handing_over(outcome);
    });
  });
}

handover::Sockets Engine::share_sockets() {
  sharing_ = true;
  set_accepting(false);  // first, so that the new engine goes on from the last connection's id
  // They are copies, since a stop may close the originals while they are being sent.
  handover::Sockets sockets{.activated = activated_sockets(),
                            .admin = copy_of_socket(controls_->admin_socket()),
                            .metrics = copy_of_socket(controls_->metrics_socket()),
                            .state = runtime_->state()};
  for (const int socket : runtime_->listening_sockets()) sockets.listeners.push_back(copy_of_socket(socket));
  return sockets;
}

void Engine::end_handing_over(const handover::Outcome& outcome) {
  hand_over_.join();
  sharing_ = false;
  runtime_->set_moving(false);
  const admin::UpgradeResult& result = outcome.result;
  if (result.error.empty()) {
    log::info("upgraded to {}; connections moved: {}, staying with the old engine: {}; longest pause: {:.1f} ms",
              printable(outcome.release), result.moved, result.staying, outcome.longest_pause / 1.0ms);
    controls_->set_owns_file(!outcome.keeps_admin);
    retire();
    if (reload_pending_) pass_on_reload();
  } else {
    ++service_.failed_upgrades;
    log_failure("upgrade failed", result.error);
    set_accepting(true);
    controls_->set_accepting(true);
    if (reload_pending_) reload_unasked();
  }
}

void Engine::set_accepting(bool accepting) {
  if (listening_) runtime_->set_accepting(accepting);
}

void Engine::retire() {
  role_ = Role::retired;
  controls_->close();
  wind_down(kOff);
}

void Engine::pass_on_reload() const { kill(service_.pid, SIGHUP); }

}  // namespace culvert
