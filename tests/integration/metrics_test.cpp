#include <csignal>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class Metrics : public testing::Test {
 protected:
  std::string respond_to(const std::string& request) const {
    Socket socket = culvert_.connect("metrics");
    socket.send(request);
    return socket.read_all();
  }

  std::string get(const std::string& path) const { return respond_to("GET " + path + " HTTP/1.1\r\nHost: x\r\n\r\n"); }

  std::string scrape() const {
    const std::string response = get("/metrics");
    return response.substr(response.find("\r\n\r\n") + 4);
  }

  bool shows(const std::string& sample) const {
    return eventually([&] { return contains(scrape(), "\nculvert_" + sample + "\n"); });
  }

  Server server_{echo};
  Culvert culvert_{R"(
shutdown_delay: 1s
admin: {socket: admin.sock, metrics: @metrics}
upstreams: {pool: {servers: [@server]}}
listeners:
  main:
    listen: @main
    pipeline: [decode: {line: {max_length: 20}}, drop: noise, forward: {to: pool, mode: multiplex, match: order}])",
                   {{"server", server_.address()}}};

  // The delay is for one test only.
  ~Metrics() override {
    culvert_.signal(SIGINT);
    culvert_.signal(SIGTERM);
    EXPECT_EQ(culvert_.wait_exit(), 0);
  }
};

TEST_F(Metrics, PassPromtoolAndAreAllDocumented) {
  culvert_.connect().ask("one\n");
  const std::string text = scrape();
  const Result lint = run({"promtool", "check", "metrics"}, text);
  EXPECT_EQ(lint.status, 0) << lint.err;

  const std::string page = read_file(CULVERT_SOURCE_DIR "/docs/metrics.md");
  for (const std::string& line : lines_of(text)) {
    if (line.starts_with("# TYPE ")) {
      EXPECT_CONTAINS(page, "`" + line.substr(7, line.rfind(' ') - 7) + "`");
    }
  }
  EXPECT_EQ(occurrences(page, "\n| `culvert_"), occurrences(text, "# TYPE "));
}

TEST_F(Metrics, CountTrafficAndFaults) {
  Socket client = culvert_.connect();
  ASSERT_EQ(client.ask("noise\nhello\n"), "hello\n");
  EXPECT_TRUE(shows(R"(connections{listener="main"} 1)"));
  EXPECT_TRUE(shows(R"(bytes_total{listener="main",direction="request"} 12)"));
  EXPECT_TRUE(shows(R"(messages_total{listener="main",direction="reply"} 1)"));
  EXPECT_TRUE(shows(R"(dropped_messages_total{listener="main",direction="request"} 1)"));
  EXPECT_TRUE(shows(R"(message_size_bytes_sum{listener="main",direction="request"} 6)"));
  EXPECT_TRUE(shows(R"(upstream_connect_seconds_count{upstream="pool"} 1)"));
  EXPECT_TRUE(shows(R"(upstream_reply_seconds_count{upstream="pool"} 1)"));

  client.send(std::string(30, 'x') + '\n');
  client.wait_end();
  client.close();
  EXPECT_TRUE(shows(R"(bad_frames_total{listener="main",direction="request"} 1)"));
  EXPECT_TRUE(shows(R"(connections_closed_total{listener="main",reason="bad_frame"} 1)"));
}

TEST_F(Metrics, OutliveReloadsAndUpgrades) {
  Socket client = culvert_.connect();
  client.ask("hello\n");
  culvert_.must({"reload"});
  culvert_.must({"drain", "pool", server_.address()});
  culvert_.must({"upgrade"});
  write_file(culvert_.config_path(), "listeners: 1");
  EXPECT_EQ(culvert_.command({"reload"}).status, 1);

  EXPECT_TRUE(shows(R"(bytes_total{listener="main",direction="request"} 6)"));
  EXPECT_TRUE(shows(R"(connections_accepted_total{listener="main"} 1)"));
  EXPECT_TRUE(shows(R"(server_draining{upstream="pool",server=")" + server_.address() + "\"} 1"));
  EXPECT_TRUE(shows(R"(reloads_total{result="ok"} 1)"));
  EXPECT_TRUE(shows(R"(reloads_total{result="failed"} 1)"));
  EXPECT_TRUE(shows(R"(upgrades_total{result="ok"} 1)"));
  EXPECT_TRUE(shows("last_reload_successful 0"));
}

TEST_F(Metrics, ReadinessIgnoresUpstreamsAndEndsWithAStop) {
  server_.stop();
  EXPECT_CONTAINS(get("/readyz"), "200 OK");
  Socket client = culvert_.connect();
  ASSERT_TRUE(culvert_.settles_at(1));
  culvert_.signal(SIGTERM);
  EXPECT_TRUE(eventually([&] { return contains(get("/readyz"), "503 "); }));
  EXPECT_CONTAINS(get("/healthz"), "200 OK");
  EXPECT_CONTAINS(culvert_.command({"health"}).err, "not ready");
}

TEST_F(Metrics, EveryRequestGetsItsStatus) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"GET /healthz?verbose HTTP/1.0\r\n\r\n", "200"},
      {"GET /reload HTTP/1.1\r\n\r\n", "404"},
      {"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", "405"},
      {"\x16\x03\x01 not http\r\n\r\n", "400"},
      {"GET / HTTP/1.1\r\nX: " + std::string(15'000, 'x') + "\r\n\r\n", "200"},
      {"GET / HTTP/1.1\r\nX: " + std::string(17'000, 'x'), "431"},
  };
  for (const auto& [request, status] : cases) EXPECT_EQ(respond_to(request).substr(0, 12), "HTTP/1.1 " + status);
  EXPECT_TRUE(respond_to("HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
}

TEST_F(Metrics, SilentCallersKeepNobodyOut) {
  std::vector<Socket> silent;
  silent.reserve(200);
  for (int count = 0; count < 200; ++count) silent.push_back(culvert_.connect("metrics"));
  Socket slow = culvert_.connect("metrics");
  slow.trickle("GET /healthz HTTP/1.1\r\n\r\n");
  EXPECT_CONTAINS(slow.read_all(), "200 OK");
  EXPECT_LT(culvert_.open_descriptors(), 150);
}

}  // namespace
}  // namespace culvert::test
