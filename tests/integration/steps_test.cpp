#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class StepsInMode : public ModeTest {
 protected:
  static std::string forward_to(const std::string& server) {
    return "forward: {to: " + server + ", mode: " + GetParam() + (GetParam() == "spread" ? "}" : ", match: order}");
  }

  const Server a_{answer_as("a")};
  const Server b_{answer_as("b")};
  const Sink copies_;
  const std::string steps_ =
      "[decode: line, {when: {message: ping}, reply: pong}, {when: {message: bye}, close: true}, "
      "copy: {to: " +
      copies_.address() + "}, {when: {json.to: b}, " + forward_to(b_.address()) + "}, " + forward_to(a_.address()) +
      "]";
};
IN_EVERY_MODE(StepsInMode);

TEST_P(StepsInMode, EachMessageGoesWhereItSaysThroughAReloadAndAnUpgrade) {
  const std::string config = config_with({.servers = {a_.address()}, .pipeline = steps_});
  Culvert culvert(config);
  Socket client = culvert.connect();
  const auto expect_routing = [&] {
    EXPECT_EQ(client.ask("ping\n"), "pong\n");
    EXPECT_EQ(client.ask("{\"to\":\"b\"}\n"), "b {\"to\":\"b\"}\n");
    EXPECT_EQ(client.ask("{\"to\":\"b\"\n"), "a {\"to\":\"b\"\n");
  };
  expect_routing();
  culvert.reload(config);
  expect_routing();
  upgrade_fully(culvert);
  expect_routing();
  EXPECT_TRUE(eventually([&] { return copies_.line_count() == 6; }));
  EXPECT_EQ(culvert.status("/listeners/main/answered"), "3");
}

TEST_P(StepsInMode, RepliesAreWholeAndInOrderWhereThatIsAskedAndPrecedeAClose) {
  Authority authority;
  const Certificate site = authority.server();
  const Culvert culvert(config_with({.servers = {a_.address()},
                                     .listener = "tls: {cert: " + site.cert + ", key: " + site.key + "}",
                                     .pipeline = steps_}));
  std::string requests;
  std::string replies;
  for (int number = 0; number < 300; ++number) {
    const std::string to_b = R"({"to":"b","n":)" + std::to_string(number) + "}\n";
    requests += to_b + "ping\n" + std::to_string(number) + "\n";
    replies += "b " + to_b + "pong\na " + std::to_string(number) + "\n";
  }
  Socket client = culvert.connect();
  ASSERT_TRUE(client.connect_tls());
  client.send(requests + "bye\n");
  const std::string received = client.read_all();
  EXPECT_EQ(sorted_lines(received), sorted_lines(replies));
  EXPECT_TRUE(GetParam() == "spread" || received == replies);
  EXPECT_EQ(client.end(), End::close_notify);
  EXPECT_EQ(culvert.close_reason(), "close_step");
}

TEST(Steps, EachForwardHasAFramingOfItsOwnInBothDirections) {
  Acceptor binary;
  const Server lines(answer_as("a"));
  const Culvert culvert(
      config_with({.servers = {lines.address()},
                   .pipeline = "[decode: line, {when: {message: {prefix: b}}, forward: {to: " + binary.address() +
                               ", encode: {length_field: {length_bytes: 2}}}}, forward: {to: pool}]"}));
  Socket client = culvert.connect();
  EXPECT_EQ(client.ask("x\n"), "a x\n");
  EXPECT_FALSE(binary.try_accept()) << "it is dialled for its first message";
  client.send("binary\n");
  Socket server = binary.accept();
  EXPECT_EQ(server.read(8), prefixed("binary"));
  server.trickle(prefixed("yes"));
  EXPECT_EQ(client.read_line(), "yes\n");
  server.close();
  EXPECT_EQ(client.wait_end(), End::fin);
}

TEST(Steps, ACopyWaitsForItsServer) {
  const Sink archive;
  const std::string address = free_address();
  const Culvert culvert(config_with({.servers = {archive.address()},
                                     .pipeline = "[decode: line, copy: {to: " + address + "}, forward: {to: pool}]"}));
  const std::string lines = numbered_lines(100);
  Socket client = culvert.connect();
  client.send(lines);
  ASSERT_TRUE(
      eventually([&] { return !culvert.server(address, address)["last_error"].empty() && archive.line_count() > 0; }));
  const Sink late(address);
  EXPECT_TRUE(eventually([&] { return late.received() == lines && archive.received() == lines; }));
}

