// What lives through an upgrade from 0.1.0, beyond what all modes share.
#include <algorithm>
#include <array>

#include "tests/release/upgrade.h"
#include "tests/support/certificates.h"

namespace culvert::test {
namespace {

class FromRelease : public testing::TestWithParam<Upgrades> {
 protected:
  static void upgrade(const Culvert& culvert) { upgrade_fully(culvert, GetParam()); }

  // For connections that 0.1.0 cannot hand over: its engine stays beside the new one.
  static void upgrade_partly(const Culvert& culvert) {
    EXPECT_CONTAINS(culvert.must({"upgrade"}), "could not move");
    if (GetParam() == Upgrades::twice) culvert.must({"upgrade"});
    EXPECT_TRUE(eventually([&] { return culvert.engines().size() == 2; }));
    EXPECT_NE(culvert.status("/version"), "0.1.0");
  }
};

INSTANTIATE_TEST_SUITE_P(, FromRelease, kOnceAndTwice);

const std::string kOneWay = "[decode: line, forward: {to: pool, mode: multiplex, match: none, connections: 1}]";

// Framing

TEST_P(FromRelease, EachKindOfFramingResumesInsideAFrame) {
  struct Case {
    std::string framing, whole, head, tail;
  };
  const std::string modbus = std::string("ID\0\0", 4) + prefixed("\x01\x03 read");
  const std::vector<Case> cases{
      {"line", "one\r\n", "two\r", "\n"},
      {"json", "{}\n", R"({"a": [{"b": "}\)", "\\\"}]}\n"},
      {"syslog", "<14>line\n", "11 <14>two\n", "ed."},
      {"syslog_lf", "<14>one\n", "<14>t", "wo\n"},
      {"mllp", "\vMSH|one\x1c\r", "\vMSH|two\x1c", "\r"},
      {"mqtt", std::string("\xc0\0", 2), "\x30\x82", "\x01" + pattern(130)},
      {"protobuf", "\x03one", "\x03t", "wo"},
      {"dns", prefixed("ID one"), std::string(1, '\0'), "\x06ID two"},
      {"modbus", modbus, modbus.substr(0, 5), modbus.substr(5)},
      {"{fixed_length: {length: 4}}", "1111", "22", "22"},
      {"{delimiter: {end: END}}", "oneEND", "twoEN", "D"},
      {"{length_field: {length_bytes: 4, format: ascii}}", "0003one", "00", "03two"},
  };
  std::string config = "listeners:\n";
  for (size_t index = 0; index < cases.size(); ++index) {
    const std::string name = "case" + std::to_string(index);
    config += "  " + name + ": {listen: @" + name + ", pipeline: [decode: " + cases[index].framing + ", echo]}\n";
  }
  const ReleasedCulvert culvert(config);
  std::vector<Socket> clients;
  for (const Case& each : cases) {
    Socket& client = clients.emplace_back(culvert.connect("case" + std::to_string(clients.size())));
    client.send(each.whole + each.head);
    ASSERT_EQ(client.read(each.whole.size()), each.whole) << each.framing;
  }
  upgrade(culvert);
  for (size_t index = 0; index < cases.size(); ++index) {
    clients[index].send(cases[index].tail);
    clients[index].finish();
    EXPECT_EQ(clients[index].read_all(), cases[index].head + cases[index].tail) << cases[index].framing;
  }
}

TEST_P(FromRelease, OversizedFramesAreSkippedToTheirEnd) {
  const ReleasedCulvert culvert(R"(
listeners:
  main: {listen: @main, on_bad_frame: skip, pipeline: [decode: {line: {max_length: 16}}, echo]}
  counted: {listen: @counted, on_bad_frame: skip, pipeline: [decode: {dns: {max_length: 16}}, echo]}
)");
  const std::string large = prefixed(pattern(100));
  Socket lines = culvert.connect();
  Socket counted = culvert.connect("counted");
  ASSERT_EQ(lines.ask("one\n" + std::string(50, 'x')), "one\n");
  counted.send(prefixed("one") + large.substr(0, 50));
  ASSERT_EQ(counted.read(5), prefixed("one"));
  upgrade(culvert);
  EXPECT_EQ(lines.ask("xx\ntwo\n"), "two\n");
  counted.send(large.substr(50) + prefixed("two"));
  EXPECT_EQ(counted.read(5), prefixed("two"));
}

// Connection mode and echo

