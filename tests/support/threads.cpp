#include "tests/support/threads.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <filesystem>
#include <stdexcept>

#include "tests/support/data.h"
#include "tests/support/files.h"
#include "tests/support/wait.h"

namespace culvert::test {
namespace {

std::filesystem::directory_iterator threads_of(pid_t process) {
  return std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/task");
}

}  // namespace

pid_t thread_named(pid_t process, const std::string& name) {
  for (const auto& thread : threads_of(process)) {
    if (read_file(thread.path() / "comm") == name + "\n") return std::stoi(thread.path().filename());
  }
  return 0;
}

size_t sleeps_of(pid_t process) {
  const std::string label = "\nvoluntary_ctxt_switches:";
  size_t sleeps = 0;
  for (const auto& thread : threads_of(process)) {
    const std::string status = read_file(thread.path() / "status");
    if (const size_t at = status.find(label); at != std::string::npos) {
      sleeps += std::stoul(status.substr(at + label.size()));
    }
  }
  return sleeps;
}

StuckThread::StuckThread(pid_t process, const std::string& name) : thread_(thread_named(process, name)) {
  // Asleep, it holds no lock that other threads need.
  const auto is_asleep = [this] { return contains(read_file("/proc/" + std::to_string(thread_) + "/stat"), ") S "); };
  if (thread_ == 0 || !eventually(is_asleep)) throw std::runtime_error("no idle thread is named " + name);
  is_stuck_ = ::ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) == 0;
  if (!is_stuck_) return;
  ::ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr);
  ::waitpid(thread_, nullptr, __WALL);
}

StuckThread::~StuckThread() {
  if (is_stuck_) ::ptrace(PTRACE_DETACH, thread_, nullptr, nullptr);
}

}  // namespace culvert::test
