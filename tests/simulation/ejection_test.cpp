// Servers that accept connections, but take no traffic.

#include <gmock/gmock.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

// Has a new client send `request` every 100 ms, and gives the whole seconds between the connections that come to the
// first server. `serve` gets each of those. The second server echoes.
std::vector<int64_t> gaps_between_dials(World& world, const std::string& request, Duration length,
                                        const std::function<void(Peer&)>& serve) {
  world.listen(kFirst);
  world.listen(kSecond);
  std::vector<int64_t> gaps;
  std::vector<Peer*> echoing;
  std::optional<TimePoint> last;
  for (const TimePoint end = world.now + length; world.now < end; world.advance(100ms)) {
    Peer& client = world.connect();
    client.send(request);
    client.finish();
    world.settle();
    while (Peer* peer = world.try_accept(kFirst)) {
      if (last) gaps.push_back((world.now - *last) / 1s);
      last = world.now;
      serve(*peer);
    }
    while (Peer* peer = world.try_accept(kSecond)) echoing.push_back(peer);
    for (Peer* peer : echoing) peer->send(peer->take());
    world.peers.remove_if([](Peer& peer) { return peer.end != Peer::End::open && (peer.close(), true); });
  }
  return gaps;
}

const std::string kOneAtATime = "mode: multiplex, match: order, reply_timeout: 200ms";

TEST(Ejection, ThreeEarlyClosesPutAServerDownForLongerEachTime) {
  World world(lines_to(kBoth, "mode: spread, match: none"));
  EXPECT_THAT(gaps_between_dials(world, "a\nb\n", 110s, [](Peer& server) { server.close(); }),
              testing::ElementsAre(0, 0, 3, 6, 12, 24, 30, 30));
  EXPECT_EQ(world.lost("u"), 0U);
}

TEST(Ejection, ThreeTimeoutsInSilencePutAServerDownForLongerEachTime) {
  World world(lines_to(kBoth, kOneAtATime));
  EXPECT_THAT(gaps_between_dials(world, "a\n", 25s, [](Peer&) {}), testing::ElementsAre(0, 0, 3, 6, 12));
}

TEST(Ejection, TimeoutsNeverPutDownTheLastServerThatIsUp) {
  World world(lines_to(kFirst, kOneAtATime));
  EXPECT_THAT(gaps_between_dials(world, "a\n", 10s, [](Peer&) {}),
              testing::AllOf(testing::SizeIs(testing::Gt(5)), testing::Each(0)));
}

TEST(Ejection, TimeoutsNeverPutDownAModbusServer) {
  World world("upstreams: {u: {servers: [" + kBoth + "]}}\n" +
              "listeners: {main: {listen: 127.0.0.1:9000, pipeline: [decode: modbus, "
              "forward: {to: u, mode: multiplex, match: id, reply_timeout: 200ms}]}}");
  const std::string write_register("\0\1\0\0\0\6\1\6\0\0\0\1", 12);
  EXPECT_THAT(gaps_between_dials(world, write_register, 10s, [](Peer&) {}),
              testing::AllOf(testing::SizeIs(testing::Gt(5)), testing::Each(0)));
}

}  // namespace
}  // namespace culvert::sim
