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
