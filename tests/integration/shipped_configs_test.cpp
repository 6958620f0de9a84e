#include "tests/support/harness.h"

namespace culvert::test {
namespace {

TEST(ShippedConfigs, PassCheck) {
  for (const std::string file : {"packaging/culvert.yaml", "docker/demo.yaml", "docker/config/culvert.yaml"}) {
    const Result result = run_culvert({"check", "--config", CULVERT_SOURCE_DIR "/" + file});
    EXPECT_EQ(result.status, 0) << result.err;
  }
}

TEST(ShippedConfigs, TheConfigMapPassesCheck) {
  const std::string manifests = read_file(CULVERT_SOURCE_DIR "/docker/kubernetes.yaml");
  const std::string key = "culvert.yaml: |\n";
  const size_t start = manifests.find(key) + key.size();
  const TempDir dir;
  const std::string file = dir.write("culvert.yaml", manifests.substr(start, manifests.find("---", start) - start));
  const Result result = run_culvert({"check", "--config", file});
  EXPECT_EQ(result.status, 0) << result.err;
}

}  // namespace
}  // namespace culvert::test
