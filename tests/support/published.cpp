#include "tests/support/published.h"

#include <re2/re2.h>

namespace culvert::test {
namespace {

std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder, const std::string& extension) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  return files;
}

PublishedConfig part_of(const std::filesystem::path& file, const RE2& pattern) {
  PublishedConfig config{file, ""};
  if (!RE2::PartialMatch(read_file(file), pattern, &config.yaml)) {
    throw std::runtime_error(file.string() + " holds no configuration");
  }
  return config;
}

}  // namespace

std::vector<PublishedConfig> example_configs(const std::filesystem::path& root) {
  std::vector<PublishedConfig> configs;
  for (const auto& file : files_in(root / "config/examples", ".yaml")) configs.push_back({file, read_file(file)});
  return configs;
}

std::vector<PublishedConfig> manual_configs(const std::filesystem::path& root) {
  std::vector configs{part_of(root / "packaging/man/culvert.yaml.5", R"((?s)\.EX\n(.*?)\.EE)")};
  RE2::GlobalReplace(&configs[0].yaml, R"(\\-)", "-");

  std::vector<std::filesystem::path> pages = files_in(root / "docs", ".md");
  pages.push_back(root / "README.md");
  const RE2 block("(?s)```yaml\n(.*?)```");
  for (const auto& page : pages) {
    const std::string text = read_file(page);
    re2::StringPiece rest(text);
    for (std::string yaml; RE2::FindAndConsume(&rest, block, &yaml);) {
      if (RE2::PartialMatch(yaml, "(?m)^ *listeners:")) configs.push_back({page, yaml});
    }
  }
  return configs;
}

std::vector<PublishedConfig> shipped_configs(const std::filesystem::path& root) {
  std::vector<PublishedConfig> configs;
  for (const auto& file : files_in(root / "docker", ".yaml")) {
    if (!file.filename().string().starts_with("kubernetes")) continue;
    configs.push_back(part_of(file, R"((?s)culvert\.yaml: \|\n(.*?)---)"));
  }
  for (const char* file : {"packaging/culvert.yaml", "docker/demo.yaml", "docker/config/culvert.yaml"}) {
    configs.push_back({root / file, read_file(root / file)});
  }
  return configs;
}

std::map<std::string, std::string> scripts_in(const std::filesystem::path& page) {
  std::map<std::string, std::string> scripts;
  const std::string text = read_file(page);
  re2::StringPiece rest(text);
  const RE2 block(R"((?s)```lua\n(-- ([\w-]+\.lua)\b.*?)```)");
  for (std::string lua, name; RE2::FindAndConsume(&rest, block, &lua, &name);) scripts[name] = lua;
  return scripts;
}

std::string filled_in(std::string yaml, const Certificate& site) {
  const std::string path = R"((?:\$\{\w+\}|/|\b)[\w./]*\w[\w./-]*)";
  RE2::GlobalReplace(&yaml, path + R"(\.(?:pem|crt)\b)", site.cert);
  RE2::GlobalReplace(&yaml, R"(\bkey: redis\.key\b)", "key: 'redis.key'");  // a field, and no file
  RE2::GlobalReplace(&yaml, R"((\bkey: "?(?:\$\{\w+:-)?))" + path + R"(\.(?:key|pem)\b)", "\\1" + site.key);
  RE2::GlobalReplace(&yaml, R"(\$\{\w*PORT\})", "7001");
  RE2::GlobalReplace(&yaml, R"(\$\{\w*HOST\})", "localhost");
  return yaml;
}

}  // namespace culvert::test
