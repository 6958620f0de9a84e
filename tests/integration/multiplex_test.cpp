#include <atomic>
#include <random>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

std::string multiplexing(const std::vector<std::string>& servers, const std::string& options,
                         const std::string& framing = "line", const std::string& upstream = "") {
  return config_with({.servers = servers,
                      .upstream = upstream,
                      .pipeline = "[decode: " + framing + ", forward: {to: pool, mode: multiplex, " + options + "}]"});
}

// A frame of the `dns` framing that can also be read as a line, unless its id holds a line end.
std::string with_id(const std::string& id, const std::string& text) { return prefixed(id + text + "\n"); }

std::string read_short_frame(Socket& socket) {
  const std::string field = socket.read(2);
  if (field.size() < 2) return "";
  return field + socket.read(static_cast<unsigned char>(field[0]) << 8 | static_cast<unsigned char>(field[1]));
}

// The test plays the server, on the one shared connection. Clients are dealt to two workers.
class SharedLink : public testing::Test {
 protected:
  void start(const std::string& options, const std::string& framing = "line") {
    culvert_.configure(multiplexing({acceptor_.address()}, "connections: 1, " + options, framing));
    culvert_.start();
  }

  Socket client_sending(const std::string& bytes) {
    Socket client = culvert_.connect();
    client.send(bytes);
    return client;
  }

  Acceptor acceptor_;
  Culvert culvert_;
};

TEST_F(SharedLink, RepliesInOrderGoToThoseWhoAsked) {
  start("match: order");
  Socket first = client_sending("one\n");
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "one\n");
  Socket second = client_sending("two\n");
  ASSERT_EQ(link.read_line(), "two\n");
  link.trickle("1\n2\n");
  EXPECT_EQ(first.read_line(), "1\n");
  EXPECT_EQ(second.read_line(), "2\n");
}

TEST_F(SharedLink, AClientThatHalfClosesGetsItsRepliesAndTheLinkStaysOpen) {
  start("match: order");
  Socket client = client_sending("one\ntwo\n");
  client.finish();
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read(8), "one\ntwo\n");
  EXPECT_TRUE(client.quiet());
  link.send("1\n2\n");
  EXPECT_EQ(client.read_all(), "1\n2\n");
  EXPECT_EQ(client.end(), End::fin);
  EXPECT_TRUE(link.quiet());
}

TEST_F(SharedLink, TheReplyToAClientThatLeftIsDiscarded) {
  start("match: order");
  Socket leaver = client_sending("one\n");
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "one\n");
  leaver.reset();
  ASSERT_TRUE(culvert_.settles_at(0));
  Socket next = client_sending("two\n");
  ASSERT_EQ(link.read_line(), "two\n");
  link.send("1\n2\n");
  EXPECT_EQ(next.read_line(), "2\n");
}

TEST_F(SharedLink, HalfAFrameOrABadOneNeverReachesIt) {
  start("match: order", "{length_field: {length_bytes: 2, max_length: 100}}");
  Socket stalled = client_sending(prefixed("stalled").substr(0, 5));
  Socket cut = client_sending(prefixed("cut short").substr(0, 5));
  cut.finish();
  Socket oversized = client_sending(prefixed(pattern(200)));
  EXPECT_NE(cut.wait_end(), End::open);
  EXPECT_NE(oversized.wait_end(), End::open);
  Socket good = client_sending(prefixed("good"));
  Socket link = acceptor_.accept();
  EXPECT_EQ(read_short_frame(link), prefixed("good"));
  EXPECT_TRUE(link.quiet());
}

TEST_F(SharedLink, AReplyThatNobodyAskedForClosesItButNotIdleClients) {
  start("match: order");
  Socket client = client_sending("one\n");
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "one\n");
  link.send("1\nextra\n");
  EXPECT_NE(link.wait_end(), End::open);
  EXPECT_EQ(client.read_line(), "1\n");
  client.send("two\n");
  link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "two\n");
  link.send("2\n");
  EXPECT_EQ(client.read_line(), "2\n");
}

TEST_F(SharedLink, WhenItFailsWhatWasSentIsNotSentAgainButWhatWaitedGoesOn) {
  start("match: order, max_in_flight: 1");
  Socket unlucky = client_sending("one\n");
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "one\n");
  Socket waiting = client_sending("two\n");
  ASSERT_TRUE(link.quiet());
  link.send("half a rep");
  link.reset();
  EXPECT_EQ(unlucky.read_all(), "");
  unlucky.close();
  EXPECT_EQ(culvert_.close_reason(), "shared_link_failed");
  link = acceptor_.accept();
  EXPECT_EQ(link.read_line(), "two\n");
  link.send("2\n");
  EXPECT_EQ(waiting.read_line(), "2\n");
}

