#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

std::string repeated(Bytes frame, size_t times) {
  std::string frames;
  for (; times > 0; --times) frames += frame;
  return frames;
}

TEST(Workspace, UnchangedFramesAreOneViewOfTheInput) {
  const std::vector<std::pair<FramingSpec, std::string>> frames{{prefix(2), "\0\1a"s},
                                                                {protocol("modbus"), "abcd\0\1e"s},
                                                                {kLines, "a\n"},
                                                                {{ProtocolSpec{"syslog"}}, "1 <"},
                                                                {{ProtocolSpec{"json"}}, "{}\n"}};
  for (const auto& [framing, frame] : frames) {
    for (const auto& encode : {std::optional<FramingSpec>(), std::optional(framing)}) {
      const std::string input = repeated(frame, 3000) + frame[0];
      Workspace workspace;
      PipelineState state;
      const RunResult result = Pipeline({.decode = framing, .encode = encode}).run({input}, state, workspace);
      EXPECT_EQ(static_cast<const void*>(result.out.wire.data()), input.data());
      EXPECT_EQ(result.out.wire.size(), input.size() - 1);
      EXPECT_EQ(result.out.sizes.size(), 3000);
    }
  }
}

TEST(Workspace, StopsGrowingAfterTheFirstRun) {
  const Pipeline pipeline({protocol("mqtt"), {ReplaceSpec{"a", "bb"}}, kLines});
  const std::string input = repeated("0\3abc", 1000);
  Workspace workspace;
  PipelineState state;
  const void* const first = pipeline.run({input}, state, workspace).out.wire.data();
  const size_t capacity = workspace.capacity();
  EXPECT_EQ(pipeline.run({.bytes = input, .now = TimePoint() + 1h}, state, workspace).out.wire.data(), first);
  EXPECT_EQ(workspace.capacity(), capacity);
}

TEST(Workspace, GivesBackWhatALargeMessageTook) {
  const Pipeline pipeline({.decode = kLines, .encode = prefix(4)});
  Workspace workspace;
  PipelineState state;
  pipeline.run({std::string(8 * kMiB, 'x') + '\n'}, state, workspace);
  EXPECT_GT(workspace.capacity(), 8 * kMiB);
  pipeline.run({.bytes = "a\n", .now = TimePoint() + 1s}, state, workspace);
  EXPECT_LT(workspace.capacity(), 64 * kKiB);
}

TEST(Workspace, GrowingMessagesComeOutInBoundedRuns) {
  const PipelineSpec spec{kLines, {ReplaceSpec{"a", std::string(100000, 'b')}}};
  const std::string input = repeated("a\n", 100);
  Workspace workspace;
  PipelineState state;
  const RunResult result = Pipeline(spec).run({.bytes = input, .end = InputEnd::clean}, state, workspace);
  EXPECT_LT(result.out.wire.size(), 2 * kMiB);
  EXPECT_EQ(result.resume_at, TimePoint());
  EXPECT_FALSE(result.bad);
  EXPECT_EQ(Stream(spec).feed(input).frames.size(), 100);
}

}  // namespace
}  // namespace culvert::test
