#include <sys/stat.h>

#include "tests/support/files.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

class Include : public testing::Test {
 protected:
  static std::string listener(const std::string& name, const std::string& step = "echo") {
    return "listeners:\n  " + name + ": {listen: 'unix:" + name + "', pipeline: [" + step + "]}\n";
  }

  LoadedSpec load_main(const std::string& yaml) const { return load_file(dir_.write("main.yaml", yaml)); }

  std::vector<std::string> names(const std::string& yaml) const {
    std::vector<std::string> all;
    for (const auto& each : load_main(yaml).listeners) all.push_back(each->name);
    return all;
  }

  // Without the folder.
  std::string error(const std::string& yaml = "include: conf.d/*.yaml") const {
    try {
      load_main(yaml);
      return "";
    } catch (const Error& refusal) {
      std::string text = refusal.what();
      for (size_t at = 0; (at = text.find(dir_ / "")) != std::string::npos;) text.erase(at, dir_.path().size() + 1);
      return text;
    }
  }

  test::TempDir dir_;
};

TEST_F(Include, AddsInSortedOrderAndReadsNoFileTwice) {
  for (const std::string name : {"b", "10", "a", "9"}) dir_.write("conf.d/" + name + ".yaml", listener(name));
  dir_.write("apps/x/culvert.yaml", listener("x"));
  dir_.write("apps/y/other.yaml", "unread");
  EXPECT_THAT(names("include: [conf.d/b.yaml, 'conf.d/*.yaml', '*.yaml', 'apps/*/culvert.yaml']\n" + listener("main")),
              ElementsAre("main", "b", "10", "9", "a", "x"));
}

TEST_F(Include, SkipsHiddenFilesLeftoversFoldersAndEmptyFiles) {
  dir_.write("conf.d/..2026/a.yaml", listener("a"));
  dir_.link("conf.d/..data", "..2026");
  dir_.link("conf.d/a.yaml", "..data/a.yaml");
  dir_.link("conf.d/.#a.yaml", "user@host.1");
  for (const std::string name : {"a.yaml~", "#a.yaml#", ".a.yaml.swp", "a.yaml.dpkg-old", "folder/a.yaml"}) {
    dir_.write("conf.d/" + name, "[");
  }
  dir_.write("conf.d/empty.yaml", "# nothing\n");
  dir_.write("conf.d/unused.yaml", "listeners:\n#  old: {}\n");
  EXPECT_THAT(names("include: conf.d/*"), ElementsAre("a"));
}

TEST_F(Include, APatternMayMatchNothingButAPlainPathMustExist) {
  EXPECT_EQ(error("include: none/*.yaml\n" + kMinimal), "");
  EXPECT_THAT(error("include: none/*.yaml"), HasSubstr("\"listeners\" is missing, here and in the included files"));
  EXPECT_THAT(error("include: none.yaml\n" + kMinimal),
              StartsWith("main.yaml:1:10: include: none.yaml: cannot read it"));
  ASSERT_EQ(mkfifo((dir_ / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(error("include: pipe"), HasSubstr("not a regular file"));
  dir_.write("conf.d/a.yaml", "");
  EXPECT_THAT(error("include: conf.d"), HasSubstr("is a folder; write \"conf.d/*.yaml\""));
}

TEST_F(Include, RefusesAShellsExtensionsWhichWouldLeaveFilesOut) {
  EXPECT_THAT(error("include: conf.d/**/*.yaml\n" + kMinimal), StartsWith("main.yaml:1:10: include: ** is not"));
  EXPECT_THAT(error("include: conf.d/*.{yaml,yml}\n" + kMinimal), StartsWith("main.yaml:1:10: include: {a,b} is not"));
}

TEST_F(Include, AClashNamesBothPlaces) {
  dir_.write("conf.d/a.yaml", "\n" + listener("web"));
  EXPECT_EQ(error("include: conf.d/*.yaml\n\n\n" + listener("web")),
            "conf.d/a.yaml:3:3: listeners: the name \"web\" is given twice; the first is at main.yaml:5:3");
  dir_.write("conf.d/a.yaml", kMinimal + "upstreams: {u: {servers: a:1}}");
  dir_.write("conf.d/b.yaml", "upstreams: {u: {servers: a:1}}\nlisteners: {b: {listen: ':1', pipeline: [echo]}}");
  EXPECT_EQ(error(),
            "conf.d/b.yaml:1:13: upstreams: the name \"u\" is given twice; the first is at conf.d/a.yaml:4:13\n"
            "conf.d/b.yaml:2:25: listen: \":1\" collides with the address at conf.d/a.yaml:2:15, \"127.0.0.1:1\"");
}

TEST_F(Include, EveryKindOfFaultNamesItsOwnFileAndLine) {
  dir_.write("conf.d/a.yaml", listener("a"));
  for (const std::string& yaml :
       {listener("b", "ecko"), listener("b", "forward: {to: nowhere}"), listener("b", "'${CULVERT_TEST_UNSET}'"),
        listener("b", "script: none.lua"), std::string("listeners:\n\tb: 1"), std::string("\nworkers: 1"),
        std::string("\ninclude: a.yaml"), std::string("\nlistners: {}"), std::string("\nlisteners: [a]"),
        std::string("\n- a")}) {
    dir_.write("conf.d/b.yaml", yaml);
    EXPECT_THAT(error(), StartsWith("conf.d/b.yaml:2:")) << yaml;
    EXPECT_EQ(error().find('\n'), std::string::npos) << error();
  }
}

TEST_F(Include, PathsAreRelativeToTheirOwnFileAndAnExcerptNeedsNoFile) {
  const Variable folder("CULVERT_TEST_FOLDER", "conf.d");
  dir_.write("conf.d/s.lua", "function on_message() end");
  dir_.write("conf.d/a.yaml", "x-to: &to {to: u}\n" + listener("a", "decode: line, script: s.lua, forward: *to"));
  dir_.write("conf.d/b.yaml", "upstreams: {u: {servers: 'unix:${CULVERT_TEST_FOLDER}.sock'}}");
  const Spec spec = load_main("include: ${CULVERT_TEST_FOLDER}/*.yaml");
  const ListenerSpec& first = *spec.listeners.at(0);
  EXPECT_EQ(to_string(first.listen), "unix:" + dir_ / "conf.d/a");
  EXPECT_THAT(spec.files, testing::IsSupersetOf({dir_ / "conf.d/a.yaml", dir_ / "conf.d/s.lua"}));

  std::filesystem::remove_all(dir_ / "conf.d");
  const Spec copy = load_excerpt(excerpt(first.name, first.connection, *first.fallback, spec.upstreams));
  EXPECT_EQ(copy.upstreams.at(0)->servers.at(0).address.name, dir_ / "conf.d/conf.d.sock");
}

TEST_F(Include, TheLimitOfSizeIsForAllFiles) {
  const std::string half = "#" + std::string(8 * kMiB, ' ');
  dir_.write("conf.d/a.yaml", kMinimal);
  dir_.write("conf.d/b.yaml", half + half);
  EXPECT_THAT(error(), HasSubstr("over 16 MiB in all"));
}

}  // namespace
}  // namespace culvert::config
