#include "tests/interop/syslog_peers.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <ostream>

namespace culvert::test {
namespace {

// Where scripts/install-packages unpacks it.
const std::string kSyslogNg = CULVERT_SOURCE_DIR "/build/syslog-ng/usr/";

Command rsyslog_command(const TempDir& dir, const std::string& address, const std::string& forward_to) {
  const std::string to_file = "type='omfile' template='bare' file='" + dir / "messages" + "'";
  const std::string to_server = "type='omfwd' protocol='tcp' target='127.0.0.1' port='" + port_of(forward_to) +
                                "' action.resumeRetryCount='-1' action.resumeInterval='1'";
  std::string config = "global(workDirectory='" + dir.path() + "')\n";
  config += "module(load='imtcp')\n";
  config += "input(type='imtcp' address='127.0.0.1' port='" + port_of(address) + "')\n";
  config += "template(name='bare' type='string' string='%msg%\\n')\n";
  config += "if $inputname == 'imtcp' then action(" + (forward_to.empty() ? to_file : to_server) + ")\n";
  std::ranges::replace(config, '\'', '"');
  return {"/usr/sbin/rsyslogd", "-n", "-i", "NONE", "-f", dir.write("rsyslog.conf", config)};
}

// Its modules are in a folder that is named for its version, such as 3.38.
std::string syslog_ng_version() {
  for (const auto& entry : std::filesystem::directory_iterator(kSyslogNg + "lib/syslog-ng")) {
    if (entry.is_directory()) return entry.path().filename();
  }
  throw std::runtime_error("syslog-ng has no modules in " + kSyslogNg);
}

Command syslog_ng_command(const TempDir& dir, const std::string& address, const std::string& forward_to) {
  const std::string to_file = "destination { file('" + dir / "messages" + "' template(\"$MSG\\n\")); };";
  const std::string to_server =
      "destination { network('127.0.0.1' port(" + port_of(forward_to) + ")); }; flags(flow-control);";
  std::string config = "@version: " + syslog_ng_version() + "\n";
  config += "options { use-dns(no); dns-cache(no); time-reopen(1); };\n";
  config += "log { source { network(ip('127.0.0.1') port(" + port_of(address) + ")); };\n";
  config += (forward_to.empty() ? to_file : to_server) + " };\n";
  return {"env",
          "LD_LIBRARY_PATH=" + kSyslogNg + "lib/syslog-ng",
          kSyslogNg + "sbin/syslog-ng",
          "--foreground",
          "--no-caps",
          "--module-path=" + kSyslogNg + "lib/syslog-ng/" + syslog_ng_version(),
          "--cfgfile=" + dir.write("syslog-ng.conf", config),
          "--persist-file=" + dir / "persist",
          "--pidfile=" + dir / "pid",
          "--control=" + dir / "control"};
}

}  // namespace

std::ostream& operator<<(std::ostream& out, SyslogProgram program) {
  return out << (program == SyslogProgram::rsyslog ? "rsyslog" : "syslog_ng");
}

Syslogd::Syslogd(SyslogProgram program, const std::string& forward_to)
    : command_((program == SyslogProgram::rsyslog ? rsyslog_command : syslog_ng_command)(dir_, address_, forward_to)) {
  start();
}

void Syslogd::start() { peer_.emplace(command_, address_); }

void Syslogd::stop() {
  peer_->signal(SIGTERM);
  thaw();
  if (!peer_->wait()) throw std::runtime_error("the syslog daemon at " + address_ + " did not stop");
}

void Syslogd::freeze() { peer_->signal(SIGSTOP); }
void Syslogd::thaw() { peer_->signal(SIGCONT); }

bool Syslogd::has_unread_input() const {
  const auto sockets = lines_of(output_of({"ss", "-Htn", "state", "established", "src", address_}));
  return std::ranges::any_of(sockets, [](const std::string& socket) { return std::stoul(socket) > 0; });
}

std::string numbered_messages(size_t first, size_t count) {
  std::string lines;
  for (size_t number = first; number < first + count; ++number) {
    std::string line = "<134>Jan  1 00:00:00 host app: #" + std::to_string(number);
    line.resize(kSyslogMessageSize - 2, '.');
    lines += line + ";\n";
  }
  return lines;
}

Arrivals::Arrivals(std::string_view messages, size_t sent) : seen_(sent) {
  for (size_t end = 0; (end = messages.find(";\n", end + 1)) != messages.npos;) {
    size_t number = 0;
    std::from_chars(&messages[messages.rfind('#', end) + 1], &messages[end], number);
    if (seen_.at(number)) ++repeated_;
    seen_[number] = true;
  }
}

size_t Arrivals::missing(size_t first, size_t count) const {
  const auto start = seen_.begin() + static_cast<ptrdiff_t>(first);
  return std::count(start, start + static_cast<ptrdiff_t>(std::min(count, seen_.size() - first)), false);
}

}  // namespace culvert::test
