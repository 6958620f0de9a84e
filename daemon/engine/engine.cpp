#include "daemon/engine/engine.h"

#include <algorithm>
#include <csignal>

#include "config/config.h"
#include "core/base/text.h"
#include "core/net/listening_socket.h"
#include "core/stream/relay_table.h"
#include "daemon/local_socket.h"

namespace culvert {
namespace {

constexpr const char* kBusyStopping = "the daemon is stopping";
constexpr const char* kBusyUpgrading = "an upgrade is under way: try again when it has ended";

Descriptor copy_of_socket_on(const Address& address, const std::vector<SharedDescriptor>& sockets) {
  const auto found =
      std::ranges::find_if(sockets, [&](const auto& socket) { return listens_on(socket->get(), address); });
  return found == sockets.end() ? Descriptor() : copy_of_socket((*found)->get());
}

bool is_used(int socket, const Spec& spec) {
  const uint16_t port = local_address(socket).port;
  const auto has_it = [&](const AddressRange& range) {
    return range.has_port(port) && listens_on(socket, range.with_port(port));
  };
  const auto uses = [&](const auto& listener) { return std::ranges::any_of(listener->listen, has_it); };
  return std::ranges::any_of(spec.listeners, uses) || (spec.admin.metrics && listens_on(socket, *spec.admin.metrics));
}

void warn_of_unused(const std::vector<SharedDescriptor>& activated, const Spec& spec) {
  for (const SharedDescriptor& socket : activated) {
    if (is_used(socket->get(), spec)) continue;
    log::warn("systemd passed a socket for {}, which no listener has: its clients wait",
              local_address(socket->get()).to_string());
  }
}

void close_queues_and_log(std::string_view event, Runtime& runtime) {
  const uint64_t lost = runtime.close_queues() + runtime.messages_lost_in_shutdown();
  const uint64_t bytes = runtime.bytes_abandoned_in_shutdown();
  constexpr const char* kLine = "{}; messages lost: {}; bytes left unread or undelivered: {}";
  lost + bytes > 0 ? log::warn(kLine, event, lost, bytes) : log::info(kLine, event, lost, bytes);
}

}  // namespace

Engine::Engine(const RunOptions& options, EngineDescriptors descriptors)
    : descriptors_(std::move(descriptors)),
      service_{.pid = getppid(), .started = std::chrono::system_clock::now()},
      reloader_(loop_, options, logger_,
                {.apply =
                     [this](const LoadedSpec& spec) {
                       runtime_->reload(spec, descriptors_.activated);
                       return runtime_->stale_connections();
                     },
                 .ended = [this](const admin::ReloadResult& result) { record_reload(result); }}) {
  if (descriptors_.channel) {
    role_ = Role::candidate;
    receiver_.emplace(loop_, std::move(descriptors_.channel));
    reloader_.suspend(kBusyUpgrading);
  }
}

int Engine::run() {
  try {
    start();
  } catch (const std::exception& error) {
    if (runtime_) runtime_->stop_listening(role_ == Role::serving);
    if (receiver_) {
      receiver_->refuse(error.what());
    } else if (dynamic_cast<const config::Error*>(&error)) {
      throw;  // printed as `culvert check` would
    } else {
      log::error("{}", error.what());
    }
    return EXIT_FAILURE;
  }
  try {
    loop_.run();
  } catch (const std::exception& error) {
    log::error("the engine has failed: {}", error.what());
    exit_at_once(EXIT_FAILURE);
  }
  close_queues_and_log(role_ == Role::serving ? "stopped" : "an engine that no longer listens has finished", *runtime_);
  if (reloader_.is_loading()) {
    controls_.reset();
    runtime_.reset();
    exit_at_once(EXIT_SUCCESS);
  }
  return EXIT_SUCCESS;
}

// Unwinding would wait for threads that wait for the loop or for a file.
void Engine::exit_at_once(int status) {
  logger_.flush();
  std::_Exit(status);
}

void Engine::start() {
  reloader_.load_first();
  service_.config = reloader_.file();
  build(receiver_ ? receiver_->receive_sockets() : handover::Sockets{.activated = std::move(descriptors_.activated)});
  loop_.on_readable(descriptors_.link.socket(), [this] { read_supervisor(); });
  for (const int number : {SIGTERM, SIGINT}) loop_.on_signal(number, [this] { stop(); });
  if (receiver_) return take_over();
  serve();
  log::info("culvert {} is ready (pid {})", CULVERT_VERSION, service_.pid);
}

void Engine::build(handover::Sockets sockets) {
  const LoadedSpec& spec = reloader_.spec();
  // These are kept for life: systemd holds their addresses, which a later file may name.
  descriptors_.activated = std::move(sockets.activated);
  warn_of_unused(descriptors_.activated, spec);
  std::ranges::copy(descriptors_.activated, std::back_inserter(sockets.listeners));
  if (sockets.metrics) sockets.listeners.push_back(shared_descriptor(std::move(sockets.metrics)));
  Descriptor metrics = spec.admin.metrics ? copy_of_socket_on(*spec.admin.metrics, sockets.listeners) : Descriptor();
  runtime_.emplace(loop_.io(), spec,
                   RuntimeOptions{.access_log = Logger::access,
                                  .lease_file = descriptors_.lease_file.get(),
                                  .inherited = std::move(sockets.listeners),
                                  .state = std::move(sockets.state),
                                  .is_taking_over = role_ == Role::candidate});
  controls_.emplace(loop_.io(), *this, spec, service_.config, std::move(sockets.admin), std::move(metrics));
  upgrader_.emplace(loop_, *this, *controls_, descriptors_.link, descriptors_.activated);
  shutdown_.emplace(
      loop_, *runtime_, *controls_,
      Shutdown::Hooks{.owns_socket_files = [this] { return role_ == Role::serving; },
                      .is_in_hand_over = [this] { return role_ == Role::candidate || upgrader_->is_under_way(); }});
}

void Engine::take_over() {
  const auto succeeded = [this](admin::ServiceInfo history) {
    history.pid = service_.pid;
    history.config = service_.config;
    history.last_reload_error.clear();  // the file has loaded since
    ++history.upgrades;
    service_ = std::move(history);
    serve();
  };
  receiver_->take_over(*runtime_, {controls_->same_admin()}, {.succeeded = succeeded, .failed = [this] { retire(); }});
}

// At the start, after taking over, and after an upgrade that failed.
void Engine::serve() {
  role_ = Role::serving;
  runtime_->open_queues();
  runtime_->set_accepting(true);
  controls_->set_owns_file(true);
  controls_->set_accepting(true);
  report_status();
  manager_.feed_watchdog(*runtime_);
  if (ready()) reloader_.resume();
}

void Engine::retire() {
  role_ = Role::retired;
  controls_->close();
  shutdown_->retire();
}

void Engine::stop() {
  if (shutdown_->is_stopping()) return;
  const LoadedSpec& spec = reloader_.spec();
  shutdown_->stop(spec.shutdown_delay, spec.shutdown_timeout);
  reloader_.suspend(kBusyStopping);
  upgrader_->cancel();
  if (receiver_) receiver_->cancel();
  manager_.stopping(after(TimePoint(spec.shutdown_delay), spec.shutdown_timeout).time_since_epoch());
  log::info("stopping; open connections: {}", runtime_->connection_count());
}

void Engine::upgrade(std::function<void(const admin::UpgradeResult&)> done) {
  if (!ready() || role_ != Role::serving || upgrader_->is_under_way()) {
    const char* cause = ready() ? kBusyUpgrading : kBusyStopping;
    log_failure("upgrade refused", cause);
    return done({.error = cause});
  }
  upgrader_->start(reloader_.spec(), [this, done = std::move(done)](const admin::UpgradeResult& result) {
    done(result);  // first, so that an engine with nothing left to serve waits for the reply to go
    if (!result.error.empty()) {
      ++service_.failed_upgrades;
      return serve();
    }
    retire();
    if (reloader_.has_deferred()) pass_on_reload();
  });
  reloader_.suspend(kBusyUpgrading);
}

void Engine::read_supervisor() {
  while (const auto message = descriptors_.link.receive()) {
    const std::string& type = message->type;
    if (type.empty() || type == message_type::kStopNow) {
      stop();
      shutdown_->stop_now();
    }
    if (type.empty()) return;
    if (type == message_type::kReload) role_ == Role::retired ? pass_on_reload() : reloader_.request();
    if (type == message_type::kWarn) log::warn("{}", message->text);
    if (type == message_type::kUpgrade) upgrade([](const admin::UpgradeResult&) {});
  }
}

void Engine::pass_on_reload() const { kill(service_.pid, SIGHUP); }

admin::ServiceInfo Engine::service() const {
  admin::ServiceInfo info = service_;
  info.lost_log_lines += logger_.lost_lines();
  // All engines are in one process group, which tells them from others that have got their ids since.
  std::erase_if(info.old_engines, [](const auto& old) { return old.pid == getpid() || getpgid(old.pid) != getpgrp(); });
  std::map<pid_t, size_t> sessions = RelayTable::count_sessions();
  for (admin::OldEngine& old : info.old_engines) old.sessions = sessions[old.pid];
  return info;
}

void Engine::record_reload(const admin::ReloadResult& result) {
  ++(result.error.empty() ? service_.reloads : service_.failed_reloads);
  service_.last_reload = std::chrono::system_clock::now();
  service_.last_reload_error = result.error;
  controls_->restore_file(loop_.io(), *this);
  report_status();
}

void Engine::report_status() const {
  if (!ready()) return;
  const std::string_view error = service_.last_reload_error;
  const size_t count = reloader_.spec().listeners.size();
  manager_.ready(
      fmt::format("Serving {} listener{}{}{}", count, count == 1 ? "" : "s",
                  error.empty() ? "" : "; the last reload failed: ", printable(error.substr(0, error.find('\n')))));
}

}  // namespace culvert
