#include "daemon/engine/upgrader.h"

#include <algorithm>
#include <cassert>
#include <set>

#include "core/base/text.h"
#include "daemon/local_socket.h"
#include "daemon/log/logger.h"

namespace culvert {
namespace {

bool limits_matter(const Spec& spec, size_t connections) {
  const auto is_limited = [](const auto& listener) {
    return listener->max_connections || listener->max_connections_per_client;
  };
  const bool near_descriptor_limit = 2 * connections > static_cast<size_t>(sysconf(_SC_OPEN_MAX)) / 2;
  // New clients must not pass those that wait in line.
  const auto has_line = [](const auto& upstream) { return upstream->makes_clients_wait(); };
  return near_descriptor_limit || std::ranges::any_of(spec.listeners, is_limited) ||
         std::ranges::any_of(spec.upstreams, has_line);
}

}  // namespace

void Upgrader::start(const Spec& spec, Done done) {
  assert(state_ == State::idle);
  log::info("upgrading");
  const handover::Predecessor self{.loop = loop_,
                                   .runtime = engine_.runtime(),
                                   .supervisor = supervisor_,
                                   .share_sockets = [this] { return share_sockets(); },
                                   .conclude = [this] { return conclude(); },
                                   .limits_matter = limits_matter(spec, engine_.runtime().connection_count())};
  thread_ = std::jthread([this, self, done = std::move(done)](const std::stop_token& stop) {
    loop_.post([this, done, outcome = handover::hand_over(self, stop)] {
      finish(outcome);
      done(outcome.result);
    });
  });
  state_ = State::starting;
}

handover::Sockets Upgrader::share_sockets() {
  state_ = State::sharing;
  Runtime& runtime = engine_.runtime();
  runtime.set_accepting(false);  // first, so that the new engine goes on from the last connection's id
  // They are shared or copied, since a stop may let go of them while they are being sent.
  handover::Sockets sockets{.listeners = runtime.listening_sockets(),
                            .activated = activated_,
                            .admin = copy_of_socket(controls_.admin_socket()),
                            .metrics = copy_of_socket(controls_.metrics_socket()),
                            .state = runtime.state()};
  const std::set<SharedDescriptor> activated(activated_.begin(), activated_.end());
  std::erase_if(sockets.listeners, [&](const SharedDescriptor& socket) { return activated.contains(socket); });
  return sockets;
}

admin::ServiceInfo Upgrader::conclude() {
  controls_.set_accepting(false);
  return engine_.service();
}

void Upgrader::finish(const handover::Outcome& outcome) {
  thread_.join();
  state_ = State::idle;
  engine_.runtime().set_migrating(false);
  const admin::UpgradeResult& result = outcome.result;
  if (!result.error.empty()) return log_failure("upgrade failed", result.error);
  log::info("upgraded to {}; connections moved: {}, staying with the old engine: {}; longest pause: {:.1f} ms",
            printable(outcome.release), result.moved, result.staying, outcome.longest_pause / 1.0ms);
  controls_.set_owns_file(!outcome.keeps_admin);
}

}  // namespace culvert