TEST_P(FromRelease, AnEchoKeepsItsBacklog) {
  for (const char* pipeline : {"[echo]", "[decode: line, echo]"}) {
    const ReleasedCulvert culvert(config_with({.pipeline = pipeline}));
    Socket client = culvert.connect();
    std::string rest;
    const std::string due = fill_path(client, numbered_lines(997, 301), rest);
    upgrade(culvert);
    const Background sending([&] { client.send(rest); });
    EXPECT_TRUE(client.read(due.size()) == due) << pipeline;
  }
}

TEST_P(FromRelease, AServerThatHasHalfClosedStillGetsRequests) {
  for (const std::string& pipeline : {ConfigParts().pipeline, lines_in_mode("connection")}) {
    Acceptor acceptor;
    const ReleasedCulvert culvert(config_with({.servers = {acceptor.address()}, .pipeline = pipeline}));
    Socket client = culvert.connect();
    Socket server = acceptor.accept();
    server.send("goodbye\n");
    server.finish();
    ASSERT_EQ(client.read_all(), "goodbye\n");
    upgrade(culvert);
    client.send("wait\n");
    client.finish();
    EXPECT_EQ(server.read_all(), "wait\n");
    EXPECT_EQ(server.end(), End::fin);
    EXPECT_EQ(culvert.access_entry()["closed_by"], "server");
  }
}

