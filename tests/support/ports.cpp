#include "tests/support/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <random>
#include <stdexcept>

#include "core/net/descriptor.h"

namespace culvert::test {
namespace {

// Below the ephemeral range, so that no outgoing connection takes one.
constexpr uint16_t kFirstPort = 20000;
constexpr uint16_t kLastPort = 32000;

// An abstract socket name is a lock that needs no file and ends with its process.
bool reserve(uint16_t port) {
  sockaddr_un name{.sun_family = AF_UNIX};
  ("culvert-test-port-" + std::to_string(port)).copy(name.sun_path + 1, sizeof name.sun_path - 1);
  Descriptor lock(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return ::bind(lock.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) == 0 && lock.release() >= 0;
}

bool unused(uint16_t port, int type) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const Descriptor probe(::socket(AF_INET, type | SOCK_CLOEXEC, 0));
  return ::bind(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

uint16_t free_port() { return free_port_range(1); }

uint16_t free_port_range(uint16_t count) {
  std::random_device random;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const uint16_t first = std::uniform_int_distribution<uint16_t>(kFirstPort, kLastPort)(random);
    uint16_t port = first;
    while (port < first + count && reserve(port) && unused(port, SOCK_STREAM) && unused(port, SOCK_DGRAM)) ++port;
    if (port == first + count) return first;
  }
  throw std::runtime_error("no port is free");
}

std::string free_address(const std::string& host) { return host + ":" + std::to_string(free_port()); }

std::string port_of(const std::string& address) { return address.substr(address.rfind(':') + 1); }

}  // namespace culvert::test
