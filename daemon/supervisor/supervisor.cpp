#include "daemon/supervisor/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <cstring>
#include <map>
#include <sstream>
#include <system_error>

#include "core/base/text.h"
#include "daemon/local_socket.h"

namespace culvert {
namespace {

constexpr unsigned kSecondsToStopNow = 2;
constexpr rlim_t kReadyDescriptors = 32768;

int checked_call(int result, const char* failure) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), failure);
  return result;
}

sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  return set;
}

std::string describe_end(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

// Engines inherit all of this.
void prepare_process() {
  // A closed standard stream would lend its number to a socket, and the log would go there.
  Descriptor filler;
  do {
    filler.release();
    filler = Descriptor(open("/dev/null", O_RDWR));
  } while (filler && filler.get() <= STDERR_FILENO);

  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  // A blocked signal is queued even if it is ignored. So the supervisor reads HUP and USR2, and an engine does not see
  // a copy that was sent to the whole group.
  const sigset_t watched = signal_set({SIGTERM, SIGINT, SIGHUP, SIGUSR2, SIGCHLD, SIGALRM});
  sigprocmask(SIG_SETMASK, &watched, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ, SIGHUP, SIGUSR2}) std::signal(number, SIG_IGN);
  for (const int number : {SIGTERM, SIGCHLD}) std::signal(number, SIG_DFL);
}

// Takes what systemd has addressed to this PID.
std::vector<SharedDescriptor> take_from_systemd() {
  if (sd_watchdog_enabled(0, nullptr) <= 0) unsetenv("WATCHDOG_USEC");
  unsetenv("WATCHDOG_PID");
  std::vector<SharedDescriptor> sockets;
  for (int left = sd_listen_fds(1); left > 0; --left) {
    sockets.push_back(shared_descriptor(Descriptor(SD_LISTEN_FDS_START + left - 1)));
  }
  return sockets;
}

EngineDescriptors descriptors_in(const char* variable) {
  std::istringstream numbers(variable);
  const auto next = [&numbers] {
    int descriptor = -1;
    if (!(numbers >> descriptor) || fcntl(descriptor, F_SETFD, FD_CLOEXEC) < 0) {
      throw std::runtime_error(fmt::format("{} is for culvert's own use: unset it", kEngineVariable));
    }
    return Descriptor(descriptor);
  };
  return {.link = SupervisorLink(next()), .lease_file = next(), .channel = next()};
}

int become_engine(const EngineMain& engine, EngineDescriptors given) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  // Once there are threads, each growth of the descriptor table stalls its caller for many milliseconds.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  close(fcntl(STDIN_FILENO, F_DUPFD, static_cast<int>(std::min(descriptors.rlim_cur, kReadyDescriptors) - 1)));

  return engine(std::move(given));
}