TEST_F(SharedLink, MaxInFlightHoldsBackFurtherRequests) {
  start("match: order, max_in_flight: 2");
  const Socket a = client_sending("x\n"), b = client_sending("x\n"), c = client_sending("x\n"),
               d = client_sending("x\n");
  Socket link = acceptor_.accept();
  EXPECT_EQ(link.read(4), "x\nx\n");
  EXPECT_TRUE(link.quiet());
  EXPECT_EQ(link.ask("1\n"), "x\n");
  EXPECT_TRUE(link.quiet());
}

TEST_F(SharedLink, AClientWithALongQueueDoesNotShutOutAnother) {
  start("match: order, max_in_flight: 1");
  Socket greedy = client_sending(numbered_lines(5000));
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "0 \n");
  Socket modest = client_sending("mine\n");
  ASSERT_TRUE(link.quiet());
  int turns = 0;
  while (turns < 5000 && link.ask("ok\n") != "mine\n") ++turns;
  EXPECT_LT(turns, 100);
}

TEST_F(SharedLink, RequestGapSpacesRequests) {
  start("match: order, request_gap: 150ms");
  const TimePoint began = Clock::now();
  Socket client = client_sending("a\nb\nc\n");
  Socket link = acceptor_.accept();
  EXPECT_EQ(link.read_line(), "a\n");
  EXPECT_EQ(link.ask("1\n"), "b\n");
  EXPECT_EQ(link.ask("2\n"), "c\n");
  EXPECT_GE(Clock::now() - began, 300ms);
}

TEST_F(SharedLink, InOrderATimeoutClosesItAndTheClientButNoBystander) {
  start("match: order, reply_timeout: 1s");
  Socket bystander = culvert_.connect();
  Socket client = client_sending("one\n");
  Socket link = acceptor_.accept();
  EXPECT_NE(client.wait_end(), End::open);
  EXPECT_NE(link.wait_end(), End::open);
  client.close();
  EXPECT_EQ(culvert_.close_reason(), "reply_timeout");
  bystander.send("two\n");
  EXPECT_EQ(acceptor_.accept().read_line(), "two\n");
}

TEST_F(SharedLink, EqualIdsAreMadeUniqueAndRestoredInAnyOrder) {
  start("match: id", "dns");
  Socket first = client_sending(with_id("ID", "one"));
  Socket link = acceptor_.accept();
  const std::string one = read_short_frame(link);
  Socket second = client_sending(with_id("ID", "two"));
  const std::string two = read_short_frame(link);
  EXPECT_NE(one.substr(2, 2), two.substr(2, 2));
  link.send(two);
  EXPECT_EQ(read_short_frame(second), with_id("ID", "two"));
  link.send(one);
  EXPECT_EQ(read_short_frame(first), with_id("ID", "one"));
}

TEST_F(SharedLink, AnIdsOffsetsCountInTheUpstreamsFrames) {
  start("match: {id: {offset: 4, bytes: 4, reply_offset: 6}}",
        "{length_field: {length_bytes: 2}}, encode: {length_field: {length_bytes: 4}}");
  Socket client = client_sending(prefixed("MINEask"));
  Socket link = acceptor_.accept();
  const std::string request = link.read(11);
  ASSERT_EQ(request, prefixed(request.substr(4, 4) + "ask", 4));
  link.send(prefixed("ok" + request.substr(4, 4) + "!", 4));
  EXPECT_EQ(read_short_frame(client), prefixed("okMINE!"));
}

TEST_F(SharedLink, ARequestTooShortForItsIdIsABadFrame) {
  start("match: id", "dns");
  EXPECT_EQ(client_sending(prefixed("x")).read_all(), "");
  EXPECT_EQ(culvert_.close_reason(), "bad_frame");
}

