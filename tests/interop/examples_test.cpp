#include <filesystem>

#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

TEST(Examples, EachIsRunByATestInThisFolder) {
  std::string tests;
  for (const auto& entry : std::filesystem::directory_iterator(kInteropDir)) tests += read_file(entry.path());
  for (const auto& entry : std::filesystem::directory_iterator(kExamplesDir)) {
    EXPECT_TRUE(contains(tests, "(\"" + entry.path().filename().string() + '"')) << entry.path();
  }
}

TEST(Examples, TheDemoMasksASecret) {
  const Example culvert("demo.yaml");
  EXPECT_EQ(culvert.connect("DEMO_LISTEN").ask("hello password=hunter2\n"), "hello password=***\n");
}

TEST(Examples, TheDemosTrafficTakesEveryBranchButTheMisspeltOne) {
  const Example culvert("demo.yaml");
  const Process traffic({CULVERT_SOURCE_DIR "/scripts/demo-traffic", "60", port_of(culvert.address("DEMO_API"))});
  for (const char* server : {"audit/servers/0", "payments/servers/0", "search/servers/0", "search/servers/2"}) {
    EXPECT_TRUE(eventually([&] { return culvert.status(std::string("/upstreams/") + server + "/messages") != "0"; }));
  }
  const auto taken = [&](const std::string& step) {
    return culvert.status("/listeners/api/routes/0/steps/" + step + "/messages");
  };
  EXPECT_TRUE(eventually([&] { return taken("1") != "0" && taken("2") != "0"; }));
  EXPECT_EQ(taken("5"), "0");
}

TEST(Examples, Iso8583LengthsAreTranslatedAndKeepAlivesAnswered) {
  Acceptor acceptor;
  const Example culvert("iso8583-translation.yaml", {{"ISO8583_HOST", acceptor.address()}});
  Socket terminal = culvert.connect("ISO8583_LISTEN");
  Socket host = acceptor.accept();
  terminal.send("0000");
  EXPECT_EQ(terminal.read(4), "0000");
  terminal.send("0020" + pattern(20));
  EXPECT_EQ(host.read(22), prefixed(pattern(20)));
  host.send(prefixed("") + prefixed(pattern(300)));
  EXPECT_EQ(host.read(2), prefixed(""));
  EXPECT_EQ(terminal.read(304), "0300" + pattern(300));
}

}  // namespace
}  // namespace culvert::test
