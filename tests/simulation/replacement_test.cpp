// Links that culvert itself gives up. That says nothing against their servers.

#include <gtest/gtest.h>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

TEST(ReplacedLink, IsDialledAgainAtOnceThoughItCarriedNothing) {
  const auto signing_on_as = [](const std::string& name) {
    return lines_to(kFirst, "mode: multiplex, match: order", "link: {open: [{send: " + name + ", expect: OK}]}");
  };
  World world(signing_on_as("old"));
  world.listen(kFirst);
  world.connect().send("1\n");
  Peer& server = world.accept(kFirst);
  world.reload(signing_on_as("new"));
  server.send("OK\n");
  world.settle();
  ASSERT_EQ(server.end, Peer::End::fin);
  server.close();
  EXPECT_EQ(world.accept(kFirst).received, "new\n");
}

}  // namespace
}  // namespace culvert::sim
