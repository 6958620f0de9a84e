#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

const std::string kHideSecrets = "replace: {regex: secret, with: hidden}";

class OpenConnections : public ModeTest {
 protected:
  std::string config(const std::string& stages = "", const std::string& listener = "") const {
    return config_with({.servers = {server_.address()}, .listener = listener, .pipeline = pipeline(stages)});
  }

  Server server_{echo};
};
IN_EVERY_MODE(OpenConnections);

TEST_P(OpenConnections, FollowAnUpgradeToNewSteps) {
  Culvert culvert(config());
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("secret\nsec"), "secret\n");
  culvert.configure(config(kHideSecrets));
  upgrade_fully(culvert);
  EXPECT_EQ(client.ask("ret\n"), "hidden\n");
  EXPECT_EQ(server_.accepted(), 1U);
}

TEST_P(OpenConnections, FollowAReloadUnderTls) {
  Authority authority;
  const Certificate certificate = authority.server();
  const std::string tls = "tls: {cert: " + certificate.cert + ", key: " + certificate.key + "}";
  Culvert culvert(config("", tls));
  Socket client = culvert.connect();
  ASSERT_TRUE(client.connect_tls());
  ASSERT_EQ(client.ask("secret\n"), "secret\n");
  culvert.reload(config(kHideSecrets, tls));
  EXPECT_EQ(client.ask("secret\n"), "hidden\n");
}

TEST_P(OpenConnections, GainAndLoseACopy) {
  Sink copies;
  Culvert culvert(config());
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("before\n"), "before\n");
  culvert.reload(config("copy: {to: '" + copies.address() + "'}"));
  ASSERT_EQ(client.ask("during\n"), "during\n");
  culvert.reload(config());
  ASSERT_EQ(client.ask("after\n"), "after\n");
  EXPECT_TRUE(eventually([&] { return copies.line_count() > 0 && copies.server().open() == 0; }));
  EXPECT_EQ(copies.received(), "during\n");
}

TEST(StaleConnections, AreCountedUntilTheyFollowOrEnd) {
  const auto echoing = [](const std::string& name, const std::string& framing) {
    return "listeners: {" + name + ": {listen: @main, pipeline: [decode: " + framing + ", echo]}}";
  };
  Culvert culvert(echoing("main", "line"));
  Socket first = culvert.connect();
  Socket second = culvert.connect();
  ASSERT_EQ(first.ask("x\n") + second.ask("y\n"), "x\ny\n");
  const auto reload_to = [&culvert](const std::string& config) {
    culvert.configure(config);
    return culvert.must({"reload"});
  };

  EXPECT_EQ(reload_to(echoing("main", "json")),
            "reloaded; stale connections: 2 (they keep their old steps; see culvert connections --stale)\n");
  EXPECT_TRUE(culvert.logs("; stale connections: 2"));
  EXPECT_EQ(culvert.status("/listeners/main/stale_connections"), "2");
  EXPECT_EQ(first.ask("no json\n"), "no json\n");

  second.close();
  ASSERT_TRUE(culvert.settles_at(1));
  EXPECT_TRUE(reload_to(echoing("renamed", "line")).starts_with("reloaded; stale connections: 1 "));
  EXPECT_EQ(reload_to(echoing("main", "line")), "reloaded\n");
  EXPECT_EQ(culvert.status("/listeners/main/stale_connections"), "0");
}

}  // namespace
}  // namespace culvert::test
