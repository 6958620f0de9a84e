#include "tests/support/harness.h"
#include "tests/support/published.h"

namespace culvert::test {
namespace {

TEST(ShippedConfigs, PassCheck) {
  const TempDir dir;
  for (const auto& [origin, yaml] : shipped_configs(CULVERT_SOURCE_DIR)) {
    const Result result = run_culvert({"check", "--config", dir.write("culvert.yaml", yaml)});
    EXPECT_EQ(result.status, 0) << origin << ": " << result.err;
  }
}

}  // namespace
}  // namespace culvert::test
