// Routes with several outlets, and with a stage that answers.

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/simulation/fixtures.h"

namespace culvert::sim {
namespace {

using OutletMode = culvert::Mode;

// The outlets' servers: two that answer, and one that gets a copy of everything.
const std::array<std::string, 3> kOutletServers{"127.0.0.1:7001", "127.0.0.1:7002", "127.0.0.1:7003"};

// A message's first byte says where it goes: to outlet 0 or 1, or with `r` straight back.
class Router final : public Stage {
 public:
  Verdict process(Message& message, StageContext& /*context*/) override {
    return message.bytes()[0] == 'r' ? Verdict::reply() : Verdict::forward(message.bytes()[0] - '0');
  }
};

struct Layout {
  std::array<OutletMode, 3> modes{};
  std::optional<uint32_t> connections{};
  bool is_ordered = true;
  bool copy_is_one_way = false;
  std::string request_limit{};
  std::string reply_limit{};

  // The two mirrors name the upstreams, and extension() makes a second forward and a copy of them.
  std::string yaml() const {
    return fmt::format(
        "listeners: {{main: {{listen: 127.0.0.1:9000, reply_pipeline: [decode: line{}], pipeline: "
        "[decode: line, mirror: {{to: {}}}, mirror: {{to: {}}}, {}forward: {{to: {}}}]}}}}",
        reply_limit, kOutletServers[1], kOutletServers[2], request_limit, kOutletServers[0]);
  }

  Extension extension() const {
    const auto amend = [layout = *this](Spec& spec) {
      auto listener = std::make_shared<ListenerSpec>(*spec.listeners.at(0));
      RouteSpec& route = listener->fallback.value();
      for (size_t index = 0; index < layout.modes.size(); ++index) {
        OutletSpec& outlet = route.outlets.at(index);
        outlet.mode = layout.modes[index];
        outlet.role = index < 2 ? OutletSpec::Role::forward : OutletSpec::Role::copy;
        outlet.multiplex = {.connections = layout.connections, .max_in_flight = 4, .reply_timeout = 1h};
      }
      if (layout.copy_is_one_way) route.outlets[2].match = Match::none;
      std::rotate(route.requests.stages.begin(), route.requests.stages.begin() + 1, route.requests.stages.end());
      route.replies_in_order = layout.is_ordered;
      spec.listeners = {listener};
    };
    const auto compile = [](const StageSpec& stage, const StageEnvironment& environment) {
      return stage == StageSpec(CopySpec{1}) ? copies_of(Router(), {.answers = true})
                                             : compile_stage(stage, environment);
    };
    return {amend, compile};
  }
};

Layout draw_layout(Random& random) {
  Layout layout;
  for (OutletMode& mode : layout.modes)
    mode = random.pick({OutletMode::connection, OutletMode::spread, OutletMode::multiplex});
  if (random.one_in(2)) layout.connections = 1 + random.below(2);
  layout.is_ordered =
      layout.modes[0] != OutletMode::spread && layout.modes[1] != OutletMode::spread && !random.one_in(4);
  layout.copy_is_one_way = random.one_in(2);
  if (random.one_in(3)) layout.request_limit = "rate_limit: {messages: 50}, ";
  if (random.one_in(3)) layout.reply_limit = ", rate_limit: {messages: 30}";
  return layout;
}

std::vector<std::string> sorted_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = std::min(text.find('\n', at), text.size() - 1) + 1;
    lines.push_back(text.substr(at, end - at));
  }
  std::ranges::sort(lines);
  return lines;
}

// Clients talk to echoing servers, through stalls and upgrades.
class Conversation {
 public:
  explicit Conversation(uint64_t seed)
      : random_(seed),
        layout_(draw_layout(random_)),
        world_(layout_.yaml(), 1 + random_.below(3), layout_.extension()) {
    world_.kernel.queue_size = 4 << random_.below(8);
    for (const std::string& address : kOutletServers) world_.listen(address);
    while (clients_.size() < 3) clients_.emplace_back(&world_.connect(), "");
  }

  void run() {
    for (size_t count = 0; count < 200; ++count) {
      if (random_.one_in(2)) send(random_.below(clients_.size()), count);
      if (random_.one_in(8)) std::next(world_.peers.begin(), random_.below(world_.peers.size()))->reads ^= true;
      if (random_.one_in(20)) world_.bounce_batch();
      if (!world_.is_upgrading() && random_.one_in(40)) world_.begin_upgrade(1 + random_.below(3));
      step(&random_);
    }
    for (Peer& peer : world_.peers) peer.reads = true;
    for (const auto& client : clients_) client.first->finish();
    for (const TimePoint deadline = world_.now + 1min; !world_.is_idle() && world_.now < deadline;) step(nullptr);
    for (int count = 0; count < 500; ++count) step(nullptr);
  }