TEST_F(SharedLink, ByIdALateReplyIsDiscardedAndItsIdIsNotReusedBefore) {
  start("match: {id: {offset: 2, bytes: 1}}, reply_timeout: 1s", "dns");
  Socket impatient = client_sending(with_id("I", "slow"));
  Socket link = acceptor_.accept();
  const std::string slow = read_short_frame(link);
  Socket other = culvert_.connect();
  const auto round_trip = [&](const std::string& before_the_reply) {
    other.send(with_id("I", "quick"));
    const std::string request = read_short_frame(link);
    ASSERT_NE(request.substr(2, 1), slow.substr(2, 1));
    link.send(before_the_reply + request);
    ASSERT_EQ(read_short_frame(other), with_id("I", "quick"));
  };
  round_trip("");
  EXPECT_EQ(impatient.read_all(), "");
  for (int count = 0; count < 600 && !HasFailure(); ++count) round_trip("");
  round_trip(slow);
  EXPECT_TRUE(other.quiet());
}

TEST_F(SharedLink, ByIdOneThatStaysSilentIsReconnected) {
  start("match: id, reply_timeout: 1s", "dns");
  Socket client = client_sending(with_id("ID", "one"));
  Socket link = acceptor_.accept();
  EXPECT_NE(client.wait_end(), End::open);
  EXPECT_NE(link.wait_end(), End::open);
  client = client_sending(with_id("ID", "two"));
  link = acceptor_.accept();
  EXPECT_TRUE(read_short_frame(link).ends_with("two\n"));
}

TEST_F(SharedLink, OneWayRepliesAreDiscardedAndLastLinesDoNotRunTogether) {
  start("match: none");
  Socket first = client_sending("no line end");
  first.finish();
  Socket link = acceptor_.accept();
  EXPECT_EQ(link.read_line(), "no line end\n");
  Socket second = client_sending("two\n");
  EXPECT_EQ(link.read_line(), "two\n");
  link.send("unwanted\n");
  EXPECT_EQ(first.read_all(), "");
  EXPECT_TRUE(second.quiet());
  EXPECT_TRUE(link.quiet());
}

TEST_F(SharedLink, AServerThatStopsReadingHoldsUpItsClients) {
  start("match: none");
  Socket client = culvert_.connect();
  const size_t sent = client.fill(std::string(999, 'x') + "\n") / 1000 * 1000;
  EXPECT_EQ(acceptor_.accept().read(sent).size(), sent);
}

TEST(Multiplex, ModbusDefaultsToOneConnectionAndOneRequestAtATime) {
  Acceptor acceptor;
  const Culvert culvert(multiplexing({acceptor.address()}, "match: id", "modbus"));
  const auto request = [](const std::string& unit) { return "ID" + big_endian(0, 2) + prefixed(unit + "read"); };
  Socket first = culvert.connect(), second = culvert.connect();
  first.send(request("1"));
  Socket link = acceptor.accept();
  const std::string held = link.read(11);
  second.send(request("2"));
  EXPECT_TRUE(link.quiet());
  EXPECT_FALSE(acceptor.try_accept());
  link.send(held);
  link.send(link.read(11));
  EXPECT_EQ(first.read(11), request("1"));
  EXPECT_EQ(second.read(11), request("2"));
}

// Clients that each pipeline requests of their own to servers that echo.
void expect_own_replies(const Culvert& culvert) {
  in_parallel(8, [&](int number) {
    Socket client = culvert.connect();
    std::string requests;
    for (const std::string& line : lines_of(numbered_lines(100))) requests += line + std::to_string(number) + "\n";
    for (int round = 0; round < 5; ++round) {
      client.send(requests);
      ASSERT_EQ(client.read(requests.size()), requests);
    }
  });
}

TEST(Multiplex, ByDefaultEachWorkerHasAtMostOneConnectionToEachServer) {
  const Server a(echo), b(echo);
  const Culvert culvert(multiplexing({a.address(), b.address()}, "match: order"));
  expect_own_replies(culvert);
  for (const Server* server : {&a, &b}) {
    EXPECT_GE(server->open(), 1);
    EXPECT_LE(server->accepted(), 2);
  }
}

TEST(Multiplex, ConnectionsIsTheMostOverAllWorkers) {
  for (const size_t limit : {1, 3}) {
    const Server server(echo);
    const Culvert culvert("workers: 4" +
                          multiplexing({server.address()}, "match: order, connections: " + std::to_string(limit)));
    expect_own_replies(culvert);
    EXPECT_LE(server.accepted(), limit);
  }
}

// Like a device that allows one connection. A new one may overtake the news that the last has closed.
struct ExclusiveDevice {
  std::atomic<int> users = 0;
  Server server{[this](Socket& socket) {
    ++users;
    EXPECT_TRUE(eventually([&] { return users == 1; }, 1s)) << "two connections at once";
    echo(socket);
    --users;
  }};
};

