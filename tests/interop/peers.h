#pragma once

#include <string>

#include "tests/support/harness.h"

namespace culvert::test {

inline const std::string kInteropDir = CULVERT_SOURCE_DIR "/tests/interop/";
inline const std::string kExamplesDir = CULVERT_SOURCE_DIR "/config/examples/";

// Another program's server. It listens on `address` once this is constructed.
struct Peer : Process {
  Peer(const Command& command, std::string listens_on, const ProcessOptions& options = {});
  void stop();

  std::string address;
  std::string port = port_of(address);
};

Peer start_redis(const TempDir& dir, const std::string& address = free_address());
Command redis_cli(const std::string& address, const Command& arguments);

// Serves only what the options tell it, and asks no other server.
Peer start_dnsmasq(const Command& options, const std::string& address = free_address());

// Culvert running a file of config/examples. Each address that `variables` does not give is a free one, and
// address(VARIABLE) tells it.
struct Example : Culvert {
  explicit Example(const std::string& file, Fields variables = {});
};

// Throws unless the command succeeds.
std::string output_of(const Command& command, const std::string& input = "");

}  // namespace culvert::test
