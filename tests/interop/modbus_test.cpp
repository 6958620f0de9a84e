#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

// Debian's modules belong to Debian's Python, which need not be the first in PATH.
Command modbus_peer(const std::string& role, const std::string& address) {
  return {"/usr/bin/python3", kInteropDir + "modbus_peer.py", role, port_of(address)};
}

TEST(Modbus, TenPymodbusClientsShareOneConnectionToADevice) {
  const std::string address = free_address();
  const Peer device(modbus_peer("device", address), address);
  const Example culvert("modbus-sharing.yaml", {{"MODBUS_DEVICE", address}});
  EXPECT_EQ(output_of(modbus_peer("clients", culvert.address("MODBUS_LISTEN"))), "200 of 200 right\n");
  EXPECT_EQ(culvert.server("device", address)["connects"], "1");
}

}  // namespace
}  // namespace culvert::test
