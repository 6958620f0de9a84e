#include <nlohmann/json.hpp>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

using nlohmann::json;

constexpr const char* kFiguresMetrics = "admin: {socket: admin.sock, metrics: @metrics}\n";

Server::Handler answer_after(Duration time) {
  return [time](Socket& socket) {
    for (std::string line = socket.read_line(); !line.empty(); line = socket.read_line()) {
      let_pass(time);
      socket.send(line);
    }
  };
}

json first_server_of(const Culvert& culvert, const std::string& upstream = "pool") {
  return culvert.status()["upstreams"][upstream]["servers"][0];
}

bool status_shows(const Culvert& culvert, const std::string& pointer, const json& value) {
  return eventually([&] { return culvert.status().at(json::json_pointer(pointer)) == value; });
}

std::string metrics_of(const Culvert& culvert) {
  Socket socket = culvert.connect("metrics");
  socket.send("GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
  return socket.read_all();
}

// As `kind messages/ended`.
std::string step_counts(const Culvert& culvert, size_t route = 0, const char* steps = "steps") {
  const json status = culvert.status();
  std::string text;
  for (const json& step : status["listeners"]["main"]["routes"][route][steps]) {
    text += (text.empty() ? "" : ", ") + step["kind"].get<std::string>() + ' ' + step["messages"].dump() + '/' +
            step["ended"].dump();
  }
  return text;
}

class ServerFigures : public ModeTest {};
IN_EVERY_MODE(ServerFigures);

TEST_P(ServerFigures, AreTheSameEverywhereAndOutlastReloadsAndUpgrades) {
  const Server server(answer_after(20ms));
  const Culvert culvert(config_with({.servers = {server.address()}, .pipeline = pipeline(), .top = kFiguresMetrics}));
  EXPECT_EQ(first_server_of(culvert)["reply_seconds"], (json{{"p50", nullptr}, {"p99", nullptr}}));
  Socket client = culvert.connect();
  for (int count = 0; count < 3; ++count) ASSERT_EQ(client.ask("four\n"), "four\n");
  culvert.must({"reload"});
  upgrade_fully(culvert);
  ASSERT_EQ(client.ask("four\n"), "four\n");

  ASSERT_TRUE(status_shows(culvert, "/upstreams/pool/servers/0/messages", 4)) << first_server_of(culvert);
  const json figures = first_server_of(culvert);
  EXPECT_EQ(figures["name"], server.address());
  EXPECT_EQ(figures["bytes"], 20);
  EXPECT_GE(figures["reply_seconds"]["p50"], 0.02);
  EXPECT_GE(figures["reply_seconds"]["p99"], figures["reply_seconds"]["p50"]);
  EXPECT_TRUE(status_shows(culvert, "/upstreams/pool/servers/0/backlog_bytes", 0));
  const std::string labels = R"({upstream="pool",server=")" + server.address() + '"';
  const std::string metrics = metrics_of(culvert);
  EXPECT_CONTAINS(metrics, "\nculvert_server_bytes_total" + labels + "} 20\n");
  EXPECT_CONTAINS(metrics, "\nculvert_server_reply_seconds" + labels + R"(,quantile="0.5"} )" +
                               figures["reply_seconds"]["p50"].dump() + '\n');
  EXPECT_CONTAINS(culvert.must({"status"}), " 4  20 B ");
}