TEST_P(FromRelease, AConnectionKeepsAPipelineThatIsNoLongerInTheFile) {
  const Server server(echo);
  ReleasedCulvert culvert(
      config_with({.servers = {server.address()},
                   .listener = "reply_pipeline: [decode: line, keep: b, replace: {regex: '(b+)', with: '<\\1>'}]",
                   .pipeline = lines_in_mode("spread", "drop: '^#', replace: {regex: a, with: b}")}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("a\n"), "<b>\n");
  culvert.configure("workers: 3\nlisteners: {other: {listen: @other, pipeline: [echo]}}");
  upgrade(culvert);
  EXPECT_EQ(client.ask("#a\nc\naa\n"), "<bb>\n");
}

TEST_P(FromRelease, AConnectionFollowsTheNewStepsOfItsRoute) {
  const Server routed(answer_as("routed")), other(answer_as("other"));
  const auto config = [&](const std::string& stages) {
    return config_with({.servers = {other.address()},
                        .listener = "routes: [{prefix: r, pipeline: [decode: line, " + stages + ", forward: {to: '" +
                                    routed.address() + "'}]}]",
                        .pipeline = lines_in_mode("spread", stages)});
  };
  ReleasedCulvert culvert(config("drop: never"));
  Socket first = culvert.connect();
  Socket second = culvert.connect();
  ASSERT_EQ(first.ask("r\n") + second.ask("x\n"), "routed r\nother x\n");
  culvert.configure(config("replace: {regex: x, with: y}"));
  upgrade(culvert);
  EXPECT_EQ(first.ask("x\n") + second.ask("x\n"), "routed y\nother y\n");
}

// Spread

TEST_P(FromRelease, SpreadDeliversEachMessageOnceFromSeveralBacklogs) {
  for (const std::string balance : {"round_robin", "hash, key: {regex: '^\\d+'}"}) {
    std::array<Acceptor, 2> acceptors;
    const ReleasedCulvert culvert(config_with({.servers = {acceptors[0].address(), acceptors[1].address()},
                                               .upstream = "balance: " + balance,
                                               .pipeline = lines_in_mode("spread")}));
    Socket client = culvert.connect();
    std::string rest;
    const std::string due = fill_path(client, numbered_lines(997, 1001), rest);
    upgrade(culvert);
    const Background sending([&] {
      client.send(rest);
      client.finish();
    });
    std::array<std::string, 2> received;
    in_parallel(2, [&](int index) { received[index] = acceptors[index].accept().read_all(); });
    EXPECT_TRUE(sorted_lines(received[0] + received[1]) == sorted_lines(due)) << balance;
    if (balance == "round_robin") continue;

    // The keys of the first block say where all later ones belong.
    for (const std::string& stream : received) {
      const std::string block = stream.substr(0, stream.size() / occurrences(due, "996 "));
      ASSERT_NE(block, "");
      EXPECT_EQ(occurrences(stream, block) * block.size(), stream.size());
    }
  }
}

TEST_P(FromRelease, MessagesWaitForAServerThatIsDown) {
  const std::string spread = lines_in_mode("spread");
  for (const auto& [pipeline, balance] :
       {std::pair{kOneWay, "round_robin"}, {spread, "round_robin"}, {spread, "hash, key: {regex: '^\\d+'}"}}) {
    const std::string address = free_address();
    const ReleasedCulvert culvert(config_with({.servers = {address},
                                               .upstream = std::string("health: {interval: 50ms}, balance: ") + balance,
                                               .pipeline = pipeline}));
    ASSERT_TRUE(culvert.becomes("pool", address, "down"));
    const std::string lines = numbered_lines(50);
    Socket client = culvert.connect();
    client.send(lines);
    client.finish();
    ASSERT_TRUE(culvert.settles_at(1));
    upgrade(culvert);
    const Sink server(address);
    EXPECT_EQ(client.wait_end(), End::fin);
    EXPECT_TRUE(eventually([&] { return server.received() == lines; })) << pipeline << server.received();
  }
}

// Multiplex

TEST_P(FromRelease, RepliesInOrderFindTheirClients) {
  Acceptor acceptor;
  const ReleasedCulvert culvert(config_with(
      {.servers = {acceptor.address()},
       .pipeline =
           "[decode: line, forward: {to: pool, mode: multiplex, match: order, connections: 1, max_in_flight: 3}]"}));
  Socket first = culvert.connect();
  Socket leaver = culvert.connect();
  Socket third = culvert.connect();
  Socket queued = culvert.connect();
  first.send("first\n");
  Socket server = acceptor.accept();
  ASSERT_EQ(server.read_line(), "first\n");
  leaver.send("leaver\n");
  ASSERT_EQ(server.read_line(), "leaver\n");
  third.send("third\n");
  ASSERT_EQ(server.read_line(), "third\n");
  queued.send("queued\n");
  leaver.reset();
  ASSERT_TRUE(culvert.settles_at(3));

  upgrade(culvert);
  EXPECT_TRUE(server.quiet());
  EXPECT_EQ(server.ask("1\n2\n3\n"), "queued\n");
  server.send("4\n");
  EXPECT_EQ(first.read_line(), "1\n");
  EXPECT_EQ(third.read_line(), "3\n");
  EXPECT_EQ(queued.read_line(), "4\n");
  EXPECT_FALSE(acceptor.try_accept(0s));
}

TEST_P(FromRelease, RepliesByIdFindTheirClients) {
  // A DNS query and a Modbus request, which both start with an id and end in a byte that may be anything.
  const std::string dns = prefixed(std::string("ID\1\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1", 19));
  const std::string modbus = std::string("ID\0\0", 4) + prefixed(std::string("\1\6\0\1\0\1", 6));
  for (const auto& [framing, frame] : {std::pair{"dns", dns}, {"modbus", modbus}}) {
    Acceptor acceptor;
    const ReleasedCulvert culvert(config_with(
        {.servers = {acceptor.address()},
         .pipeline = "[decode: " + std::string(framing) +
                     ", forward: {to: pool, mode: multiplex, match: id, connections: 1, max_in_flight: 8}]"}));
    const auto request = [&frame = frame](size_t client) {
      return frame.substr(0, frame.size() - 1) + static_cast<char>(client + 1);
    };
    std::vector<Socket> clients;
    clients.push_back(culvert.connect());
    clients[0].send(request(0));
    Socket server = acceptor.accept();
    std::string replies = server.read(frame.size());
    const auto ask = [&] {
      Socket client = culvert.connect();
      client.send(request(clients.size()));
      clients.push_back(std::move(client));
      replies.insert(0, server.read(request(0).size()));
    };
    ask();
    ask();
    clients[1].reset();
    ASSERT_TRUE(culvert.settles_at(2));

    upgrade(culvert);
    ask();  // must not get an id that is still in flight
    server.send(replies);
    for (const size_t index : {0, 2, 3}) EXPECT_EQ(clients[index].read(frame.size()), request(index)) << framing;
    EXPECT_FALSE(acceptor.try_accept(0s));
  }
}

TEST_P(FromRelease, OneWayMessagesKeepTheirBacklogAndTheirConnection) {
  Acceptor acceptor;
  const ReleasedCulvert culvert(config_with({.servers = {acceptor.address()}, .pipeline = kOneWay}));
  Socket client = culvert.connect();
  std::string rest;
  const std::string due = fill_path(client, numbered_lines(997, 301), rest);
  Socket server = acceptor.accept();
  upgrade(culvert);
  const Background sending([&] { client.send(rest); });
  EXPECT_TRUE(server.read(due.size()) == due);
  culvert.connect().send("another client\n");
  EXPECT_EQ(server.read_line(), "another client\n");
}

// 0.1.0 takes these back from the connection, and keeps them apart from any client.
TEST_P(FromRelease, OneWayMessagesForAServerThatFailedItsCheckAreKept) {
  Acceptor acceptor;
  std::optional<Sink> checked(std::in_place);
  const std::string checked_address = checked->address();
  const ReleasedCulvert culvert(
      config_with({.servers = {acceptor.address()},
                   .upstream = "health: {interval: 50ms, port: " + port_of(checked_address) + "}",
                   .pipeline = "[decode: line, forward: {to: pool, mode: multiplex, match: none}]"}));
  Socket client = culvert.connect();
  std::string rest;
  const std::string due = fill_path(client, numbered_lines(997, 301), rest);
  checked.reset();
  ASSERT_TRUE(culvert.becomes("pool", acceptor.address(), "down"));
  const std::string before = acceptor.accept().read_all();

  upgrade(culvert);
  checked.emplace(checked_address);
  const Background sending([&] { client.send(rest); });
  EXPECT_TRUE(before + acceptor.accept().read(due.size() - before.size()) == due);
}

// Stages

TEST_P(FromRelease, MirrorsOfRequestsAndRepliesMissNothing) {
  for (const std::string mode : {"connection", "spread", "multiplex"}) {
    const Server server(answer_as("re"));
    Sink requests;
    Sink replies;
    const ReleasedCulvert culvert(config_with({.servers = {server.address()},
                                               .listener = "reply_pipeline: [decode: line, mirror: {to: @replies}]",
                                               .pipeline = lines_in_mode(mode, "mirror: {to: @requests}")}),
                                  {{"requests", requests.address()}, {"replies", replies.address()}});
    Socket client = culvert.connect();
    ASSERT_EQ(client.ask("one\ntw"), "re one\n");
    ASSERT_TRUE(eventually([&] { return requests.line_count() == 1 && replies.line_count() == 1; }));
    upgrade(culvert);
    EXPECT_EQ(client.ask("o\n"), "re two\n");
    EXPECT_TRUE(eventually([&] { return requests.line_count() >= 2 && replies.line_count() >= 2; }));
    EXPECT_EQ(requests.received(), "one\ntwo\n") << mode;
    EXPECT_EQ(replies.received(), "re one\nre two\n") << mode;
  }
}

TEST_P(FromRelease, ASlowMirrorKeepsItsBacklog) {
  for (const std::string decode : {"", "decode: line, "}) {
    const Server server(echo);
    Acceptor mirror;
    const ReleasedCulvert culvert(config_with({.servers = {server.address()},
                                               .pipeline = "[" + decode + "mirror: {to: @copy}, forward: {to: pool}]"}),
                                  {{"copy", mirror.address()}});
    Socket client = culvert.connect();
    std::string sent;
    const auto exchange = [&] {
      const std::string lines = std::to_string(sent.size()) + numbered_lines(1000, 250);
      const Background sending([&] { client.send(lines); });
      sent += client.read(lines.size());
    };
    // Until the kernel takes no more, which leaves the mirror far from the 4 MiB at which it would lose some.
    ASSERT_TRUE(eventually([&] {
      exchange();
      return std::stoul(culvert.status("/buffered_bytes")) > 512 * kKiB;
    }));
    upgrade(culvert);
    exchange();
    EXPECT_TRUE(mirror.accept().read(sent.size()) == sent) << decode;
  }
}

TEST_P(FromRelease, AMessageHeldByARateLimitPassesEachStageOnce) {
  const Sink server;
  const Sink copy;
  const ReleasedCulvert culvert(
      config_with({.servers = {server.address()},
                   .pipeline = lines_in_mode(
                       "connection", "replace: {regex: a, with: aa}, mirror: {to: @copy}, rate_limit: {bytes: 100}")}),
      {{"copy", copy.address()}});
  // The first passes whole, and the second waits the three seconds that it takes to pay for it.
  const std::string first = std::string(300, 'x') + "\n";
  Socket client = culvert.connect();
  client.send(first + "a1\na2\n");
  ASSERT_TRUE(eventually([&] { return server.line_count() == 1 && copy.line_count() >= 1; }));
  upgrade(culvert);
  EXPECT_EQ(server.received(), first);
  client.send("a3\n");
  EXPECT_TRUE(eventually([&] { return server.line_count() >= 4 && copy.line_count() >= 4; }));
  EXPECT_EQ(server.received(), first + "aa1\naa2\naa3\n");
  EXPECT_EQ(copy.received(), first + "aa1\naa2\naa3\n");
}

// Clients with no route yet

TEST_P(FromRelease, ClientsInTheirHandshakeAreRoutedAfterwards) {
  const Server by_prefix(answer_as("prefix"));
  Acceptor by_name;
  const ReleasedCulvert culvert(R"(
listeners:
  main:
    listen: @main
    proxy_protocol: {trusted: [127.0.0.0/8]}
    routes:
      - {prefix: GET, source: 192.0.2.7, pipeline: [forward: {to: @prefix}]}
      - {sni: site.test, pipeline: [forward: {to: @name}]}
)",
                                {{"prefix", by_prefix.address()}, {"name", by_name.address()}});
  const std::string header = "PROXY TCP4 192.0.2.7 192.0.2.8 5 6\r\n";
  const std::string request = header + "GET\n";
  const std::array<size_t, 4> cuts{0, 20, header.size(), header.size() + 2};
  std::vector<Socket> clients;
  for (const size_t cut : cuts) clients.emplace_back(culvert.connect()).send(request.substr(0, cut));
  const std::string hello = client_hello({.server_name = "site.test"});
  Socket secure = culvert.connect();
  secure.send(header + hello.substr(0, 60));
  ASSERT_TRUE(culvert.settles_at(cuts.size() + 1));

  upgrade(culvert);
  for (size_t index = 0; index < cuts.size(); ++index) {
    EXPECT_EQ(clients[index].ask(request.substr(cuts[index])), "prefix GET\n") << cuts[index];
  }
  secure.send(hello.substr(60));
  EXPECT_EQ(by_name.accept().read(hello.size()), hello);
}