// Every engine is its child, and so is never a copy of another that holds thousands of sockets.
class Supervisor {
 public:
  Supervisor(std::vector<std::string> command, Descriptor lease_file, pid_t engine, Descriptor link)
      : command_(std::move(command)), lease_file_(std::move(lease_file)), serving_(engine) {
    sigset_t watched;
    sigprocmask(SIG_BLOCK, nullptr, &watched);
    signals_ = Descriptor(checked_call(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch signals"));
    engines_[engine].link = SupervisorLink(std::move(link));
  }

  int run() {
    while (!engines_.empty()) {
      std::array<pollfd, 2> sources{{{signals_.get(), POLLIN}, {serving_link().socket(), POLLIN}}};
      poll(sources.data(), sources.size(), -1);
      read_link();
      for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) on_signal(info.ssi_signo);
    }
    return status_;
  }

 private:
  enum class State : uint8_t {
    running,
    stopping,      // the engines have been asked to stop gracefully
    stopping_now,  // they have been told not to wait, and an alarm will kill them
  };

  struct Child {
    SupervisorLink link;
    Descriptor exit_report;  // how it ended is written here, for the engine that asked for it
  };

  const SupervisorLink& serving_link() const {
    static const SupervisorLink none;
    const auto found = engines_.find(serving_);
    return found == engines_.end() ? none : found->second.link;
  }

  void on_signal(uint32_t number) {
    read_link();  // the serving engine may just have changed
    if (number == SIGCHLD) return reap();
    if (number == SIGHUP) return void(serving_link().send(message_type::kReload));
    if (number == SIGUSR2) return void(serving_link().send(message_type::kUpgrade));
    if (number != SIGALRM) return state_ == State::running ? stop() : stop_now();
    if (state_ == State::stopping_now) signal_all(SIGKILL);
  }

  void signal_all(int number) const {
    for (const auto& engine : engines_) kill(engine.first, number);
  }

  void stop() {
    if (state_ == State::running) state_ = State::stopping;
    signal_all(SIGTERM);
  }

  void stop_now() {
    if (std::exchange(state_, State::stopping_now) == State::stopping_now) return;
    for (const auto& engine : engines_) engine.second.link.send(message_type::kStopNow);
    alarm(kSecondsToStopNow);
  }

  void read_link() {
    while (auto message = serving_link().receive()) {
      if (message->type.empty()) engines_[serving_].link = {};
      if (message->type == message_type::kNotify) sd_notify(0, message->text.c_str());
      if (message->type == message_type::kKill && engines_.contains(candidate_)) kill(candidate_, SIGKILL);
      if (message->type == message_type::kPromote) promote();
      if (message->type == message_type::kStart && message->descriptors.size() == 2) {
        start(message->descriptors[0], std::move(message->descriptors[1]));
      }
    }
  }

  void start(const Descriptor& channel, Descriptor exit_report) {
    candidate_ = 0;
    try {
      if (state_ != State::running) throw std::runtime_error("the service is stopping");
      auto ends = socket_pair(SOCK_SEQPACKET);
      candidate_ = spawn({ends[1].get(), lease_file_.get(), channel.get()});
      engines_[candidate_] = {SupervisorLink(std::move(ends[0])), std::move(exit_report)};
    } catch (const std::runtime_error& error) {
      send_with(exit_report.get(), fmt::format("could not be started: {}", error.what()));
    }
  }

  pid_t spawn(const std::array<int, 3>& kept) {
    setenv(kEngineVariable, fmt::format("{} {} {}", kept[0], kept[1], kept[2]).c_str(), 1);
    std::vector<char*> arguments;
    for (std::string& argument : command_) arguments.push_back(argument.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int descriptor : kept) posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
    const sigset_t none = signal_set({});
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t child = 0;
    const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), command_[0]);
    return child;
  }

  void promote() {
    serving_ = std::exchange(candidate_, 0);
    if (!engines_.contains(serving_)) return end_service(W_EXITCODE(EXIT_FAILURE, 0));
    engines_[serving_].exit_report = {};
  }

  // As PID 1, it also collects orphans that are not engines.
  void reap() {
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      read_link();  // its last act may have been to promote another
      const auto ended = engines_.extract(child);
      if (!ended) continue;
      if (child == serving_) {
        end_service(status);
      } else if (child == candidate_) {
        send_with(ended.mapped().exit_report.get(), describe_end(status));
      } else if (status != 0) {
        serving_link().send(message_type::kWarn,
                            fmt::format("the former engine (pid {}) {}", child, describe_end(status)));
      }
    }
  }

  void end_service(int status) {
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool as_asked = (state_ != State::running && (signal == SIGTERM || signal == SIGINT)) ||
                          (state_ == State::stopping_now && signal == SIGKILL);
    if (status != 0 && !as_asked) status_ = EXIT_FAILURE;
    // An engine that exits has said why. The log's reader may be stuck, and must not hold up the exit.
    pollfd log{.fd = STDERR_FILENO, .events = POLLOUT};
    if (signal != 0 && !as_asked && poll(&log, 1, 0) > 0) {
      dprintf(log.fd, "culvert: the engine (pid %d) %s\n", serving_, describe_end(status).c_str());
    }
    stop();
    if (status_ != EXIT_SUCCESS) stop_now();  // the sooner it exits, the sooner it is restarted
  }

  std::vector<std::string> command_;
  Descriptor lease_file_;
  Descriptor signals_;
  std::map<pid_t, Child> engines_;
  pid_t serving_;
  pid_t candidate_ = 0;
  State state_ = State::running;
  int status_ = EXIT_SUCCESS;
};

}  // namespace

int run_service(const std::vector<std::string>& command, const EngineMain& engine) {
  if (const char* variable = std::getenv(kEngineVariable)) return become_engine(engine, descriptors_in(variable));

  std::vector<SharedDescriptor> activated = take_from_systemd();
  prepare_process();
  Descriptor lease_file(checked_call(memfd_create("leases", MFD_CLOEXEC), "cannot make the lease file"));
  auto ends = socket_pair(SOCK_SEQPACKET);
  const pid_t child = checked_call(fork(), "cannot start the engine");
  if (child == 0) {
    const sigset_t none = signal_set({});
    sigprocmask(SIG_SETMASK, &none, nullptr);
    ends[0] = {};
    return become_engine(engine, {.link = SupervisorLink(std::move(ends[1])),
                                  .lease_file = std::move(lease_file),
                                  .activated = std::move(activated)});
  }
  ends[1] = {};
  activated.clear();
  return Supervisor(command, std::move(lease_file), child, std::move(ends[0])).run();
}

}  // namespace culvert