TEST_P(ServerFigures, ShowTheBacklogOfAServerThatDoesNotReadUntilItIsGone) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .pipeline = pipeline()}));
  Socket client = culvert.connect();
  client.fill(std::string(60'000, 'x') + '\n');
  EXPECT_TRUE(eventually([&] { return first_server_of(culvert)["backlog_bytes"] > 0; }));
  culvert.must({"connections", "--close", "all"});
  culvert.must({"drain", "pool", acceptor.address(), "--close"});
  EXPECT_TRUE(status_shows(culvert, "/upstreams/pool/servers/0/backlog_bytes", 0));
  EXPECT_TRUE(status_shows(culvert, "/upstreams/pool/waiting", 0));
}

TEST(Figures, CountBytesThatAreSplicedOrMirrored) {
  const Server server(echo);
  const Server shadow(answer_after(0ms));
  const Culvert culvert(R"(
listeners:
  main: {listen: @main, pipeline: [forward: {to: @server}]}
  lines: {listen: @lines, pipeline: [decode: line, mirror: {to: @shadow}, echo]})",
                        {{"server", server.address()}, {"shadow", shadow.address()}});
  const std::string bulk(4'000'000, 'x');
  Socket client = culvert.connect();
  const Background sender([&] { client.send(bulk); });
  ASSERT_EQ(client.read(bulk.size()).size(), bulk.size());
  ASSERT_TRUE(eventually([&] { return first_server_of(culvert, server.address())["bytes"] == bulk.size(); }));
  EXPECT_EQ(first_server_of(culvert, server.address())["messages"], 0);
  EXPECT_TRUE(first_server_of(culvert, server.address())["reply_seconds"]["p50"].is_number());

  Socket other = culvert.connect("lines");
  other.ask("one\ntwo\n");
  EXPECT_TRUE(eventually([&] {
    const json figures = first_server_of(culvert, shadow.address());
    return figures["messages"] == 2 && figures["bytes"] == 8 && figures["reply_seconds"]["p50"].is_number();
  })) << first_server_of(culvert, shadow.address());
}

TEST(Figures, MessagesWaitAndAnErrorLastsUntilTheServerIsBack) {
  for (const std::string forward : {"mode: spread", "mode: spread, match: none", "mode: multiplex, match: order"}) {
    SCOPED_TRACE(forward);
    const std::string address = free_address();
    const Culvert culvert(config_with({.servers = {address},
                                       .upstream = "health: {interval: 50ms}",
                                       .pipeline = "[decode: line, forward: {to: pool, " + forward + "}]"}));
    ASSERT_TRUE(culvert.becomes("pool", address, "down"));
    Socket client = culvert.connect();
    client.send("one\ntwo\nthree\n");
    ASSERT_TRUE(status_shows(culvert, "/upstreams/pool/waiting", 3));
    EXPECT_CONTAINS(culvert.must({"status"}), "MESSAGES WAITING: pool 3\n");
    EXPECT_CONTAINS(first_server_of(culvert)["last_error_at"].get<std::string>(), "T");

    const Server server(echo, address);
    ASSERT_TRUE(culvert.becomes("pool", address, "up"));
    EXPECT_TRUE(status_shows(culvert, "/upstreams/pool/waiting", 0));
    EXPECT_TRUE(status_shows(culvert, "/upstreams/pool/servers/0/last_error", nullptr));
    EXPECT_EQ(first_server_of(culvert)["last_error_at"], nullptr);
  }
}

TEST(Figures, AQueuedMessageDoesNotAlsoCountAsWaiting) {
  const Culvert culvert(config_with({.servers = {free_address()},
                                     .upstream = "queue: {path: pool.queue}",
                                     .pipeline = "[decode: line, forward: {to: pool, mode: spread, match: none}]"}));
  Socket client = culvert.connect();
  client.send("one\ntwo\nthree\n");
  ASSERT_TRUE(status_shows(culvert, "/upstreams/pool/queued", 3));
  EXPECT_EQ(culvert.status()["upstreams"]["pool"]["waiting"], 0);
}

TEST(Figures, ALossKeepsItsTimeAndIsNotBlamedOnALaterUpgrade) {
  const Culvert culvert(
      config_with({.servers = {free_address()},
                   .pipeline = "[decode: line, forward: {to: pool, mode: spread, match: none, queue_timeout: 50ms}]"}));
  const auto last_lost_at = [&] { return culvert.status()["upstreams"]["pool"]["last_lost_at"]; };
  EXPECT_EQ(last_lost_at(), nullptr);
  Socket client = culvert.connect();
  client.send("one\n");
  ASSERT_TRUE(status_shows(culvert, "/upstreams/pool/lost", 1));
  const json time = last_lost_at();
  ASSERT_TRUE(time.is_string());
  EXPECT_CONTAINS(culvert.must({"status"}), "LOST: pool 1 (queue_timeout 1), the last at " + time.get<std::string>());

  culvert.must({"reload"});
  upgrade_fully(culvert);
  EXPECT_EQ(last_lost_at(), time);
  EXPECT_TRUE(culvert.logs("has finished; messages lost: 0;"));
}