// TLS

TEST_P(FromRelease, TlsClientsAreServedByTheOldEngineUntilTheyLeave) {
  Authority authority;
  const Certificate site = authority.server();
  const Server server(answer_as("re"));
  const ReleasedCulvert culvert(config_with({.servers = {server.address()},
                                             .listener = "tls: {cert: " + site.cert + ", key: " + site.key + "}",
                                             .pipeline = lines_in_mode("connection")}));
  Socket client = culvert.connect();
  ASSERT_TRUE(client.connect_tls({.ca = authority.ca()}));
  ASSERT_EQ(client.ask("one\ntw"), "re one\n");
  upgrade_partly(culvert);
  EXPECT_EQ(client.ask("o\n"), "re two\n");

  Socket later = culvert.connect();
  ASSERT_TRUE(later.connect_tls({.ca = authority.ca()}));
  client.finish();
  EXPECT_EQ(client.wait_end(), End::close_notify);
  EXPECT_TRUE(eventually([&] { return culvert.engines().size() == 1; }));
  EXPECT_EQ(later.ask("three\n"), "re three\n");
}

TEST_P(FromRelease, TlsTowardsAServerGoesOnInTheOldEngine) {
  Authority authority;
  const Certificate site = authority.server();
  const Server server([&](Socket& socket) {
    if (socket.accept_tls({.cert = site.cert, .key = site.key})) answer_as("re")(socket);
  });
  for (const std::string mode : {"connection", "spread", "multiplex"}) {
    SCOPED_TRACE(mode);
    const ReleasedCulvert culvert(config_with({.servers = {server.address()},
                                               .upstream = "tls: {ca: " + authority.ca() + "}",
                                               .pipeline = lines_in_mode(mode)}));
    Socket client = culvert.connect();
    ASSERT_EQ(client.ask("one\ntw"), "re one\n");
    upgrade_partly(culvert);
    EXPECT_EQ(client.ask("o\n"), "re two\n");
    EXPECT_EQ(who_answers(culvert), "re");
    client.close();
    EXPECT_TRUE(eventually([&] { return culvert.engines().size() == 1; }));
  }
}

