// Routes with several outlets, with a step that answers, or with a server that the first message picks.

#include <gtest/gtest.h>

#include <set>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

class TwoForwards : public testing::Test {
 protected:
  Stepped world{
      "decode: line, {when: {message: {prefix: r}}, reply: '%{message}'}, "
      "{when: {message: '1'}, forward: {to: v, match: order}}, forward: {to: u, match: order}"};
  Peer& client = world.client;
};

TEST_F(TwoForwards, AServerIsDialledOnlyForItsFirstMessage) {
  client.send("1\n");
  EXPECT_EQ(world.accept(kSecond).received, "1\n");
  EXPECT_EQ(world.try_accept(kFirst), nullptr);
}

TEST_F(TwoForwards, TheClientEndsWithEitherServer) {
  client.send("1\n");
  Peer& server = world.accept(kSecond);
  server.send("last\n");
  server.finish();
  world.advance(2s);
  EXPECT_EQ(client.received, "last\n");
  EXPECT_EQ(client.end, Peer::End::fin);
}

TEST_F(TwoForwards, AnswersThatWaitForASilentServerStopTheClientInsteadOfPilingUp) {
  client.send("0\n");
  for (int count = 0; count < 8192; ++count) client.send(std::string(1023, 'r') + "\n");
  Peer& silent = world.accept(kFirst);
  EXPECT_EQ(client.received, "");
  EXPECT_GT(client.unsent(), 6 * kMiB);
  silent.send("0\n");
  world.settle();
  EXPECT_EQ(client.received.size(), 2 + 8 * kMiB);
}

std::string kilobyte_lines(size_t count) {
  std::string lines;
  for (size_t number = 0; number < count; ++number) lines += fmt::format("{:1023}\n", number);
  return lines;
}

class CopyToADownServer : public testing::TestWithParam<std::string> {
 protected:
  // The copy must get them all once its server is back.
  void expect_wait(World& world, Peer& sender) {
    sender.send(lines_);
    world.advance(1min);
    EXPECT_GT(sender.unsent(), lines_.size() / 2);
    world.listen(kSecond);
    world.advance(5s);
    EXPECT_TRUE(gather(world, kSecond) == lines_);
    EXPECT_EQ(world.lost("v"), 0U);
  }

  const std::string copy_ = "decode: line, copy: {to: v, mode: " + GetParam() + "}";
  const std::string lines_ = kilobyte_lines(4096);
};

TEST_P(CopyToADownServer, MakesTheClientWait) {
  Stepped world(copy_ + ", drop: true");
  world.kernel.set_port(kSecond, FakeKernel::Port::refusing);
  expect_wait(world, world.client);
}

TEST_P(CopyToADownServer, OfRepliesMakesTheServerWait) {
  Stepped world("decode: line, forward: {to: u}", copy_);
  world.kernel.set_port(kSecond, FakeKernel::Port::refusing);
  expect_wait(world, world.accept(kFirst));
}

INSTANTIATE_TEST_SUITE_P(Modes, CopyToADownServer, testing::Values("connection", "spread", "multiplex"));

// Its outlet is opened while the others are being gone through.
TEST(CopyOfReplies, MayBeginAmongSeveralForwards) {
  Stepped world(
      "decode: line, {when: {message: a}, forward: {to: u, match: order}}, "
      "{when: {message: b}, forward: {to: u, mode: spread}}, forward: {to: u}",
      "decode: line, copy: {to: v}");
  for (const Bytes line : {"c\n", "b\n", "a\n"}) world.client.send(line);
  world.settle();
  std::vector<Peer*> servers;
  while (Peer* server = world.try_accept(kFirst)) servers.push_back(server);
  world.settle();
  for (Peer* server : servers) server->send(server->received == "c\n" ? "" : "x\n");
  world.advance(kProbation);
  EXPECT_EQ(world.client.received, "x\nx\n");
  EXPECT_EQ(gather(world, kSecond), "x\nx\n");
}

TEST(CopyOfReplies, KeepsItsLinkAfterTheClientsFin) {
  Stepped world("decode: line, forward: {to: u}", "decode: line, copy: {to: v}");
  world.client.finish();
  Peer& server = world.accept(kFirst);
  server.send("1\n");
  const Peer& copy = accept_one_way(world, kSecond);
  server.send("2\n");
  server.finish();
  world.advance(kProbation);
  EXPECT_EQ(copy.received, "1\n2\n");
  EXPECT_EQ(copy.end, Peer::End::fin);
}

// Which of the two servers gets each of twelve keys, as the first message of a client of its own.
std::string servers_of_keys(const std::string& mode, bool upgrades) {
  World world(fmt::format("upstreams: {{u: {{servers: [{}], balance: hash, key: device}}}}\n"
                          "listeners: {{main: {{listen: 127.0.0.1:9000, pipeline: [decode: line, "
                          "fields: {{device: {{split: ' ', index: 1}}}}, forward: {{to: u, mode: {}}}]}}}}",
                          kBoth, mode),
              2);
  std::string servers;
  for (int key = 0; key < 12; ++key) {
    for (const std::string& address : {kFirst, kSecond}) world.kernel.set_port(address, FakeKernel::Port::silent);
    Peer& client = world.connect();
    const std::string sent = fmt::format("login d{0}\nlogin d{1}\n", key, mode == "spread" ? key : key + 1);
    for (const Bytes part : {Bytes(sent).substr(0, 7), Bytes(sent).substr(7)}) {
      client.send(part);
      world.settle();
      if (upgrades) world.upgrade();
    }
    for (const std::string& address : {kFirst, kSecond}) world.listen(address);
    world.settle();
    const std::string first = gather(world, kFirst);
    EXPECT_EQ(first + gather(world, kSecond), sent);
    servers += first.empty() ? '2' : first == sent ? '1' : '?';
  }
  return servers;
}

TEST(KeyedConnection, GoesToTheServerOfItsFirstMessagesKey) {
  const std::string expected = servers_of_keys("spread", false);
  EXPECT_EQ(std::set(expected.begin(), expected.end()), (std::set{'1', '2'}));
  EXPECT_EQ(servers_of_keys("connection", false), expected);
  EXPECT_EQ(servers_of_keys("connection", true), expected);
}

TEST(RouteWithWhen, GivesOneAnswerHoweverTheFirstMessageIsSplit) {
  World world(
      "listeners: {main: {listen: 127.0.0.1:9000, pipeline: [decode: line, reply: other], routes: ["
      "{when: {message: 'ab'}, pipeline: [decode: line, reply: 'line %{message}']}, "
      "{when: {json.t: x}, pipeline: [decode: json, reply: '[\"%{json.t}\"]']}]}}");
  const std::vector<std::pair<Bytes, Bytes>> answers{{"ab\r\ncd\n", "line ab\r\nline cd\n"},
                                                     {"abc\nab\n", "other\nother\n"},
                                                     {"{\"s\":\"}\",\n\"t\":\"x\"}", "[\"x\"]\n"},
                                                     {"{\"t\":\"xy\"}\n{\"t\":\"x\"}\n", "other\nother\n"}};
  for (const auto& [sent, answer] : answers) {
    for (size_t cut = 0; cut < 2 * sent.size(); ++cut) {
      Peer& client = world.connect();
      client.send(sent.substr(0, cut / 2));
      world.settle();
      if (cut % 2 == 1) world.upgrade();
      client.send(sent.substr(cut / 2));
      world.settle();
      EXPECT_EQ(client.received, answer) << sent << " cut at " << cut / 2;
      client.close();
    }
  }
}

}  // namespace
}  // namespace culvert::sim
