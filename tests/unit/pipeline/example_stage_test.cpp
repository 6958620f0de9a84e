#include "tests/unit/pipeline/example_stage.h"

#include <fstream>
#include <sstream>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

TEST(Number, CountsEachClientsMessages) {
  const PipelineOptions options = with_stages({copies_of(Number(7), {.has_state = true})});
  EXPECT_EQ(run_split({kLines, {StageSpec()}}, "a\nb\n", options).wire, "7 a\n8 b\n");
}

std::string source_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(CULVERT_SOURCE_DIR "/" + path).rdbuf();
  return text.str();
}

TEST(Number, IsTheExampleInTheManual) {
  const std::string example = source_text("tests/unit/pipeline/example_stage.h");
  ASSERT_FALSE(example.empty());
  EXPECT_THAT(source_text("docs/writing-a-stage.md"), testing::HasSubstr(example));
}

}  // namespace
}  // namespace culvert::test
