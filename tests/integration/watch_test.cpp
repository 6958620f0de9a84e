// The ways in which a watched file is changed.
#include <filesystem>
#include <fstream>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

class Watch : public testing::Test {
 protected:
  std::string config_saying(const std::string& word) const {
    return "admin: {socket: " + culvert_.dir() / "admin.sock" + "}\nlisteners:\n  main:\n    listen: " + address_ +
           "\n    pipeline: [decode: line, replace: {regex: x, with: " + word + "}, echo]\n";
  }

  bool comes_to_say(const std::string& word) const {
    return eventually([&] { return connect_to(address_).ask("x\n") == word + "\n"; });
  }

  void start() { culvert_.start({.arguments = {"--watch"}}); }

  std::string address_ = free_address();
  Culvert culvert_;
};

TEST_F(Watch, FollowsAConfigMapAlsoAfterAnUpgrade) {
  const TempDir& dir = culvert_.dir();
  dir.write("..one/culvert.yaml", config_saying("one"));
  dir.link("..data", "..one");
  dir.link("culvert.yaml", "..data/culvert.yaml");
  start();
  std::string earlier = "one";
  for (const std::string word : {"two", "three", "four"}) {
    dir.write(".." + word + "/culvert.yaml", config_saying(word));
    dir.link("..data", ".." + word);
    std::filesystem::remove_all(dir / (".." + std::exchange(earlier, word)));
    EXPECT_TRUE(comes_to_say(word));
    if (word == "three") culvert_.must({"upgrade"});
  }
}

TEST_F(Watch, FindsAFolderThatIsDeletedAndMadeAgain) {
  const TempDir& dir = culvert_.dir();
  dir.write("a/b/real.yaml", config_saying("one"));
  dir.link("culvert.yaml", dir / "a/b/real.yaml");
  start();
  std::filesystem::remove_all(dir / "a");
  let_pass(kMoment);
  dir.write("a/b/real.yaml", config_saying("two"));
  EXPECT_TRUE(comes_to_say("two"));
}

TEST_F(Watch, LoadsARefusedFileWhenItsCertificateComes) {
  write_file(culvert_.config_path(), config_saying("one"));
  start();
  write_file(culvert_.config_path(),
             config_saying("two") + "upstreams: {u: {servers: [127.0.0.1:1], tls: {ca: ca.pem}}}");
  ASSERT_TRUE(culvert_.logs("reload failed"));
  let_pass(kMoment);
  culvert_.dir().write("ca.pem", read_file(Authority().ca()));
  EXPECT_TRUE(comes_to_say("two"));
}

TEST_F(Watch, SeesIncludedFilesComeChangeAndGo) {
  const TempDir& dir = culvert_.dir();
  const std::string other = free_address();
  const std::string added = "listeners: {other: {listen: " + other + ", pipeline: [echo]}}";
  const auto comes_to_listen = [&](bool wanted) {
    return eventually([&] { return try_connect(other).has_value() == wanted; });
  };
  write_file(culvert_.config_path(), config_saying("one") + "include: conf.d/*.yaml");
  start();
  dir.write("conf.d/a.yaml", "listeners: [");
  ASSERT_TRUE(culvert_.logs("conf.d/a.yaml:1"));
  dir.write("conf.d/a.yaml", added);
  EXPECT_TRUE(comes_to_listen(true));
  std::filesystem::rename(dir / "conf.d/a.yaml", dir / "conf.d/a.yaml.off");
  EXPECT_TRUE(comes_to_listen(false));
  dir.link("conf.d/b.yaml", "a.yaml.off");
  EXPECT_TRUE(comes_to_listen(true));
  std::filesystem::remove(dir / "conf.d/b.yaml");
  EXPECT_TRUE(comes_to_listen(false));

  let_pass(kMoment);
  const size_t reloads = occurrences(culvert_.log(), "reload");
  dir.write("conf.d/.b.yaml", added);
  let_pass(2 * kMoment);
  EXPECT_EQ(occurrences(culvert_.log(), "reload"), reloads);
}

TEST_F(Watch, ANewRevocationListTakesEffect) {
  Authority authority;
  const Certificate site = authority.server(), own = authority.client();
  culvert_.dir().write("ca.crl", read_file(authority.revoke({})));
  culvert_.configure(config_with({.listener = "tls: {cert: " + site.cert + ", key: " + site.key +
                                              ", client_ca: " + authority.ca() + ", crl: ca.crl, min_version: 1.3}",
                                  .pipeline = "[echo]"}));
  start();
  const auto is_served = [&] {
    Socket client = culvert_.connect();
    return client.connect_tls({.cert = own.cert, .key = own.key}) && client.ask("x\n") == "x\n";
  };
  EXPECT_TRUE(is_served());
  culvert_.dir().write("ca.crl", read_file(authority.revoke({own.cert})));
  EXPECT_TRUE(eventually([&] { return !is_served(); }));
  EXPECT_TRUE(culvert_.logs("has been revoked"));
}

TEST_F(Watch, WaitsForASlowWriterAndIgnoresOtherFiles) {
  write_file(culvert_.config_path(), config_saying("one"));
  start();
  culvert_.dir().write("other.yaml", "unrelated");
  {
    std::ofstream file(culvert_.config_path());
    file << config_saying("two").substr(0, 20) << std::flush;
    let_pass(2 * kMoment);
    file << config_saying("two").substr(20);
  }
  EXPECT_TRUE(comes_to_say("two"));
  EXPECT_TRUE(culvert_.logs("reloaded"));
  EXPECT_EQ(occurrences(culvert_.log(), "reload"), 1);
}

}  // namespace
}  // namespace culvert::test
