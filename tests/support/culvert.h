#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/support/socket.h"

namespace culvert::test {

// The binary under test: $CULVERT_BINARY, or the one that was built with the tests.
std::string culvert_binary();
Result run_culvert(Command arguments, const std::string& input = "");

using Fields = std::map<std::string, std::string>;

// A daemon with a folder of its own. It fails the test if it crashes, if a sanitizer reports, or if it does not stop
// with status 0, and its log is shown when the test fails.
//
//   Culvert culvert("listeners: {main: {listen: @main, pipeline: [forward: {to: @server}]}}", {{"server", address}});
//   Socket client = culvert.connect();
//
// In a config, each @name stands for the value of that name, or else for a free address. Unless the config has them
// at the start of a line, it gains two unpinned `workers`, a JSON `log` and an `admin` socket named admin.sock.
class Culvert {
 public:
  struct Launch {
    Command wrapper{};    // a command that execs the daemon, such as prlimit
    Command arguments{};  // more, for `run`
    int log_fd = -1;
  };

  Culvert();  // not started yet
  explicit Culvert(const std::string& config, const Fields& values = {});
  ~Culvert();

  void configure(const std::string& config, const Fields& values = {});  // earlier values stay
  void start(const Launch& launch);                                      // returns once it listens, or throws
  void start() { start({}); }
  int stop();       // TERM; returns the exit status
  int wait_exit();  // for a test that ends the daemon itself, and so judges the status
  void signal(int number) { process_->signal(number); }
  bool running() { return process_->running(); }

  const TempDir& dir() const { return dir_; }
  std::string config_path() const { return dir_ / "culvert.yaml"; }
  std::string binary_path() const { return dir_ / "culvert"; }  // a link, for a test of upgrades to replace
  const std::string& address(const std::string& name = "main") const { return values_.at(name); }
  Socket connect(const std::string& name = "main", const std::string& from = "") const;

  Command command_line(Command arguments) const;  // adds the binary and --config
  Result command(Command arguments, const std::string& input = "") const;
  std::string must(Command arguments) const;  // returns the output; throws unless the command succeeds
  void reload(const std::string& config, const Fields& values = {});
  nlohmann::json status() const;
  std::string status(const std::string& pointer) const;  // one value, such as /listeners/main/connections
  Fields server(const std::string& upstream, const std::string& address) const;  // from status; empty if unknown
  [[nodiscard]] bool becomes(const std::string& upstream, const std::string& address, const std::string& state) const;
  [[nodiscard]] bool settles_at(size_t connections, const std::string& listener = "main") const;

  std::string log() const { return process_->err(); }
  [[nodiscard]] bool logs(const std::string& text) const;  // waits for it
  std::vector<Fields> access_log() const;
  Fields access_entry(size_t index = 0) const;  // waits for it, or throws
  std::string close_reason(size_t index = 0) const { return access_entry(index)["reason"]; }

  [[nodiscard]] bool closes_one_for(const std::string& reason) const;  // waits for it

  pid_t pid() const { return process_->pid(); }
  std::vector<pid_t> engines() const { return children_of(pid()); }
  pid_t engine() const;  // waits until there is just one, or throws
  size_t resident_bytes() const { return test::resident_bytes(engine()); }
  size_t open_descriptors() const { return test::open_descriptors(engine()); }
  Duration cpu_time() const { return test::cpu_time(engine()); }

 private:
  std::string expand(const std::string& config);

  TempDir dir_;
  Fields values_;
  std::optional<Process> process_;
  bool exit_judged_ = false;
};

// Returns once the old engine has gone, which shows that it kept nothing.
void upgrade_fully(const Culvert& culvert);

// Sanitizers hold on to freed memory, so resident size says nothing under them.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kMemoryIsMeasurable = false;
#else
inline constexpr bool kMemoryIsMeasurable = true;
#endif

}  // namespace culvert::test
