// What users read or copy: the examples, the manual's YAML and the schema.

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "tests/support/files.h"
#include "tests/support/published.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

const std::filesystem::path kRoot = CULVERT_SOURCE_DIR;

void expect_to_load(const std::vector<test::PublishedConfig>& configs) {
  ASSERT_FALSE(configs.empty());
  test::Authority authority;
  const test::Certificate site = authority.server();
  for (const auto& [origin, yaml] : configs) {
    // An example has its scripts beside it, and a page has them in it.
    const test::TempDir dir;
    const auto scripts = test::scripts_in(origin);
    for (const auto& [name, lua] : scripts) dir.write(name, lua);
    const std::string file = scripts.empty() ? origin.string() : dir / origin.filename();
    try {
      EXPECT_THAT(load_text(test::filled_in(yaml, site), file).warnings, IsEmpty()) << yaml;
    } catch (const Error& error) {
      ADD_FAILURE() << error.what() << "\nin:\n" << yaml;
    }
  }
}

TEST(Published, EveryExampleLoads) { expect_to_load(test::example_configs(kRoot)); }

TEST(Published, EveryConfigurationInTheManualLoads) { expect_to_load(test::manual_configs(kRoot)); }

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