TEST(Steps, ACopyThatIsNotReadPausesItsSender) {
  Acceptor stalled;
  const Server archive([](Socket& socket) { socket.wait_end(); });
  const Culvert culvert(
      config_with({.servers = {archive.address()},
                   .pipeline = "[decode: line, copy: {to: " + stalled.address() + "}, forward: {to: pool}]",
                   .top = "memory_limit: 16MiB"}));
  const std::string lines = numbered_lines(1000, 100);
  Socket client = culvert.connect();
  const size_t sent = client.fill(lines);
  client.finish();
  EXPECT_GE(stalled.accept().read_all().size(), sent);  // a last half line gains its ending
  EXPECT_EQ(culvert.status("/upstreams/" + stalled.address() + "/lost"), "0");
}

TEST(Steps, AResetIsForTheClientAlone) {
  Acceptor acceptor;
  const Culvert culvert(
      config_with({.servers = {acceptor.address()},
                   .pipeline = "[decode: line, {when: {message: x}, close: reset}, forward: {to: pool}]"}));
  Socket client = culvert.connect();
  client.send("a\nx\nb\n");
  Socket server = acceptor.accept();
  EXPECT_EQ(server.read_all(), "a\n");
  EXPECT_EQ(server.end(), End::fin);
  server.close();
  EXPECT_EQ(client.wait_end(), End::reset);
}

TEST(Steps, DelaysOverlap) {
  const Culvert culvert("listeners: {main: {listen: @main, pipeline: [decode: line, delay: 300ms, echo]}}");
  // One after another, these would take five minutes.
  const std::string lines = numbered_lines(1000, 500);
  Socket client = culvert.connect();
  const TimePoint start = Clock::now();
  const Background sending([&] { client.send(lines); });
  EXPECT_EQ(client.read(1), "0");
  EXPECT_GE(Clock::now() - start, 300ms);
  EXPECT_EQ(client.read(lines.size() - 1), lines.substr(1));
}

TEST(Steps, CountsAreTextInTheMetricsAndLastThroughAReloadAndAnUpgrade) {
  const std::string config = R"(
admin: {socket: admin.sock, metrics: @metrics}
listeners: {main: {listen: @main, pipeline: [decode: line, count: {name: n, by: message, max_values: 2}, reply: ok]}})";
  Culvert culvert(config);
  const auto say = [&](const std::string& line) { EXPECT_EQ(culvert.connect().ask(line + "\n"), "ok\n"); };
  say("a");
  say("\"} 1\xff\\");
  culvert.reload(config);
  say("a");
  upgrade_fully(culvert);
  say("a");
  say("third");
  Socket scraper = culvert.connect("metrics");
  scraper.send("GET /metrics HTTP/1.0\r\n\r\n");
  const std::string response = scraper.read_all();
  EXPECT_CONTAINS(response, "culvert_counted_total{name=\"n\",value=\"a\"} 3\n");
  EXPECT_CONTAINS(response, "culvert_counted_total{name=\"n\",value=\"other\"} 1\n");
  const Result lint = run({"promtool", "check", "metrics"}, response.substr(response.find("\r\n\r\n") + 4));
  EXPECT_EQ(lint.status, 0) << lint.err;
  EXPECT_EQ(occurrences(response, "\nculvert_counted_total"), 3);
}

TEST(Steps, KnowTheNamesOfATlsClient) {
  Authority authority;
  const Certificate site = authority.server();
  const Certificate own = authority.client("meter-7.test");
  const Culvert culvert("listeners: {main: {listen: @main, tls: {cert: " + site.cert + ", key: " + site.key +
                        ", client_ca: " + authority.ca() +
                        "}, pipeline: [decode: line, reply: '%{tls.client_name} %{tls.sni} %{listener}']}}");
  Socket client = culvert.connect();
  ASSERT_TRUE(client.connect_tls({.cert = own.cert, .key = own.key, .server_name = "localhost"}));
  EXPECT_EQ(client.ask("?\n"), "meter-7.test localhost main\n");
}

