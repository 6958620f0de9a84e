#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace culvert::sim {
namespace {

std::string mirroring_to(const std::string& server, const std::string& keys = "") {
  return "upstreams: {m: {servers: [" + server + "], " + keys + "}}\n" +
         "listeners: {main: {listen: 127.0.0.1:9000, pipeline: [decode: line, mirror: {to: m}, echo]}}";
}

TEST(Mirroring, ADrainedServerThatIsBehindGetsWhatItWasDealt) {
  World world(mirroring_to("127.0.0.1:7101"));
  world.kernel.queue_size = 16;
  world.listen("127.0.0.1:7101");
  Peer& client = world.connect();
  client.send("\n");
  Peer& server = world.accept("127.0.0.1:7101");
  server.reads = false;
  client.send(std::string(999, '\n'));
  world.settle();
  world.set_drain("m", "127.0.0.1:7101", Drain::gently);
  client.send("late\n");
  world.advance(1s);
  server.reads = true;
  world.settle();
  EXPECT_EQ(server.received, std::string(1000, '\n'));
  EXPECT_EQ(server.end, Peer::End::fin);
}

TEST(Mirroring, BytesDoNotGoOnToAnotherConnectionAfterAServersFin) {
  World world("listeners: {main: {listen: 127.0.0.1:9000, pipeline: [mirror: {to: 127.0.0.1:7101}, echo]}}");
  world.kernel.queue_size = 4;
  world.listen("127.0.0.1:7101");
  Peer& client = world.connect();
  Peer& server = world.accept("127.0.0.1:7101");
  client.send("enough to show that it reads");
  world.advance(1s);
  server.reads = false;
  client.send("more than its buffers hold");
  world.settle();
  server.finish();
  world.advance(2s);
  client.send("more");
  world.advance(2s);
  EXPECT_EQ(world.try_accept("127.0.0.1:7101"), nullptr);
}

TEST(Mirroring, CountsWhatAVanishedServerHadAcknowledged) {
  World world(mirroring_to("127.0.0.1:7101"));
  world.listen("127.0.0.1:7101");
  Peer& client = world.connect();
  client.send("copy\n");
  world.accept("127.0.0.1:7101").vanish();
  client.finish();
  world.advance(10s);
  EXPECT_EQ(world.lost("m"), 1U);
}

TEST(Mirroring, WaitsForTheFirstCheckOfEachServerThatAReloadBrings) {
  World world(mirroring_to("127.0.0.1:7101", "health: true"));
  Peer& client = world.connect();
  for (const std::string address : {"127.0.0.1:7102", "127.0.0.1:7103"}) {
    world.kernel.set_port(address, FakeKernel::Port::silent);
    world.reload(mirroring_to(address, "health: true"));
    client.send("copy\n");
    world.advance(100ms);
    world.listen(address);
    world.advance(1min);
    std::string received;
    while (Peer* peer = world.try_accept(address)) {
      peer->pump();
      received += peer->received;
    }
    EXPECT_EQ(received, "copy\n") << address;
  }
}

}  // namespace
}  // namespace culvert::sim
