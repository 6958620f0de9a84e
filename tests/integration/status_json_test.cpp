#include <nlohmann/json.hpp>
#include <set>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class StatusJson : public testing::Test {
 protected:
  std::string respond_to(const std::string& method_and_path) const {
    Socket socket = culvert_.connect("metrics");
    socket.send(method_and_path + " HTTP/1.1\r\nHost: x\r\n\r\n");
    return socket.read_all();
  }

  std::string body_at(const std::string& path) const {
    const std::string response = respond_to("GET " + path);
    return response.substr(response.find("\r\n\r\n") + 4);
  }

  Server refuser_{answer_as("hunter2")};
  Culvert culvert_{R"(
admin: {socket: admin.sock, metrics: @metrics}
upstreams:
  pool:
    servers: [@refuser]
    connect_timeout: 200ms
    link: {open: [{send: login, expect: welcome}]}
listeners:
  main:
    listen: @main
    pipeline:
      - decode: line
      - {when: {client.ip: 127.0.0.77, message: hunter2}, reply: hunter2}
      - forward: {to: pool, mode: multiplex, match: order})",
                   {{"refuser", refuser_.address()}}};
};

TEST_F(StatusJson, SaysThatThereWereErrorsAndQuotesNothing) {
  Socket client = culvert_.connect("main", "127.0.0.77");
  ASSERT_EQ(client.ask("hunter2\nother\n"), "hunter2\n");
  ASSERT_TRUE(eventually([&] { return contains(culvert_.status("/upstreams/pool/servers/0/last_error"), "hunter2"); }));
  write_file(culvert_.config_path(), read_file(culvert_.config_path()) + "hunter2: 1\n");
  EXPECT_CONTAINS(culvert_.command({"reload"}).err, "hunter2");

  const std::string text = body_at("/status.json");
  for (const char* secret : {"hunter2", "127.0.0.77"}) EXPECT_FALSE(contains(text, secret)) << text;
  const auto status = nlohmann::json::parse(text);
  EXPECT_EQ(status["last_reload_failed"], true);
  EXPECT_TRUE(status["upstreams"]["pool"]["servers"][0]["last_error_at"].is_string());
  EXPECT_EQ(status["listeners"]["main"]["connections"], 1);
}

// A new member of `status --json` fails this, until it is either listed in public_status.cpp or named here.
TEST_F(StatusJson, LeavesOutOnlyWhatIsPrivate) {
  std::set<std::string> left_out;
  for (const auto& change : nlohmann::json::diff(culvert_.status(), nlohmann::json::parse(body_at("/status.json")))) {
    if (change["op"] == "remove") left_out.insert(change["path"].get<std::string>());
  }
  EXPECT_EQ(left_out, (std::set<std::string>{"/config", "/last_reload_error", "/upstreams/pool/dns_error",
                                             "/upstreams/pool/servers/0/last_error"}));
}

TEST_F(StatusJson, ItAndThePageAreReadOnlyAndKeptFromCachesAndOtherSites) {
  const Fields types{{"/", "text/html"},
                     {"/main.js", "text/javascript"},
                     {"/page.css", "text/css"},
                     {"/icon.svg", "image/svg+xml"},
                     {"/status.json", "application/json"}};
  for (const auto& [path, type] : types) {
    const std::string head = respond_to("HEAD " + path + "?query");
    EXPECT_TRUE(head.starts_with("HTTP/1.1 200") && head.ends_with("\r\n\r\n")) << head;
    EXPECT_CONTAINS(head, "Content-Type: " + type);
    EXPECT_CONTAINS(head, "Cache-Control: no-store");
    EXPECT_CONTAINS(head, "Content-Security-Policy: default-src 'none';");
    EXPECT_CONTAINS(head, "X-Content-Type-Options: nosniff");
    EXPECT_TRUE(respond_to("POST " + path).starts_with("HTTP/1.1 405"));
  }
  EXPECT_EQ(body_at("/main.js"), read_file(CULVERT_SOURCE_DIR "/daemon/http/page/main.js"));
  EXPECT_TRUE(respond_to("GET /../culvert.yaml").starts_with("HTTP/1.1 404"));
}

}  // namespace
}  // namespace culvert::test