TEST(Multiplex, OneConnectionStaysOneThroughHealthChecksAndReloads) {
  ExclusiveDevice device;
  const auto config = [&](const std::string& options) {
    return multiplexing({device.server.address()}, "match: order, connections: 1" + options, "line",
                        "health: {interval: 30ms, timeout: 5s}");
  };
  Culvert culvert(config(""));
  Socket old_client = culvert.connect();
  ASSERT_EQ(old_client.ask("x\n"), "x\n");
  const size_t accepted = device.server.accepted();
  let_pass(kMoment);
  culvert.reload(config(""));
  expect_own_replies(culvert);
  EXPECT_EQ(device.server.accepted(), accepted);

  culvert.reload(config(", max_in_flight: 7"));
  for (int round = 0; round < 3; ++round) {
    expect_own_replies(culvert);
    EXPECT_EQ(old_client.ask("x\n"), "x\n");
  }
  EXPECT_EQ(culvert.server("pool", device.server.address())["state"], "up");
}

TEST(Multiplex, TwoListenersShareAServersOneConnection) {
  ExclusiveDevice device;
  const Culvert culvert(R"(
upstreams: {pool: {servers: [@device]}}
listeners:
  main: {listen: @main, pipeline: [decode: line, forward: {to: pool, mode: multiplex, match: order, connections: 1}]}
  other:
    listen: @other
    pipeline: [decode: dns, encode: line, forward: {to: pool, mode: multiplex, match: order, connections: 1}])",
                        {{"device", device.server.address()}});
  Socket lines = culvert.connect(), frames = culvert.connect("other");
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(lines.ask("x\n"), "x\n");
    frames.send(prefixed("y"));
    ASSERT_EQ(read_short_frame(frames), prefixed("y"));
  }
}

TEST(Multiplex, RequestsWaitForAServerToComeUp) {
  const Culvert culvert(multiplexing({"@later"}, "match: order"));
  Socket client = culvert.connect();
  client.send("x\n");
  ASSERT_TRUE(client.quiet());
  const Server server(answer_as("a"), culvert.address("later"));
  EXPECT_EQ(client.read_line(), "a x\n");
}

TEST(Multiplex, TheWaitForAServerEndsAtTheQueueTimeout) {
  const Culvert culvert(multiplexing({"@nobody"}, "match: order, queue_timeout: 300ms"));
  EXPECT_EQ(culvert.connect().ask("x\n"), "");
  EXPECT_EQ(culvert.close_reason(), "queue_timeout");
}

TEST(Multiplex, OneWayMessagesWaitPastTheReplyTimeout) {
  const Culvert culvert(multiplexing({"@later"}, "match: none, reply_timeout: 100ms"));
  Socket client = culvert.connect();
  client.send("x\n");
  ASSERT_TRUE(client.quiet(400ms));
  EXPECT_EQ(Acceptor(culvert.address("later")).accept().read_line(), "x\n");
}

TEST(Multiplex, AClientThatReadsNothingIsClosedAndHoldsUpNobody) {
  const Server server([](Socket& socket) {
    const std::string large = std::string(kMiB, 'x') + "\n";
    for (std::string line; !(line = socket.read_line()).empty();) socket.send(line == "large\n" ? large : line);
  });
  const Culvert culvert(multiplexing({server.address()}, "match: order, connections: 1"));
  Socket stalled = culvert.connect();
  std::string requests;
  for (int count = 0; count < 90; ++count) requests += "large\n";
  stalled.send(requests);
  ASSERT_FALSE(stalled.quiet(kPatience));
  EXPECT_EQ(culvert.connect().ask("small\n"), "small\n");
  EXPECT_TRUE(culvert.closes_one_for("slow_client"));
}

TEST(Multiplex, ADrainedServerAnswersWhatItHasAndGetsNoMore) {
  Acceptor draining;
  const Server backup(answer_as("b"));
  const Culvert culvert(multiplexing({draining.address(), "{address: " + backup.address() + ", backup: true}"},
                                     "match: order, connections: 1"));
  Socket client = culvert.connect();
  client.send("one\n");
  Socket link = draining.accept();
  ASSERT_EQ(link.read_line(), "one\n");
  culvert.must({"drain", "pool", draining.address()});
  client.send("two\n");
  EXPECT_EQ(who_answers(culvert), "b");
  link.send("1\n");
  EXPECT_EQ(client.read(8), "1\nb two\n");
  EXPECT_EQ(link.read_all(), "");
  EXPECT_EQ(link.end(), End::fin);
}

