#include "tests/unit/pipeline/example_stage.h"

#include <fstream>
#include <sstream>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

TEST(Truncate, ShortensOnlyLongMessages) {
  const PipelineSpec spec{.decode = kLines, .stages = {std::make_shared<Truncate>(8)}};
  EXPECT_EQ(run_split(spec, "short\nfar too long\n").wire, "short\nfar t...\n");
}

std::string source_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(CULVERT_SOURCE_DIR "/" + path).rdbuf();
  return text.str();
}

TEST(Truncate, IsTheExampleInTheManual) {
  const std::string example = source_text("tests/unit/pipeline/example_stage.h");
  ASSERT_FALSE(example.empty());
  EXPECT_THAT(source_text("docs/writing-a-stage.md"), testing::HasSubstr(example));
}

}  // namespace
}  // namespace culvert::test