class StepFigures : public testing::Test {
 protected:
  static std::string config(const std::string& first_step = "") {
    return kFiguresMetrics + std::string(R"(
upstreams: {pool: {servers: [@server]}}
listeners:
  main:
    listen: @main
    routes:
      - {source: 127.0.0.9, pipeline: [decode: line, echo]}
    pipeline:
      - decode: {line: {max_length: 20}}
      )") + first_step +
           R"(
      - drop: noise
      - {when: {message: hunter2}, reply: sesame}
      - {when: {size: {min: 6}}, delay: 1ms}
      - forward: {to: pool}
    reply_pipeline: [decode: line, keep: "."])";
  }

  Server server_{echo};
  Culvert culvert_{config(), {{"server", server_.address()}}};
};

TEST_F(StepFigures, AreOfEachRouteAndDirectionAndHoldNoSecret) {
  Socket client = culvert_.connect();
  ASSERT_EQ(client.ask("noise\nhunter2\n"), "sesame\n");
  ASSERT_EQ(client.ask("\nlong one\n"), "long one\n");
  culvert_.connect("main", "127.0.0.9").ask("other\n");
  EXPECT_EQ(step_counts(culvert_, 0), "decode 1/0, echo 1/1");
  EXPECT_EQ(step_counts(culvert_, 1), "decode 4/0, drop 1/1, reply 1/1, delay 1/0, forward 2/2");
  EXPECT_EQ(step_counts(culvert_, 1, "reply_steps"), "decode 2/0, keep 2/1");
  const json routes = culvert_.status()["listeners"]["main"]["routes"];
  EXPECT_EQ(routes[0]["connections"], 1);
  EXPECT_EQ(routes[1]["steps"][3]["when"], "size >= 6");
  EXPECT_EQ(routes[1]["steps"][4]["upstream"], "pool");
  for (const char* secret : {"hunter2", "sesame", "127.0.0.9"}) EXPECT_FALSE(contains(routes.dump(), secret)) << secret;
  EXPECT_CONTAINS(
      metrics_of(culvert_),
      R"(culvert_step_messages_total{listener="main",route="default",direction="request",step="2",kind="drop"} 1)");
  EXPECT_CONTAINS(culvert_.must({"status"}), "forward to pool");
  EXPECT_EQ(culvert_.access_entry()["route"], "1");
}

TEST_F(StepFigures, OutlastReloadsAndUpgrades) {
  Socket client = culvert_.connect();
  ASSERT_EQ(client.ask("noise\none\n"), "one\n");
  culvert_.reload(config("- drop: junk"));
  ASSERT_EQ(client.ask("noise\none\n"), "one\n");
  upgrade_fully(culvert_);
  ASSERT_EQ(client.ask("noise\none\n"), "one\n");
  EXPECT_EQ(step_counts(culvert_, 1), "decode 6/0, drop 0/0, drop 3/3, reply 0/0, delay 0/0, forward 3/3");
}

TEST_F(StepFigures, TapShowsWhichStepDropped) {
  Process tap(culvert_.command_line({"tap", "main", "--dropped", "--payload", "--count", "2"}));
  ASSERT_TRUE(eventually([&] { return contains(tap.err(), "tapping"); }));
  Socket client = culvert_.connect();
  client.ask("noise\n\none\n");
  EXPECT_EQ(tap.wait(), 0);
  EXPECT_CONTAINS(tap.out(), "request 5 B dropped by step 2 \"noise\"\n");
  EXPECT_CONTAINS(tap.out(), "reply   0 B dropped by step 2 \"\"\n");
}

