// What users read or copy: the examples, the manual's YAML and the schema.

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "tests/support/certificates.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

const std::filesystem::path kRoot = CULVERT_SOURCE_DIR;

std::vector<std::filesystem::path> files_in(const std::string& folder, const std::string& extension) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(kRoot / folder)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  return files;
}

// Whatever PEM file `yaml` names becomes one made here, and each variable with no default gets a value.
void expect_to_load(std::string yaml, const std::filesystem::path& origin) {
  test::Authority authority;
  const test::Certificate site = authority.server();
  const std::string path = R"((?:\$\{\w+\}|/|\b)[\w./]*\w[\w./-]*)";
  RE2::GlobalReplace(&yaml, path + R"(\.(?:pem|crt)\b)", site.cert);
  RE2::GlobalReplace(&yaml, R"((\bkey: "?(?:\$\{\w+:-)?))" + path + R"(\.(?:key|pem)\b)", "\\1" + site.key);
  RE2::GlobalReplace(&yaml, R"(\$\{\w*PORT\})", "7001");
  RE2::GlobalReplace(&yaml, R"(\$\{\w*HOST\})", "localhost");
  try {
    EXPECT_THAT(load_text(yaml, origin).warnings, IsEmpty()) << yaml;
  } catch (const Error& error) {
    ADD_FAILURE() << error.what() << "\nin:\n" << yaml;
  }
}

TEST(Published, EveryExampleLoads) {
  const std::vector<std::filesystem::path> examples = files_in("config/examples", ".yaml");
  ASSERT_FALSE(examples.empty());
  for (const auto& file : examples) expect_to_load(test::read_file(file), file);
}

TEST(Published, EveryConfigurationInTheManualLoads) {
  std::vector<std::filesystem::path> pages = files_in("docs", ".md");
  pages.push_back(kRoot / "README.md");
  const RE2 block("(?s)```yaml\n(.*?)```");
  const RE2 whole_file("(?m)^ *listeners:");
  size_t found = 0;
  for (const auto& page : pages) {
    const std::string text = test::read_file(page);
    re2::StringPiece rest(text);
    for (std::string yaml; RE2::FindAndConsume(&rest, block, &yaml);) {
      if (!RE2::PartialMatch(yaml, whole_file)) continue;
      expect_to_load(yaml, page);
      ++found;
    }
  }
  EXPECT_GT(found, 0);
}

TEST(Published, TheSchemaIsCurrent) {
  EXPECT_TRUE(test::read_file(kRoot / "config/culvert.schema.json") == json_schema())
      << "Run: culvert schema > config/culvert.schema.json";
}

void collect_keys(const nlohmann::json& schema, std::set<std::string>& keys) {
  if (!schema.is_structured()) return;
  for (const auto& child : schema) collect_keys(child, keys);
  if (!schema.contains("properties")) return;
  for (const auto& property : schema["properties"].items()) keys.insert(property.key());
}

TEST(Published, TheReferenceNamesEveryKey) {
  std::set<std::string> keys;
  collect_keys(nlohmann::json::parse(json_schema()), keys);
  ASSERT_TRUE(keys.contains("length_bytes"));
  const std::string reference = test::read_file(kRoot / "docs/configuration.md");
  for (const std::string& key : keys) {
    EXPECT_TRUE(RE2::PartialMatch(reference, "[`.]" + key + "[`.]")) << key;
  }
}

}  // namespace
}  // namespace culvert::config
