// What lives through an upgrade from 0.1.0 in every mode.
#include <algorithm>
#include <atomic>
#include <list>

#include "tests/release/upgrade.h"

namespace culvert::test {
namespace {

// Clients put a length of two bytes before each message, and servers repeat what they get.
struct Mode {
  std::string name;
  std::string forward{};  // more keys
  std::string upstream{};
  size_t server_length_bytes = 2;
  bool decodes = true;

  std::string pipeline() const {
    const std::string encode = server_length_bytes == 2 ? "" : ", encode: {length_field: {length_bytes: 4}}";
    return "[" + std::string(decodes ? "decode: {length_field: {length_bytes: 2}}, " : "") + "forward: {to: pool" +
           forward + "}" + encode + "]";
  }
  std::string config(const std::string& server) const {
    return config_with({.servers = {server}, .upstream = upstream, .pipeline = pipeline()});
  }
};

std::ostream& operator<<(std::ostream& out, const Mode& mode) { return out << mode.name; }

const std::vector<Mode> kModes{
    {.name = "Bytes", .decodes = false},
    {.name = "Framed"},
    {.name = "Translated", .server_length_bytes = 4},
    {.name = "Spread", .forward = ", mode: spread"},
    {.name = "SpreadByKey", .forward = ", mode: spread", .upstream = "balance: hash, key: {offset: 0, bytes: 3}"},
    {.name = "MultiplexByOrder", .forward = ", mode: multiplex, match: order"},
    {.name = "MultiplexOnOneConnection", .forward = ", mode: multiplex, match: order, connections: 1"},
    {.name = "MultiplexById", .forward = ", mode: multiplex, match: {id: {offset: 2, bytes: 2}}, connections: 1"},
};

// Large and of many sizes, so that a full path most likely ends inside one.
std::string large_frames() {
  std::string frames;
  for (size_t index = 0; index < 101; ++index) frames += prefixed(pattern(20'000 + 7 * index, frames.size()));
  return frames;
}

class FromReleaseInEveryMode : public testing::TestWithParam<std::tuple<Mode, Upgrades>> {
 protected:
  static const Mode& mode() { return std::get<Mode>(GetParam()); }
  void upgrade() const { upgrade_fully(culvert_, std::get<Upgrades>(GetParam())); }

  // The frame that carries `message` to the server. Its first two bytes may have become an id.
  static std::string read_request(Socket& server, const std::string& message) {
    std::string frame = server.read(mode().server_length_bytes + message.size());
    EXPECT_TRUE(frame.ends_with(message.substr(2))) << frame;
    return frame;
  }

  void expect_reply(const std::string& message) { EXPECT_EQ(client_.read(2 + message.size()), prefixed(message)); }

  // One more exchange would show anything that was repeated, and a server that was dialled again.
  void expect_to_go_on(Socket& server) {
    client_.send(prefixed("the last"));
    server.send(read_request(server, "the last"));
    expect_reply("the last");
  }

  Acceptor acceptor_;
  ReleasedCulvert culvert_{mode().config(acceptor_.address())};
  Socket client_ = culvert_.connect();
};

TEST_P(FromReleaseInEveryMode, AnIdleConnectionGoesOn) {
  client_.send(prefixed("first"));
  Socket server = acceptor_.accept();
  server.send(read_request(server, "first"));
  expect_reply("first");
  upgrade();
  expect_to_go_on(server);
}

TEST_P(FromReleaseInEveryMode, AHalfReadRequestIsFinished) {
  const std::string cut = prefixed("cut in two");
  client_.send(prefixed("in flight") + cut.substr(0, 6));
  Socket server = acceptor_.accept();
  const std::string in_flight = read_request(server, "in flight");
  upgrade();
  client_.send(cut.substr(6));
  server.send(in_flight + read_request(server, "cut in two"));
  expect_reply("in flight");
  expect_reply("cut in two");
  expect_to_go_on(server);
}

TEST_P(FromReleaseInEveryMode, AHalfReadReplyIsFinished) {
  client_.send(prefixed("whole") + prefixed("cut in two"));
  Socket server = acceptor_.accept();
  const std::string whole = read_request(server, "whole");
  const std::string cut = read_request(server, "cut in two");
  server.send(whole + cut.substr(0, 7));
  expect_reply("whole");
  upgrade();
  server.send(cut.substr(7));
  expect_reply("cut in two");
  expect_to_go_on(server);
}

TEST_P(FromReleaseInEveryMode, AHalfClosedClientGetsItsReplyAndThenAFin) {
  client_.send(prefixed("request"));
  client_.finish();
  Socket server = acceptor_.accept();
  const std::string request = read_request(server, "request");
  upgrade();
  server.send(request);
  if (!contains(mode().forward, "multiplex")) {
    EXPECT_EQ(server.wait_end(), End::fin);
    server.finish();
  }
  EXPECT_EQ(client_.read_all(), prefixed("request"));
  EXPECT_EQ(client_.end(), End::fin);
  EXPECT_EQ(culvert_.close_reason(), "closed");
}

TEST_P(FromReleaseInEveryMode, UnsentRequestsArriveOnceAndInOrder) {
  std::string rest;
  const std::string due = fill_path(client_, large_frames(), rest);
  Socket server = acceptor_.accept();
  upgrade();
  const Background serving([&] { echo(server); });
  const Background sending([&] { client_.send(rest); });
  EXPECT_TRUE(client_.read(due.size()) == due);
  server.interrupt();
}

TEST_P(FromReleaseInEveryMode, UnsentRepliesArriveOnceAndInOrder) {
  client_.send(prefixed("first"));
  Socket server = acceptor_.accept();
  const Background serving([&] { echo(server); });
  expect_reply("first");
  std::string rest;
  const std::string due = fill_path(client_, large_frames(), rest);
  upgrade();
  const Background sending([&] { client_.send(rest); });
  EXPECT_TRUE(client_.read(due.size()) == due);
  server.interrupt();
}

INSTANTIATE_TEST_SUITE_P(, FromReleaseInEveryMode, testing::Combine(testing::ValuesIn(kModes), kOnceAndTwice));

// Spread keeps order only on one server, so each mode has one.
TEST(FromReleaseUnderLoad, AllModesAtOnceLoseNothing) {
  std::list<Server> servers;
  std::vector<std::string> names{"echo"};
  std::string listeners = "listeners:\n  echo: {listen: @echo, pipeline: [echo]}\n";
  std::string upstreams = "upstreams:\n";
  for (const Mode& mode : kModes) {
    const std::string name = names.emplace_back("mode" + std::to_string(names.size()));
    std::string pipeline = mode.pipeline();
    pipeline.replace(pipeline.find("pool"), 4, name);
    listeners += "  " + name + ": {listen: @" + name + ", pipeline: " + pipeline + "}\n";
    upstreams += "  " + name + ": {servers: [" + servers.emplace_back(echo).address() + "], " + mode.upstream + "}\n";
  }
  const ReleasedCulvert culvert(listeners + upstreams);

  // More than move in one batch.
  constexpr size_t kClientsOfEach = 20;
  std::vector<std::atomic<size_t>> rounds(names.size());
  std::atomic<bool> done = false;
  const auto talk = [&](size_t index) {
    std::vector<Socket> clients;
    while (clients.size() < kClientsOfEach) clients.push_back(culvert.connect(names[index]));
    for (std::atomic<size_t>& round = rounds[index]; !done; ++round) {
      const auto frames_of = [&](const Socket& client) {
        const std::string label = client.local_address() + " " + std::to_string(round);
        return prefixed("first " + label) + prefixed("second " + label + pattern(round % 50 * 100));
      };
      for (Socket& client : clients) client.send(frames_of(client));
      for (Socket& client : clients) ASSERT_EQ(client.read(frames_of(client).size()), frames_of(client)) << index;
    }
  };
  const auto all_make_progress = [&] {
    return std::ranges::all_of(rounds, [](const std::atomic<size_t>& round) {
      return eventually([&round, wanted = round + 2] { return round >= wanted; });
    });
  };

  const Background traffic([&] { in_parallel(static_cast<int>(names.size()), talk); });
  const std::shared_ptr<void> stop_traffic(nullptr, [&](void*) { done = true; });
  for (int count = 0; count < 2; ++count) {
    ASSERT_TRUE(all_make_progress());
    upgrade_fully(culvert, Upgrades::once);
  }
  EXPECT_TRUE(all_make_progress());
  for (const Server& server : servers) EXPECT_LE(server.accepted(), kClientsOfEach);
  EXPECT_EQ(servers.back().accepted(), 1);
}

}  // namespace
}  // namespace culvert::test