  void check() {
    ASSERT_TRUE(world_.is_idle()) << world_.describe();
    for (const auto& [peer, sent] : clients_) {
      EXPECT_EQ(peer->end, Peer::End::fin);
      EXPECT_EQ(sorted_lines(peer->received), sorted_lines(sent));
      EXPECT_TRUE(!layout_.is_ordered || peer->received == sent) << peer->received;
    }
    for (size_t server = 0; server < kOutletServers.size(); ++server) {
      std::string received;
      for (const Session& session : sessions_) received += session.server == server ? session.received : "";
      EXPECT_EQ(sorted_lines(received), sorted_lines(expected_[server])) << "server " << server;
      if (layout_.connections && layout_.modes[server] == OutletMode::multiplex) {
        EXPECT_LE(world_.kernel.most_open_to(kOutletServers[server]), *layout_.connections);
      }
    }
  }

 private:
  struct Session {
    size_t server;
    Peer* peer;
    std::string received{};
    size_t echoed = 0;
  };

  void send(size_t client, size_t number) {
    const char way = random_.pick({'0', '1', 'r'});
    const std::string line = fmt::format("{} {} {}\n", way, client, number);
    clients_[client].first->send(line);
    clients_[client].second += line;
    if (way != 'r') expected_[way - '0'] += line;
    expected_[2] += line;
  }

  void step(Random* chance) {
    for (size_t server = 0; server < kOutletServers.size(); ++server) {
      while (Peer* peer = world_.try_accept(kOutletServers[server])) sessions_.push_back({server, peer});
    }
    for (Peer& peer : world_.peers) peer.pump();
    for (Session& session : sessions_) {
      session.received += session.peer->take();
      const size_t whole = session.received.rfind('\n') + 1;
      session.peer->send(Bytes(session.received).substr(0, whole).substr(std::exchange(session.echoed, whole)));
      if (session.peer->saw_fin()) session.peer->finish();
    }
    world_.kernel.carry(chance);
    world_.run_turns(chance);
    if (world_.is_upgrading()) world_.move_batch();
    world_.now += 3ms;
  }

  Random random_;
  Layout layout_;
  World world_;
  std::vector<std::pair<Peer*, std::string>> clients_;  // with all that each has sent
  std::vector<Session> sessions_;
  std::array<std::string, 3> expected_;
};

TEST(Outlets, EveryMessageTakesItsWayOnceAndItsReplyComesBackWhole) {
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Conversation conversation(seed);
    conversation.run();
    conversation.check();
  }
}

class TwoForwards : public testing::Test {
 protected:
  TwoForwards() {
    for (const std::string& address : kOutletServers) world.listen(address);
  }

  const Layout layout{.modes = {OutletMode::connection, OutletMode::connection, OutletMode::multiplex},
                      .copy_is_one_way = true};
  World world{layout.yaml(), 1, layout.extension()};
  Peer& client = world.connect();
};

TEST_F(TwoForwards, AServerIsDialledOnlyForItsFirstMessage) {
  client.send("1\n");
  EXPECT_EQ(world.accept(kOutletServers[1]).received, "1\n");
  EXPECT_EQ(world.try_accept(kOutletServers[0]), nullptr);
}

TEST_F(TwoForwards, TheClientEndsWithEitherServer) {
  client.send("1\n");
  Peer& server = world.accept(kOutletServers[1]);
  server.send("last\n");
  server.finish();
  world.advance(2s);
  EXPECT_EQ(client.received, "last\n");
  EXPECT_EQ(client.end, Peer::End::fin);
}

TEST_F(TwoForwards, AnswersThatWaitForASilentServerStopTheClientInsteadOfPilingUp) {
  client.send("0\n");
  for (int count = 0; count < 8192; ++count) client.send(std::string(1023, 'r') + "\n");
  Peer& silent = world.accept(kOutletServers[0]);
  accept_one_way(world, kOutletServers[2]);
  EXPECT_EQ(client.received, "");
  EXPECT_GT(client.unsent(), 6 * kMiB);
  silent.send("0\n");
  world.settle();
  EXPECT_EQ(client.received.size(), 2 + 8 * kMiB);
}

}  // namespace
}  // namespace culvert::sim
