#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class UpgradeWithTls : public testing::Test {
 protected:
  // `keys` are the listener's, and `rest` follows it in the file.
  std::string config(const std::string& keys, const std::string& rest = "") const {
    return fmt::format("listeners: {{main: {{listen: @main, tls: {{cert: {}, key: {}, client_ca: {}}}, {}}}}}\n{}",
                       site_.cert, site_.key, authority_.ca(), keys, rest);
  }

  Socket connect(const Culvert& culvert) const {
    Socket client = culvert.connect();
    if (!client.connect_tls({.cert = device_.cert, .key = device_.key, .server_name = "site.test"})) {
      throw std::runtime_error("the client's handshake");
    }
    return client;
  }

  Authority authority_;
  const Certificate site_ = authority_.server();
  const Certificate device_ = authority_.client("device.test");
};

TEST_F(UpgradeWithTls, TheNewEngineHasTheConnectionAndListsTheProcessWithItsSession) {
  Culvert culvert(config("max_connections_per_client: 1, pipeline: [decode: line, echo]"));
  const pid_t first = culvert.engine();
  Socket client = connect(culvert);
  for (int count = 0; count < 3; ++count) {
    ASSERT_EQ(client.ask("hi\n"), "hi\n");
    EXPECT_EQ(culvert.must({"upgrade"}), "upgraded: 1 connection moved\n");
  }
  ASSERT_TRUE(eventually([&] { return culvert.engines().size() == 2; }));
  const nlohmann::json status = culvert.status();
  ASSERT_EQ(status["old_engines"].size(), 1U);
  EXPECT_EQ(status["old_engines"][0],
            (nlohmann::json{{"pid", first}, {"version", status["version"]}, {"connections", 1}}));
  EXPECT_NE(culvert.must({"status"}).find(fmt::format("old process {}", first)), std::string::npos);
  EXPECT_EQ(status["listeners"]["main"]["connections"], 1);
  EXPECT_EQ(status["listeners"]["main"]["request_messages"], 3);
  culvert.connect().wait_end();
  EXPECT_TRUE(culvert.closes_one_for("client_limit"));

  client.finish();
  EXPECT_EQ(client.wait_end(), End::close_notify);
  client.close();
  EXPECT_TRUE(eventually([&] { return culvert.engines().size() == 1; }));
  EXPECT_TRUE(culvert.status()["old_engines"].empty());
}

TEST_F(UpgradeWithTls, StepsStillKnowTheServerNameAndTheCertificate) {
  Culvert culvert(
      config(R"(pipeline: [decode: line, {when: {message: who}, reply: "%{tls.sni} %{tls.client_name}"}, echo])"));
  Socket client = connect(culvert);
  ASSERT_EQ(client.ask("who\n"), "site.test device.test\n");
  culvert.must({"upgrade"});
  EXPECT_EQ(client.ask("who\n"), "site.test device.test\n");
}

TEST_F(UpgradeWithTls, ASenderLeavesADrainedServer) {
  Sink first;
  Sink second;
  Culvert culvert(config("pipeline: [decode: line, forward: {to: logs, mode: spread, match: none}]",
                         "upstreams: {logs: {servers: [@first, {address: @second, backup: true}]}}"),
                  {{"first", first.address()}, {"second", second.address()}});
  Socket client = connect(culvert);
  client.send("1\n");
  ASSERT_TRUE(eventually([&] { return first.line_count() == 1; }));
  culvert.must({"upgrade"});
  culvert.must({"drain", "logs", first.address(), "--wait"});
  client.send("2\n");
  EXPECT_TRUE(eventually([&] { return second.received() == "2\n"; }));
}

TEST_F(UpgradeWithTls, AStreamWithTlsOnBothSidesArrivesWholeThroughUpgrades) {
  Server server([this](Socket& socket) {
    if (socket.accept_tls({site_.cert, site_.key})) echo(socket);
  });
  Culvert culvert(config("pipeline: [forward: {to: app}]",
                         fmt::format("upstreams: {{app: {{servers: [@app], tls: {{ca: {}}}}}}}", authority_.ca())),
                  {{"app", server.address()}});
  Socket client = connect(culvert);
  std::string sent;
  for (int number = 0; sent.size() < (24U << 20); ++number) sent += std::string(4000, 'x') + std::to_string(number);
  const Background sender([&] { EXPECT_TRUE(client.send(sent)); });
  std::string received;
  for (int count = 0; count < 3; ++count) {
    received += client.read(sent.size() / 4);
    culvert.must({"upgrade"});
  }
  received += client.read(sent.size() - received.size());
  EXPECT_TRUE(received == sent);
}

