#include "daemon/engine/engine.h"

#include <algorithm>
#include <csignal>

#include "config/config.h"
#include "core/base/text.h"
#include "core/net/listening_socket.h"
#include "daemon/handover/receiver.h"
#include "daemon/local_socket.h"

namespace culvert {
namespace {

constexpr Duration kExitCheck = 25ms;
constexpr Duration kRetiredExitCheck = 500ms;  // its connections may last for days
constexpr Duration kTimeForReplies = 500ms;

Descriptor take_socket(std::vector<Descriptor>& sockets, const Address& address) {
  const auto found =
      std::ranges::find_if(sockets, [&](const Descriptor& socket) { return listens_on(socket.get(), address); });
  if (found == sockets.end()) return {};
  Descriptor taken = std::move(*found);
  sockets.erase(found);
  return taken;
}

void warn_of_unused(const std::vector<Descriptor>& activated, const Spec& spec) {
  for (const Descriptor& socket : activated) {
    const auto uses = [&socket](const auto& listener) { return listens_on(socket.get(), listener->listen); };
    if (std::ranges::any_of(spec.listeners, uses)) continue;
    if (spec.admin.metrics && listens_on(socket.get(), *spec.admin.metrics)) continue;
    SocketAddress local;
    getsockname(socket.get(), local.get(), &local.size);
    log::warn("systemd passed a socket for {}, which no listener has: its clients wait", local.address().to_string());
  }
}

void require_same(bool same, const char* key) {
  if (!same) throw std::runtime_error(fmt::format("a change to `{}` needs `culvert upgrade` or a restart", key));
}

}  // namespace

Engine::Engine(const RunOptions& options, Inheritance inheritance)
    : options_(options),
      inheritance_(std::move(inheritance)),
      service_{.pid = getppid(), .started = std::chrono::system_clock::now()} {
  if (!options.file.empty()) service_.config = std::filesystem::absolute(options.file);
  if (inheritance_.channel) {
    role_ = Role::candidate;
    predecessor_.emplace(std::move(inheritance_.channel), kOff);
  }
}

int Engine::run() {
  try {
    start();
  } catch (const std::exception& error) {
    if (runtime_) runtime_->stop_listening(role_ == Role::serving);
    if (predecessor_) {
      predecessor_->send(handover::Refusal{error.what()});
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
    // Unwinding would wait for threads that wait for the loop.
    log::error("the engine has failed: {}", error.what());
    logger_.flush();
    std::_Exit(EXIT_FAILURE);
  }
  return EXIT_SUCCESS;
}

void Engine::start() {
  if (options_.watch) {
    watcher_.emplace(loop_, [this] { reload_unasked(); });
    watcher_->watch({service_.config});
  }
  apply(options_.load());
  build(predecessor_ ? handover::receive_sockets(*predecessor_)
                     : handover::Sockets{.activated = std::move(inheritance_.activated)});
  loop_.on_readable(inheritance_.link.socket(), [this] { read_notes(); });
  for (const int number : {SIGTERM, SIGINT}) loop_.on_signal(number, [this] { stop(); });
  if (predecessor_) return begin_taking_over();

  runtime_->set_accepting(true);
  log::info("culvert {} is ready (pid {})", CULVERT_VERSION, service_.pid);
  serve();
}

void Engine::build(handover::Sockets sockets) {
  inheritance_.activated = std::move(sockets.activated);
  warn_of_unused(inheritance_.activated, spec_);
  std::ranges::move(activated_sockets(), std::back_inserter(sockets.listeners));
  if (sockets.metrics) sockets.listeners.push_back(std::move(sockets.metrics));
  Descriptor metrics = spec_.admin.metrics ? take_socket(sockets.listeners, *spec_.admin.metrics) : Descriptor();
  runtime_.emplace(loop_.io(), spec_,
                   RuntimeOptions{.access_log = Logger::access,
                                  .lease_file = inheritance_.lease_file.get(),
                                  .inherited = std::move(sockets.listeners),
                                  .state = std::move(sockets.state)});
  controls_.emplace(loop_.io(), *this, spec_, service_.config, std::move(sockets.admin), std::move(metrics));
}

// The originals are kept for life: systemd holds their addresses, which a later file may name.
std::vector<Descriptor> Engine::activated_sockets() const {
  std::vector<Descriptor> copies;
  copies.reserve(inheritance_.activated.size());
  for (const Descriptor& socket : inheritance_.activated) copies.push_back(copy_of_socket(socket.get()));
  return copies;
}

void Engine::serve() {
  role_ = Role::serving;
  controls_->set_owns_file(true);
  controls_->set_accepting(true);
  report_status();
  manager_.feed_watchdog([this] { runtime_->ping(); });
}

void Engine::read_notes() {
  while (const auto note = inheritance_.link.receive()) {
    if (note->word.empty()) return halt();
    if (note->word == word::kHalt) halt();
    if (note->word == word::kReload) role_ == Role::retired ? pass_on_reload() : reload_unasked();
    if (note->word == word::kWarn) log::warn("{}", note->text);
    if (note->word == word::kUpgrade) upgrade([](const admin::UpgradeResult&) {});
  }
}

admin::ServiceInfo Engine::service() const {
  admin::ServiceInfo info = service_;
  info.lost_log_lines += logger_.lost_lines();
  return info;
}

void Engine::apply(Spec spec) {
  spec_ = std::move(spec);
  logger_.configure(spec_.log);
  for (const std::string& warning : spec_.warnings) log::warn("{}", warning);
  if (watcher_) watcher_->watch(spec_.files);
}

void Engine::reload(std::function<void(const admin::ReloadResult&)> done) {
  admin::ReloadResult result{.error = why_busy()};
  if (!result.error.empty()) return done(result);
  try {
    if (options_.file.empty()) throw std::runtime_error("this daemon was started with --listen, and has no file");
    if (watcher_) watcher_->note_current();
    Spec spec = options_.load();
    require_same(spec.workers == spec_.workers, "workers");
    require_same(spec.pin_workers == spec_.pin_workers, "pin_workers");
    require_same(spec.admin == spec_.admin, "admin");
    runtime_->reload(spec, activated_sockets());
    result.warnings = spec.warnings;
    apply(std::move(spec));
    ++service_.reloads;
    log::info("reloaded {}", service_.config.string());
  } catch (const std::exception& error) {
    // The file may have come before its certificate.
    if (const auto* refusal = dynamic_cast<const config::Error*>(&error); refusal && watcher_) {
      watcher_->watch_too(refusal->files);
    }
    result.error = error.what();
    ++service_.failed_reloads;
    log_failure("reload failed", result.error);
  }
  service_.last_reload = std::chrono::system_clock::now();
  service_.last_reload_error = result.error;
  report_status();
  done(result);
}

// Nobody waits for the answer, and so nobody would try again after an upgrade.
void Engine::reload_unasked() {
  reload_pending_ = hand_over_.joinable();
  if (!reload_pending_) reload([](const admin::ReloadResult&) {});
}

std::string Engine::why_busy() const {
  if (stopping_) return "the daemon is stopping";
  if (hand_over_.joinable() || role_ != Role::serving) return "an upgrade is under way: try again when it has ended";
  return {};
}

void Engine::report_status() const {
  if (stopping_) return;
  const std::string_view error = service_.last_reload_error;
  const size_t count = spec_.listeners.size();
  manager_.ready(
      fmt::format("Serving {} listener{}{}{}", count, count == 1 ? "" : "s",
                  error.empty() ? "" : "; the last reload failed: ", printable(error.substr(0, error.find('\n')))));
}

void Engine::stop() {
  if (std::exchange(stopping_, true)) return;
  hand_over_.request_stop();
  manager_.stopping(after(TimePoint(spec_.shutdown_delay), spec_.shutdown_timeout).time_since_epoch());
  log::info("stopping; open connections: {}", runtime_->connection_count());
  delay_.set(spec_.shutdown_delay, [this] { wind_down(spec_.shutdown_timeout); });
}

void Engine::halt() {
  stop();
  wind_down({});
}

void Engine::wind_down(Duration patience) {
  if (std::exchange(listening_, false)) runtime_->stop_listening(role_ == Role::serving);
  reset_at_ = std::min(reset_at_, after(Clock::now(), patience));
  exit_when_done();
}

void Engine::exit_when_done() {
  const TimePoint now = Clock::now();
  if (now >= reset_at_) runtime_->reset_all();
  if (!hand_over_.joinable() && (now >= reset_at_ || runtime_->finished())) {
    controls_->close();
    exit_at_ = std::min(exit_at_, now + kTimeForReplies);
    if (!controls_->busy() || now >= exit_at_) {
      log::info("{}", role_ == Role::serving ? "stopped" : "an engine that no longer listens has finished");
      return loop_.stop();
    }
  }
  exit_check_.set(stopping_ || exit_at_ != kNever ? kExitCheck : kRetiredExitCheck, [this] { exit_when_done(); });
}

}  // namespace culvert