// The service

// The samples of listeners and upstreams that have counted something.
std::vector<std::string> counted_samples(const Culvert& culvert) {
  Socket scraper = culvert.connect("metrics");
  scraper.send("GET /metrics HTTP/1.0\r\n\r\n");
  std::vector<std::string> samples = sorted_lines(scraper.read_all());
  std::erase_if(samples, [](const std::string& line) {
    return line.ends_with(" 0") || !(contains(line, "listener=\"") || contains(line, "upstream=\""));
  });
  return samples;
}

TEST_P(FromRelease, CountersAndIdsGoOn) {
  const Server server(answer_as("re"));
  const ReleasedCulvert culvert(config_with({.servers = {server.address()},
                                             .listener = "deny: 127.0.0.9",
                                             .pipeline = lines_in_mode("multiplex", "drop: '^#'"),
                                             .top = "admin: {socket: admin.sock, metrics: @metrics}"}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("#\none\n"), "re one\n");
  ASSERT_EQ(who_answers(culvert, "127.0.0.9"), "");
  ASSERT_EQ(culvert.close_reason(), "denied");
  culvert.must({"reload"});
  const std::vector<std::string> before = counted_samples(culvert);
  ASSERT_GT(before.size(), 20);

  upgrade(culvert);
  const std::vector<std::string> now = counted_samples(culvert);
  for (const std::string& sample : before) EXPECT_TRUE(std::ranges::binary_search(now, sample)) << sample;
  EXPECT_EQ(culvert.status("/reloads"), "1");
  EXPECT_EQ(culvert.status("/upgrades"), std::to_string(static_cast<int>(GetParam())));

  ASSERT_EQ(client.ask("two\n"), "re two\n");
  client.close();
  Fields entry = culvert.access_entry(1);
  EXPECT_EQ(entry["id"], "1");
  EXPECT_EQ(entry["request_bytes"], "10");
  EXPECT_EQ(entry["reply_messages"], "2");
  culvert.connect();
  EXPECT_EQ(culvert.access_entry(2)["id"], "3");
}

TEST_P(FromRelease, HealthAndDrainsCarryOver) {
  const Server drained(answer_as("drained"));
  const Server good(answer_as("good"));
  const std::string sick = free_address();
  const ReleasedCulvert culvert(
      config_with({.servers = {drained.address(), sick, good.address()}, .upstream = "health: {interval: 1h}"}));
  ASSERT_TRUE(culvert.becomes("pool", good.address(), "up"));
  ASSERT_TRUE(eventually([&] { return contains(culvert.server("pool", sick)["last_error"], "refused"); }));
  culvert.must({"drain", "pool", drained.address()});
  const Server recovered(answer_as("sick"), sick);  // so only 0.1.0 can have seen it fail, and one pass is too few

  upgrade(culvert);
  EXPECT_EQ(culvert.server("pool", drained.address())["state"], "draining");
  EXPECT_EQ(culvert.server("pool", sick)["state"], "down");
  EXPECT_CONTAINS(culvert.server("pool", sick)["last_error"], "refused");
  EXPECT_EQ(tally(culvert, 4), (Tally{{"good", 4}}));
  culvert.must({"enable", "pool", drained.address()});
  EXPECT_EQ(tally(culvert, 4), (Tally{{"drained", 2}, {"good", 2}}));
}

// The package's postinst relies on this.
TEST_P(FromRelease, TheDaemonIsFoundOnItsDefaultSocket) {
  const ReleasedCulvert culvert(config_with({.pipeline = "[echo]", .top = "admin: {}"}));
  upgrade(culvert);
}

TEST_P(FromRelease, GoingBackIsRefusedAndHarmsNothing) {
  const Server server(answer_as("re"));
  const ReleasedCulvert culvert(config_with({.servers = {server.address()}, .pipeline = lines_in_mode("multiplex")}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("one\ntw"), "re one\n");
  upgrade(culvert);
  const pid_t engine = culvert.engine();

  culvert.dir().link("culvert", kReleasedBinary);
  const Result result = culvert.command({"upgrade"});
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, "the hand-over record is of version");
  EXPECT_EQ(culvert.engine(), engine);
  EXPECT_EQ(culvert.status("/failed_upgrades"), "1");
  EXPECT_EQ(client.ask("o\nthr"), "re two\n");
  EXPECT_EQ(who_answers(culvert), "re");

  culvert.dir().link("culvert", culvert_binary());
  upgrade_fully(culvert);
  EXPECT_EQ(client.ask("ee\n"), "re three\n");
}

}  // namespace
}  // namespace culvert::test
