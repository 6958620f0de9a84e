#include "tests/unit/pipeline/example_stage.h"

#include <fstream>
#include <sstream>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

PipelineOptions with_number(uint64_t first) {
  return with_stages({copies_of(Number(first), {.has_state = true, .has_events = true})});
}

TEST(Number, CountsEachClientsMessages) {
  const Outcome outcome = run_split({kLines, {StageSpec()}}, "a\nb\nCOUNT\n", with_number(7));
  EXPECT_EQ(outcome.wire, "7 a\n8 b\n");
  EXPECT_EQ(outcome.replies, Strings{"2\n"});
}

TEST(Number, TellsTheCountEveryTenSeconds) {
  const Pipeline pipeline({kLines, {StageSpec()}}, with_number(1));
  PipelineState state;
  Workspace workspace;
  const TimePoint start = TimePoint() + 1h;
  pipeline.notify({StreamEvent::Kind::open}, {.bytes = {}, .now = start}, state, workspace);
  pipeline.run({.bytes = "a\n", .now = start}, state, workspace);
  ASSERT_EQ(state.next_timer(), start + 10s);
  const RunInput due{.bytes = {}, .now = state.next_timer()};
  EXPECT_EQ(pipeline.notify({StreamEvent::Kind::timer}, due, state, workspace).replies.wire, "1\n");
  EXPECT_EQ(state.next_timer(), start + 20s);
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
