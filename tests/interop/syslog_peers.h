#pragma once

#include <iosfwd>
#include <optional>

#include "tests/interop/peers.h"

namespace culvert::test {

enum class SyslogProgram : uint8_t { rsyslog, syslog_ng };
std::ostream& operator<<(std::ostream& out, SyslogProgram program);

// A syslog daemon that listens on TCP, with its own defaults. A collector writes the text of each message to a file.
// With `forward_to` it is a sender instead: it passes them on, and waits while it cannot.
class Syslogd {
 public:
  explicit Syslogd(SyslogProgram program, const std::string& forward_to = "");

  void start();
  void stop();  // TERM, even while it is frozen
  void freeze();
  void thaw();

  const std::string& address() const { return address_; }
  std::string messages() const { return read_file(dir_ / "messages"); }
  bool has_unread_input() const;

 private:
  TempDir dir_;
  std::string address_ = free_address();
  Command command_;
  std::optional<Peer> peer_;
};

inline constexpr size_t kSyslogMessageSize = 128;

// Lines of syslog that carry the numbers from `first` on.
std::string numbered_messages(size_t first, size_t count);

// How often each of those is in what collectors wrote.
class Arrivals {
 public:
  Arrivals(std::string_view messages, size_t sent);

  size_t missing(size_t first = 0, size_t count = SIZE_MAX) const;
  size_t repeated() const { return repeated_; }

 private:
  std::vector<bool> seen_;
  size_t repeated_ = 0;
};

}  // namespace culvert::test