TEST(FirstMessage, PicksTheServerForTheWholeConnection) {
  const Server a(answer_as("a")), b(answer_as("b"));
  const Culvert culvert(
      config_with({.servers = {a.address(), b.address()},
                   .upstream = "balance: hash, key: device",
                   .pipeline = "[decode: line, fields: {device: {regex: '^LOGIN (.+)'}}, forward: {to: pool}]"}));
  Tally servers;
  for (int device = 0; device < 40; ++device) {
    Socket client = culvert.connect();
    const std::string server = who_answers(client, "LOGIN " + std::to_string(device));
    EXPECT_EQ(who_answers(client, "LOGIN other"), server);
    EXPECT_EQ(who_answers(client, "data"), server);
    Socket again = culvert.connect();
    EXPECT_EQ(who_answers(again, "LOGIN " + std::to_string(device)), server);
    ++servers[server];
  }
  EXPECT_EQ(servers.size(), 2);
  EXPECT_EQ(culvert.status("/listeners/main/keyless"), "0");
  EXPECT_NE(who_answers(culvert), "");
  EXPECT_EQ(culvert.status("/listeners/main/keyless"), "1");
  EXPECT_TRUE(culvert.logs("lack their upstream's key"));
}

TEST(FirstMessage, PicksARoute) {
  const Culvert culvert(R"(
listeners:
  main:
    listen: @main
    routes:
      - {when: {client.ip: 127.0.0.9}, pipeline: [decode: line, reply: by address]}
      - {when: {json.v: 2}, pipeline: [decode: {line: {max_length: 20}}, reply: 'new %{json.v}']}
      - {when: {verb: GET}, pipeline: [decode: line, fields: {verb: {split: ' ', index: 0}}, reply: get]}
    pipeline: [decode: line, reply: other])");
  Socket slow = culvert.connect();
  slow.trickle("{\"v\":2}\n{\"v\":1}\n");
  EXPECT_EQ(slow.read(12), "new 2\nnew 1\n");
  EXPECT_EQ(culvert.connect().ask("GET " + std::string(50, 'x') + "\n"), "get\n");
  EXPECT_EQ(culvert.connect().ask("{\"v\":1}\n"), "other\n");
  EXPECT_EQ(culvert.connect("main", "127.0.0.9").ask("GET\n"), "by address\n");
}

TEST(Try, SaysWhereEachMessageWentAndWritesWhatOneUpstreamGets) {
  const TempDir dir;
  const std::string file = dir.write("c.yaml", R"(
upstreams: {siem: {servers: [127.0.0.1:1]}, archive: {servers: [127.0.0.1:2]}}
listeners:
  logs:
    listen: 127.0.0.1:3
    pipeline:
      - decode: syslog
      - {when: {syslog.severity: debug}, drop: true}
      - {when: {message: ping}, reply: "pong %{client.ip}"}
      - {when: {syslog.facility: auth}, copy: {to: siem, encode: syslog}}
      - delay: 1h
      - forward: {to: archive})");
  const auto trial = [&file](Command options) {
    options.insert(options.begin(), {"try", "--config", file, "logs"});
    const Result result = run_culvert(options, "<7>a\n<34>b\nping\n<14>c\t\n");
    return result.out + result.err;
  };
  EXPECT_EQ(trial({"--show"}),
            "4 bytes: <7>a\t-> dropped (step 2)\n"
            "5 bytes: <34>b\t-> copied to siem (step 4)\n"
            "5 bytes: <34>b\t-> forwarded to archive (step 6)\n"
            "4 bytes: ping\t-> answered with pong 127.0.0.1\\n (step 3)\n"
            "6 bytes: <14>c\\t\t-> forwarded to archive (step 6)\n");
  EXPECT_EQ(trial({}), "<34>b\n<14>c\t\n");
  EXPECT_EQ(trial({"--to", "siem"}), "5 <34>b");
  EXPECT_EQ(trial({"--to", "client", "--client", "::1"}), "pong ::1\n");
  EXPECT_CONTAINS(trial({"--to", "seim"}), "archive, client, siem");
}

}  // namespace
}  // namespace culvert::test