TEST(Multiplex, AmidDisconnectsNoReplyCrossesAndNoRequestIsSentTwice) {
  constexpr int kClients = 6, kRequests = 200;
  for (const std::string match : {"order", "id"}) {
    std::vector<std::atomic<int>> times_seen(size_t{kClients} * kRequests);
    const Server server([&](Socket& socket) {
      for (std::string frame; (frame = read_short_frame(socket)).size() > 4;) {
        const int number = std::stoi(frame.substr(4));
        EXPECT_EQ(++times_seen.at(number), 1) << number;
        if (number % 199 == 198) return;
        socket.send(frame);
      }
    });
    const Culvert culvert(multiplexing({server.address()}, "connections: 1, match: " + match, "dns"));
    std::atomic<int> answered = 0;
    in_parallel(kClients, [&](int index) {
      std::minstd_rand random(index + 1);
      Socket client = culvert.connect();
      for (int number = index * kRequests; number < (index + 1) * kRequests; ++number) {
        const std::string request = with_id("ID", std::to_string(number));
        client.send(request);
        const std::string reply = random() % 10 == 0 ? "" : read_short_frame(client);
        if (reply.empty()) {
          client.reset();
          client = culvert.connect();
        } else {
          ASSERT_EQ(reply, request);
          ++answered;
        }
      }
    });
    EXPECT_GT(answered, kClients * kRequests / 2);
  }
}

TEST(Multiplex, AReloadLowersAndRaisesTheLimitUnderOpenClients) {
  const Server server(echo);
  const auto at_most = [&](int limit) {
    return "workers: 4" + multiplexing({server.address()}, "match: order, connections: " + std::to_string(limit));
  };
  Culvert culvert(at_most(4));
  std::vector<Socket> clients;
  for (int count = 0; count < 8; ++count) ASSERT_EQ(clients.emplace_back(culvert.connect()).ask("x\n"), "x\n");
  for (const int limit : {1, 3, 1}) {
    culvert.reload(at_most(limit));
    for (Socket& client : clients) ASSERT_EQ(client.ask("x\n"), "x\n");
    expect_own_replies(culvert);
    EXPECT_TRUE(eventually([&] { return server.open() <= static_cast<size_t>(limit); })) << limit;
  }
}

TEST(Multiplex, ChecksNoticeThatTheOneConnectionsServerHasGoneAndReturned) {
  std::optional<Server> server(answer_as("a"));
  const std::string address = server->address();
  const Culvert culvert(
      multiplexing({address}, "match: order, connections: 1", "line", "health: {interval: 30ms, timeout: 5s}"));
  Socket client = culvert.connect();
  ASSERT_EQ(who_answers(client), "a");
  server.reset();
  ASSERT_TRUE(culvert.becomes("pool", address, "down"));
  client.send("x\n");
  server.emplace(answer_as("a"), address);
  EXPECT_EQ(client.read_line(), "a x\n");
}

TEST(Multiplex, OneWayClientsKeepTheirOrderAndLoseNothingToADrain) {
  const Sink a, b;
  const Culvert culvert(multiplexing({a.address(), b.address()}, "match: none, connections: 1"));
  const std::string lines = numbered_lines(4000, 51);
  // Each read is balanced anew, so what precedes the drain must be short enough to arrive in one.
  const size_t before_drain = 20 * 51 + 7;
  Socket client = culvert.connect();
  client.send(lines.substr(0, before_drain));
  ASSERT_TRUE(eventually([&] { return a.line_count() == 20 || b.line_count() == 20; }));
  const Sink* first = a.line_count() > 0 ? &a : &b;
  const Sink* second = first == &a ? &b : &a;
  culvert.must({"drain", "pool", first->address(), "--wait"});
  client.send(lines.substr(before_drain));
  client.close();
  EXPECT_TRUE(eventually([&] { return first->received() + second->received() == lines; }));
}

TEST(Multiplex, AClientHeldUpByItsServerDoesNotKeepOthersFromAnIdleOne) {
  Acceptor slow;
  const Server quick(answer_as("quick"));
  const std::string options = "match: order, connections: 1, max_in_flight: 1";
  Culvert culvert(multiplexing({slow.address()}, options));
  Socket held_up = culvert.connect();
  held_up.send("one\ntwo\n");
  Socket link = slow.accept();
  ASSERT_EQ(link.read_line(), "one\n");
  culvert.reload(multiplexing({slow.address(), quick.address()}, options));
  EXPECT_EQ(who_answers(culvert), "quick");
}

}  // namespace
}  // namespace culvert::test
