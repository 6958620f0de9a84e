#include <gmock/gmock.h>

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

// Reads the first register once, or writes it. Gives what mbpoll prints.
std::string mbpoll(const std::string& address, int unit, const std::string& value = "") {
  Command command{"mbpoll", "-1", "-o", "10", "-a", std::to_string(unit), "-p", port_of(address), "127.0.0.1"};
  if (!value.empty()) command.push_back(value);
  const Result result = run(command);
  return result.out + result.err;
}

TEST(Modbus, TheGatewayRecipeRoutesTranslatesAndGuards) {
  using testing::HasSubstr;
  const std::string tcp = free_address(), serial = free_address();
  Peer inverter(modbus_peer("device", tcp), tcp);
  const Peer meter(modbus_peer("rtu_device", serial), serial);
  const Example culvert("modbus-gateway.yaml", {{"MODBUS_INVERTER", tcp}, {"MODBUS_SERIAL", serial}});
  const std::string control = culvert.address("MODBUS_LISTEN"), read_only = culvert.address("MODBUS_READ_ONLY_LISTEN");
  for (const int unit : {1, 100}) {
    EXPECT_THAT(mbpoll(control, unit, std::to_string(7000 + unit)), HasSubstr("Written 1"));
    EXPECT_THAT(mbpoll(read_only, unit, "5"), HasSubstr("Illegal function"));
  }
  EXPECT_THAT(mbpoll(read_only, 1), HasSubstr("7001"));
  EXPECT_THAT(mbpoll(read_only, 100), HasSubstr("7100"));
  EXPECT_THAT(mbpoll(control, 50), HasSubstr("Illegal function"));
  EXPECT_THAT(mbpoll(control, 2), HasSubstr("Target device failed to respond"));

  inverter.stop();
  const Peer restarted(modbus_peer("device", tcp), tcp);
  EXPECT_THAT(mbpoll(control, 100), HasSubstr("[1]: \t0"));
}

TEST(Modbus, PymodbusClientsThatSpeakRtuShareATcpDevice) {
  const std::string address = free_address();
  const Peer device(modbus_peer("device", address), address);
  const Culvert culvert(
      config_with({.servers = {address},
                   .pipeline = "[decode: modbus_rtu, forward: {to: pool, mode: multiplex, encode: modbus}]"}));
  EXPECT_EQ(output_of(modbus_peer("rtu_clients", culvert.address())), "200 of 200 right\n");
}

}  // namespace
}  // namespace culvert::test
