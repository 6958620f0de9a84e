#include "tests/interop/peers.h"

#include <csignal>

namespace culvert::test {

Peer::Peer(const Command& command, std::string listens_on, const ProcessOptions& options)
    : Process(command, options), address(std::move(listens_on)) {
  if (!eventually([&] { return !running() || try_connect(address); }, 4 * kPatience) || !running()) {
    throw std::runtime_error(command[0] + " did not start: " + out() + err());
  }
}

void Peer::stop() {
  signal(SIGTERM);
  if (!wait()) throw std::runtime_error("the peer at " + address + " did not stop");
}

Peer start_redis(const TempDir& dir, const std::string& address) {
  return {{"redis-server", "--bind", "127.0.0.1", "--port", port_of(address), "--save", "", "--dir", dir.path()},
          address};
}

Command redis_cli(const std::string& address, const Command& arguments) {
  Command command{"redis-cli", "-h", "127.0.0.1", "-p", port_of(address)};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Peer start_dnsmasq(const Command& options, const std::string& address) {
  Command command{"/usr/sbin/dnsmasq", "--no-daemon",       "--conf-file=/dev/null",      "--no-resolv",
                  "--no-hosts",        "--bind-interfaces", "--listen-address=127.0.0.1", "--port=" + port_of(address)};
  command.insert(command.end(), options.begin(), options.end());
  return {command, address};
}

Example::Example(const std::string& file, Fields variables) {
  const std::string config = read_file(kExamplesDir + file);
  for (size_t at = 0; (at = config.find(":-127.", at + 1)) != std::string::npos;) {
    const size_t name = config.rfind("${", at) + 2;
    variables.try_emplace(config.substr(name, at - name), free_address());
  }
  Command wrapper{"env"};
  for (const auto& [name, value] : variables) wrapper.push_back(name + "=" + value);
  configure(config, variables);
  start({.wrapper = wrapper});
}

std::string output_of(const Command& command, const std::string& input) {
  const Result result = run(command, input, 4 * kPatience);
  if (result.status != 0) throw std::runtime_error(command[0] + " failed: " + result.out + result.err);
  return result.out;
}

}  // namespace culvert::test
