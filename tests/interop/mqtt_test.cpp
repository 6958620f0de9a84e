#include <list>
#include <set>

#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

std::string mosquitto_client(const std::string& program, const std::string& address, Command options) {
  options.insert(options.begin(), {program, "-h", "127.0.0.1", "-p", port_of(address), "-t", "broker", "-q", "1"});
  return output_of(options);
}

TEST(Mosquitto, AClientIdKeepsItsBrokerInEveryVersionAndClientsWithNoneTakeTurns) {
  const TempDir dir;
  std::list<Peer> brokers;
  for (const std::string& address : {free_address(), free_address()}) {
    const std::string settings = "listener " + port_of(address) + " 127.0.0.1\nallow_anonymous true\n";
    brokers.emplace_back(Command{"/usr/sbin/mosquitto", "-c", dir.write(address, settings)}, address);
    mosquitto_client("mosquitto_pub", address, {"--retain", "-m", address});
  }
  const Culvert culvert(R"(
upstreams:
  any: {servers: [@a, @b]}
  sticky: {servers: [@a, @b], balance: hash, key: mqtt.client_id}
listeners:
  main:
    listen: @main
    routes: [{when: {mqtt.client_id: ""}, pipeline: [decode: mqtt, forward: {to: any}]}]
    pipeline: [decode: mqtt, forward: {to: sticky}]
)",
                        {{"a", brokers.front().address}, {"b", brokers.back().address}});
  const auto broker_of = [&](Command options) {
    options.insert(options.end(), {"-C", "1"});
    return mosquitto_client("mosquitto_sub", culvert.address(), options);
  };

  std::set<std::string> used;
  for (int device = 0; device < 4 || (used.size() < 2 && device < 64); ++device) {
    const std::string id = "device-" + std::to_string(device);
    const std::string broker = broker_of({"-V", "311", "-i", id});
    EXPECT_EQ(broker_of({"-V", "31", "-i", id}), broker);
    EXPECT_EQ(broker_of({"-V", "5", "-i", id, "-u", "user", "--will-topic", "gone", "-D", "connect", "user-property",
                         "site", std::string(200, 'x')}),
              broker);
    used.insert(broker);
  }
  EXPECT_EQ(used.size(), 2);
  EXPECT_NE(broker_of({"-V", "5"}), broker_of({"-V", "311"}));
}

}  // namespace
}  // namespace culvert::test
