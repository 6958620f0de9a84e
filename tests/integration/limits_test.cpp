#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class Protection : public ModeTest {
 protected:
  void start(const std::string& listener) {
    culvert_.configure(config_with({.servers = {server_.address()}, .listener = listener, .pipeline = pipeline()}));
    culvert_.start();
  }

  Server server_{answer_as("a")};
  Culvert culvert_;
};
IN_EVERY_MODE(Protection);

TEST_P(Protection, AllowRefusesAllOthersAndDenyWins) {
  start("allow: [127.0.0.0/28], deny: [127.0.0.9]");
  size_t index = 0;
  for (const std::string ip : {"127.0.0.9", "127.0.0.16"}) {
    EXPECT_EQ(culvert_.connect("main", ip).wait_end(), End::fin);
    Fields entry = culvert_.access_entry(index++);
    EXPECT_EQ(entry["reason"], "denied");
    EXPECT_TRUE(entry["client"].starts_with(ip + ":"));
  }
  EXPECT_EQ(who_answers(culvert_, "127.0.0.9"), "");
  EXPECT_EQ(who_answers(culvert_, "127.0.0.15"), "a");
}

TEST_P(Protection, PastMaxConnectionsClientsWaitTheirTurn) {
  start("max_connections: 3");
  std::vector<Socket> clients;
  for (int count = 0; count < 5; ++count) clients.emplace_back(culvert_.connect()).send("x\n");
  for (int index = 0; index < 3; ++index) ASSERT_EQ(clients[index].read_line(), "a x\n");
  EXPECT_TRUE(clients[3].quiet());
  clients[0].close();
  EXPECT_EQ(clients[3].read_line(), "a x\n");
  EXPECT_TRUE(clients[4].quiet());
}

TEST_P(Protection, TheLimitPerClientCountsOverWorkersAndSparesOthers) {
  start("max_connections_per_client: 2");
  Socket first = culvert_.connect(), second = culvert_.connect();
  ASSERT_EQ(who_answers(first), "a");
  ASSERT_EQ(who_answers(second), "a");
  EXPECT_EQ(culvert_.connect().wait_end(), End::fin);
  EXPECT_EQ(culvert_.close_reason(), "client_limit");
  EXPECT_EQ(who_answers(culvert_, "127.0.0.2"), "a");
  first.close();
  ASSERT_TRUE(culvert_.settles_at(1));
  EXPECT_EQ(who_answers(culvert_), "a");
}

TEST(Limits, AFullListenerDoesNotHoldUpAnother) {
  const Culvert culvert(R"(
listeners:
  main: {listen: @main, max_connections: 1, pipeline: [echo]}
  other: {listen: @other, pipeline: [echo]})");
  const Socket first = culvert.connect(), waiting = culvert.connect();
  EXPECT_EQ(culvert.connect("other").ask("x\n"), "x\n");
}

TEST(Limits, ThousandsOfRulesAndRoutesAreAllHeeded) {
  std::string deny, routes;
  for (int number = 0; number < 2000; ++number) {
    deny += "127.1." + std::to_string(number / 100) + "." + std::to_string(number % 100) + ", ";
    routes += "{prefix: 'r" + std::to_string(number) + ".', pipeline: [echo]}, ";
  }
  const Culvert culvert(config_with({.listener = "deny: [" + deny + "], routes: [" + routes + "]", .pipeline = ""}));
  EXPECT_EQ(culvert.connect("main", "127.1.19.100").ask("r1999.\n"), "r1999.\n");
  EXPECT_EQ(culvert.connect("main", "127.1.19.99").ask("r1999.\n"), "");
  EXPECT_EQ(culvert.connect().ask("r2000.\n"), "");
}

}  // namespace
}  // namespace culvert::test