TEST_F(UpgradeWithTls, TheOldProcessChecksNoServer) {
  Server server(echo);
  const std::string listener = "pipeline: [forward: {to: app}]";
  Culvert culvert(config(listener, "upstreams: {app: {servers: [@app], health: {interval: 10ms}}}"),
                  {{"app", server.address()}});
  Socket client = connect(culvert);
  ASSERT_EQ(client.ask("hi\n"), "hi\n");
  culvert.configure(config(listener, "upstreams: {app: {servers: [@app]}}"));
  culvert.must({"upgrade"});
  EXPECT_TRUE(eventually([&] {
    const size_t before = server.accepted();
    return client.quiet(200ms) && server.accepted() == before;
  }));
  EXPECT_EQ(client.ask("hi\n"), "hi\n");
}

TEST_F(UpgradeWithTls, AStopEndsBothProcessesByTheNewTimeLimit) {
  Culvert culvert(config("pipeline: [echo]", "shutdown_timeout: 1ms"));
  Socket client = connect(culvert);
  ASSERT_EQ(client.ask("hi\n"), "hi\n");
  culvert.configure(config("pipeline: [echo]", "shutdown_timeout: 1h"));
  culvert.must({"upgrade"});
  culvert.signal(SIGTERM);
  EXPECT_TRUE(client.quiet(200ms));
  EXPECT_EQ(client.ask("hi\n"), "hi\n");
  culvert.signal(SIGTERM);
  EXPECT_EQ(client.wait_end(), End::reset);
  EXPECT_EQ(culvert.wait_exit(), 0);
}

TEST_F(UpgradeWithTls, TheDeathOfTheOldProcessResetsTheServerAndIsNamed) {
  Acceptor acceptor;
  Culvert culvert(config("pipeline: [forward: {to: @app}]"), {{"app", acceptor.address()}});
  const pid_t first = culvert.engine();
  Socket client = connect(culvert);
  client.send("hi\n");
  Socket server = acceptor.accept();
  ASSERT_EQ(server.read_line(), "hi\n");
  culvert.must({"upgrade"});
  kill(first, SIGKILL);
  EXPECT_EQ(server.wait_end(), End::reset);
  EXPECT_EQ(client.wait_end(), End::reset);
  EXPECT_EQ(culvert.access_entry()["detail"], "the process with its TLS session has died");
}

TEST_F(UpgradeWithTls, AnUpstreamThatHasLeftTheFileIsNeverDialledInPlainText) {
  Acceptor acceptor;
  Culvert culvert;
  const std::string ca = culvert.dir() / "ca.pem";
  std::filesystem::copy_file(authority_.ca(), ca);
  culvert.configure(R"(
listeners: {main: {listen: @main, pipeline: [decode: line, forward: {to: old, mode: spread, match: none}]}}
upstreams: {old: {servers: [@old], tls: {ca: ca.pem}}}
)",
                    {{"old", acceptor.address()}});
  culvert.start();
  Socket client = culvert.connect();
  ASSERT_TRUE(culvert.settles_at(1));
  culvert.configure("shutdown_timeout: 1ms\nlisteners: {other: {listen: @other, pipeline: [echo]}}");
  culvert.must({"upgrade"});
  client.send("secret\n");
  Socket server = acceptor.accept();
  ASSERT_TRUE(server.accept_tls({site_.cert, site_.key}));
  EXPECT_EQ(server.read_line(), "secret\n");

  std::filesystem::remove(ca);
  culvert.must({"upgrade"});
  EXPECT_EQ(server.wait_end(), End::close_notify);
  server.close();
  client.send("secret\n");
  EXPECT_TRUE(culvert.logs("the files of its `tls` could not be read"));
  EXPECT_EQ(acceptor.accept().read_all(), "");
}

}  // namespace
}  // namespace culvert::test
