// What 0.1.0's manual told its users to write.
#include "tests/release/release.h"
#include "tests/support/published.h"

namespace culvert::test {
namespace {

TEST(ReleasedManual, EveryFileStillLoads) {
  Authority authority;
  const Certificate site = authority.server();
  const TempDir dir;
  size_t count = 0;
  for (const auto configs_in : {example_configs, manual_configs, shipped_configs}) {
    for (const auto& [origin, yaml] : configs_in(kReleasedSource)) {
      SCOPED_TRACE(origin.string() + ":\n" + yaml);
      const std::string file = dir.write("culvert.yaml", filled_in(yaml, site));
      ASSERT_EQ(run({kReleasedBinary, "check", "--config", file}).status, 0);
      const Result result = run_culvert({"check", "--config", file});
      EXPECT_EQ(result.status, 0) << result.err;
      ++count;
    }
  }
  EXPECT_EQ(count, 33);
}

}  // namespace
}  // namespace culvert::test