TEST_F(StepFigures, ARawTapWritesWholeFramesAsClientsSentThem) {
  Process two(culvert_.command_line({"tap", "main", "--raw", "--count", "2"}));
  const Process all(culvert_.command_line({"tap", "main", "--raw"}));
  ASSERT_TRUE(eventually([&] { return contains(two.err(), "tapping") && contains(all.err(), "tapping"); }));
  EXPECT_TRUE(culvert_.logs("taps the payload of listener main"));
  Socket slow = culvert_.connect();
  ASSERT_EQ(slow.ask("noise\r\nheld \xff\nha"), "held \xff\n");
  culvert_.connect().ask("other\n");
  const std::string bad(30, 'x');
  slow.ask("lf\n" + bad);
  const std::string expected = "noise\r\nheld \xff\nother\nhalf\n" + bad;
  EXPECT_TRUE(eventually([&] { return all.out() == expected; })) << all.out();
  EXPECT_EQ(two.wait(), 0);
  EXPECT_EQ(two.out(), "noise\r\nheld \xff\n");
}

class ConnectionFilters : public testing::Test {
 protected:
  Socket talking_client(const std::string& listener, const std::string& from = "") const {
    Socket client = culvert_.connect(listener, from);
    client.ask("hello\n");
    return client;
  }

  json list(Command options) const {
    options.insert(options.begin(), {"connections", "--json"});
    return json::parse(culvert_.must(options));
  }

  Culvert culvert_{"listeners: {main: {listen: @main, pipeline: [echo]}, side: {listen: @side, pipeline: [echo]}}"};
};

TEST_F(ConnectionFilters, CloseAllTakesJustWhatWouldBeListed) {
  Socket other_listener = talking_client("side", "127.0.0.9");
  Socket other_client = talking_client("main");
  std::vector<Socket> chosen;
  chosen.reserve(600);
  for (int count = 0; count < 600; ++count) chosen.push_back(talking_client("main", "127.0.0.9"));
  EXPECT_EQ(list({"--listener", "main"}).size(), 601);
  EXPECT_EQ(culvert_.must({"connections", "--stale", "--close", "all"}), "closed 0 connections\n");
  EXPECT_CONTAINS(culvert_.command({"connections", "--listener", "mian", "--close", "all"}).err,
                  "no listener is named");
  EXPECT_EQ(culvert_.command({"connections", "--listener", "", "--close", "all"}).status, 2);
  EXPECT_EQ(culvert_.command({"connections", "--client", "", "--close", "all"}).status, 2);
  EXPECT_EQ(culvert_.command({"connections", "--listener", "main", "--close", "1"}).status, 2);

  EXPECT_EQ(culvert_.must({"connections", "--listener", "main", "--client", "127.0.0.9", "--close", "all"}),
            "closed 600 connections\n");
  for (Socket& client : chosen) EXPECT_EQ(client.wait_end(), End::reset);
  EXPECT_EQ(other_listener.ask("?\n"), "?\n");
  EXPECT_EQ(other_client.ask("?\n"), "?\n");
}

TEST_F(ConnectionFilters, TheClientThatIsNoisyNowComesFirst) {
  Socket once_noisy = talking_client("main", "127.0.0.8");
  once_noisy.ask(std::string(50'000, 'x') + '\n');
  Socket noisy = talking_client("main", "127.0.0.9");
  Process sorted(culvert_.command_line({"connections", "--listener", "main", "--sort", "rate", "--json"}));
  ASSERT_TRUE(eventually([&] { return !noisy.ask("?\n").empty() && !sorted.running(); }));
  EXPECT_EQ(json::parse(sorted.out())[0]["client"], noisy.local_address());

  Process top({"script", "-qec", culvert_binary() + " top --clients --config " + culvert_.config_path(), "/dev/null"},
              {.open_input = true});
  EXPECT_TRUE(eventually([&] {
    noisy.ask("?\n");
    const std::string screen = top.out();
    return contains(screen, "127.0.0.8") && screen.rfind("127.0.0.9") < screen.rfind("127.0.0.8");
  })) << top.out();
  top.write("q");
  EXPECT_EQ(top.wait(), 0);
}

}  // namespace
}  // namespace culvert::test
