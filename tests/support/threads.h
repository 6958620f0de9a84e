#pragma once

#include <sys/types.h>

#include <string>

namespace culvert::test {

// The id of the process's thread with that name, or 0.
pid_t thread_named(pid_t process, const std::string& name);
// How often the process's threads have gone to sleep.
size_t sleeps_of(pid_t process);

// Keeps one thread of a child process from running, as an endless computation would, for as long as this lives.
class StuckThread {
 public:
  StuckThread(pid_t process, const std::string& name);  // throws if there is no such thread
  StuckThread(const StuckThread&) = delete;
  StuckThread& operator=(const StuckThread&) = delete;
  ~StuckThread();

  explicit operator bool() const { return is_stuck_; }  // false where ptrace is not allowed

 private:
  pid_t thread_;
  bool is_stuck_ = false;
};

}  // namespace culvert::test
