#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <system_error>

#include "tests/support/files.h"

namespace culvert::test {
namespace {

// A peer that has gone must fail a write, not end the test. Children get the default back.
const auto previous_sigpipe = std::signal(SIGPIPE, SIG_IGN);

Descriptor memory_file(const std::string& content = "") {
  Descriptor file(::memfd_create("culvert-test", MFD_CLOEXEC));
  if (::pwrite(file.get(), content.data(), content.size(), 0) < 0) throw std::runtime_error("cannot make a file");
  ::fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string content_of(const Descriptor& file) { return read_file("/proc/self/fd/" + std::to_string(file.get())); }

// Returns the end that reads.
Descriptor make_pipe(Descriptor& write_end) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  write_end = Descriptor(ends[1]);
  return Descriptor(ends[0]);
}

pid_t spawn(const Command& command, pid_t group, const std::vector<int>& streams, const std::string& directory = "") {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int target = 0;
  for (const int stream : streams) posix_spawn_file_actions_adddup2(&actions, stream, target++);
  posix_spawn_file_actions_addclosefrom_np(&actions, target);
  if (!directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());

  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setsigdefault(&attributes, &all);

  std::vector<char*> arguments;
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);
  return pid;
}

// The fields of /proc/PID/stat that follow the name; none if the process has gone.
enum StatField { kState = 0, kParent = 1, kUserTicks = 11, kSystemTicks = 12, kResidentPages = 21 };
std::vector<std::string> stat_of(pid_t pid) {
  const std::string text = read_file("/proc/" + std::to_string(pid) + "/stat");
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  return {std::istream_iterator<std::string>(fields), {}};
}

}  // namespace

Process::Process(const Command& command, const ProcessOptions& options) : out_(memory_file()), err_(memory_file()) {
  // The keeper leads the group, so its id stays ours until we reap it. Unlike PR_SET_PDEATHSIG, this also reaches
  // grandchildren and servers that change their user.
  keeper_ = spawn({"sh", "-c", "read _; kill -KILL -$$"}, 0, {make_pipe(lifeline_).get(), out_.get(), err_.get()});
  const Descriptor input = options.open_input ? make_pipe(input_) : memory_file(options.input);
  const int error_fd = options.error_fd >= 0 ? options.error_fd : err_.get();
  pid_ = spawn(command, keeper_, {input.get(), out_.get(), error_fd}, options.directory);
}

Process::~Process() {
  signal(SIGKILL);
  ::kill(-keeper_, SIGKILL);
  if (!status_) ::waitpid(pid_, nullptr, 0);
  ::waitpid(keeper_, nullptr, 0);
}

void Process::signal(int number) {
  if (!status_) ::kill(pid_, number);
}

std::optional<int> Process::wait(Duration patience) {
  int status = 0;
  if (!status_ && eventually([&] { return ::waitpid(pid_, &status, WNOHANG) == pid_; }, patience)) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_;
}

void Process::write(const std::string& input) {
  if (::write(input_.get(), input.data(), input.size()) < 0) throw std::runtime_error("the child takes no input");
}

std::string Process::out() const { return content_of(out_); }
std::string Process::err() const { return content_of(err_); }

Result run(const Command& command, const std::string& input, Duration patience) {
  Process process(command, {.input = input});
  const std::optional<int> status = process.wait(patience);
  if (!status) throw std::runtime_error(command[0] + " did not end: " + process.out() + process.err());
  return {*status, process.out(), process.err()};
}

std::vector<pid_t> children_of(pid_t pid) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto other = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (other == 0) continue;
    const auto stat = stat_of(other);
    if (!stat.empty() && stat[kState] != "Z" && std::stoi(stat[kParent]) == pid) children.push_back(other);
  }
  return children;
}

size_t resident_bytes(pid_t pid) { return std::stoul(stat_of(pid).at(kResidentPages)) * ::getpagesize(); }

size_t open_descriptors(pid_t pid) {
  return std::distance(std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd"), {});
}

Duration cpu_time(pid_t pid) {
  const auto stat = stat_of(pid);
  return Duration(1s) * (std::stol(stat.at(kUserTicks)) + std::stol(stat.at(kSystemTicks))) / ::sysconf(_SC_CLK_TCK);
}

}  // namespace culvert::test
