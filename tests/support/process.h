#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/net/descriptor.h"
#include "tests/support/wait.h"

namespace culvert::test {

// A program, looked up in PATH, and its arguments. Start with "env" to set variables, or "prlimit" to set limits.
using Command = std::vector<std::string>;

struct ProcessOptions {
  std::string input{};      // all of standard input
  bool open_input = false;  // take standard input from Process::write() instead
  int error_fd = -1;        // where standard error goes, if it is not to be captured
  std::string directory{};
};

// A child in a process group of its own. The group is killed with this object, or when the test dies.
class Process {
 public:
  explicit Process(const Command& command, const ProcessOptions& options = {});  // throws if it cannot start
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number);
  // The exit status, or 128 plus the signal; nothing if it is still running.
  std::optional<int> wait(Duration patience = kPatience);
  bool running() { return !wait(0s); }

  void write(const std::string& input);
  void close_input() { input_ = {}; }
  std::string out() const;  // so far
  std::string err() const;

 private:
  Descriptor input_, out_, err_;
  Descriptor lifeline_;  // the keeper kills the group when this closes
  pid_t keeper_ = 0;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

struct Result {
  int status = 0;
  std::string out{};
  std::string err{};
};

// Runs a command to its end. Throws if it takes too long.
Result run(const Command& command, const std::string& input = "", Duration patience = 2 * kPatience);

// What /proc says of a process.
std::vector<pid_t> children_of(pid_t pid);  // those that are alive
size_t resident_bytes(pid_t pid);
size_t open_descriptors(pid_t pid);
Duration cpu_time(pid_t pid);

}  // namespace culvert::test
