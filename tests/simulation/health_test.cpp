#include <fmt/core.h>
#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace culvert::sim {
namespace {

// Takes so long that all work which queues must then rest.
struct LongTurn final : Stage {
  Verdict process(Message& /*message*/, StageContext& /*context*/) override {
    CpuClock::advance(30ms);
    return Verdict::drop();
  }
};

TEST(TlsHealthCheck, DoesNotQueueWithOtherHandshakes) {
  const std::string server = "127.0.0.1:7001";
  World world(fmt::format("upstreams: {{u: {{servers: [{}], tls: {{ca: {}}}, health: {{interval: 1s}}}}}}\n"
                          "listeners: {{main: {{listen: 127.0.0.1:9000, pipeline: [decode: line, drop: x, echo]}}}}",
                          server, certificate_file()),
              1, [](const StageSpec&, const StageEnvironment&) { return copies_of(LongTurn()); });
  Peer& client = world.connect();
  world.advance(999ms);  // the first check is refused
  world.listen(server, TlsVersion::v1_3);
  client.send("x\n");
  client.pump();
  world.kernel.carry();
  ASSERT_TRUE(world.run_turns());
  world.now += 1ms;
  const Peer& check = world.accept(server);
  world.settle();
  EXPECT_FALSE(check.is_handshaking());
}

}  // namespace
}  // namespace culvert::sim
