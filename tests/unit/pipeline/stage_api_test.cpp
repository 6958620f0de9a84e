#include <gmock/gmock.h>

#include <set>

#include "tests/unit/pipeline/example_stage.h"
#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class Calling final : public Stage {
 public:
  using Function = std::function<Verdict(Message&, StageContext&)>;

  explicit Calling(Function function) : function_(std::move(function)) {}
  Verdict process(Message& message, StageContext& context) override { return function_(message, context); }

 private:
  Function function_;
};

StageFactory calling(Calling::Function function, const StageTraits& traits = {}) {
  return copies_of(Calling(std::move(function)), traits);
}

StageFactory numbering() { return copies_of(Number(1), {.has_state = true}); }

StageFactory holding() {
  return calling([](Message&, StageContext& context) { return Verdict::hold(context.now() + 1s); },
                 {.needs_messages = false});
}

Pipeline pipeline_of(const std::optional<FramingSpec>& framing, const std::vector<StageFactory>& stages) {
  return Pipeline({framing, std::vector<StepSpec>(stages.size())}, with_stages(stages));
}

const Outcome& finish(Stream& stream) {
  for (stream.end(); stream.resume_at && !stream.outcome.bad_at;) stream.resume();
  return stream.outcome;
}

TEST(StageApi, MessagesLeaveByAnyOutletOrGoBackAndTheirOrderIsReported) {
  PipelineOptions options = with_stages({calling(
      [](Message& message, StageContext&) {
        if (message.bytes() != "ping") return Verdict::forward(message.bytes()[0] - '0');
        message.assign("pong");
        return Verdict::reply();
      },
      {.answers = true})});
  options.reports_order = true;
  const Outcome outcome = run_split({kLines, {StageSpec()}, prefix(1)}, "0a\n9b\nping\n9c\n0d\n", options);
  EXPECT_THAT(outcome.frames, ElementsAre("\0020a", "\0020d"));
  EXPECT_THAT(outcome.others, ElementsAre(Pair(9, Strings{"\0029b", "\0029c"})));
  EXPECT_THAT(outcome.replies, ElementsAre("pong\n"));
  EXPECT_THAT(outcome.order, ElementsAre(0, 9, ReplyRun::kStages, 9, 0));
}

TEST(StageApi, FieldsAreReadAndSet) {
  const std::shared_ptr<const Field> unit = find_field("modbus.unit");
  const StageFactory doubling = calling([unit](Message& message, StageContext&) {
    const std::string doubled = std::to_string(2 * std::stoi(std::string(message.get(*unit).bytes)));
    return message.set(*unit, FieldValue::text(doubled)) == SetResult::done ? Verdict::pass() : Verdict::drop();
  });
  Stream stream(pipeline_of(protocol("modbus"), {doubling, doubling, doubling}));
  EXPECT_EQ(stream.feed("id\0\0\0\2\1\3id\0\0\0\2\x40\3"s).wire, "id\0\0\0\2\x08\3"s);
  EXPECT_EQ(stream.outcome.dropped, 1);
}

TEST(StageApi, AHeldMessageGoesOnWhereItStoppedEvenFromARecord) {
  const std::vector<std::tuple<FramingSpec, std::string, std::string>> cases{
      {kLines, "a\r\nb\nlast", "1 1 a\r\n2 2 b\n3 3 last"},
      {protocol("syslog"), "1 <2 bc", "5 1 1 <6 2 2 bc"},
      {protocol("mqtt"), "h\1ah\0"s, "1\5 1 ha2\4 2 h"},
  };
  for (const auto& [framing, input, expected] : cases) {
    Stream stream(pipeline_of(framing, {holding(), numbering(), holding(), numbering(), holding()}));
    stream.feed(input);
    for (stream.end(); stream.resume_at; stream.resume()) stream.state = PipelineState(stream.state.save());
    EXPECT_EQ(stream.outcome.wire, expected);
  }
}

TEST(StageApi, AHeldMessageWaitsForItsTimeHoweverOftenThePipelineRuns) {
  Stream stream(pipeline_of(kLines, {holding()}));
  stream.feed("a\n");
  stream.now += 999ms;
  EXPECT_EQ(stream.feed("").wire, "");
  stream.now += 1ms;
  EXPECT_EQ(stream.feed("").wire, "a\n");
}

TEST(StageApi, AHeldPieceOfAStreamDoesNotGrow) {
  const StageFactory copying = compile_stage(CopySpec{1}, {});
  Stream stream(pipeline_of(std::nullopt, {copying, holding()}));
  stream.feed("first");
  stream.feed("second");
  EXPECT_EQ(finish(stream).wire, "firstsecond");
  EXPECT_THAT(stream.outcome.others, ElementsAre(Pair(1, Strings{"first", "second"})));
}

TEST(StageApi, EachWorkerHasItsOwnStageAndItsOwnRandomNumbers) {
  std::set<uint64_t> drawn;
  PipelineOptions options = with_stages({calling([&drawn, seen = 0](Message& message, StageContext&) mutable {
    drawn.insert(message.random().next());
    message.draft() = std::to_string(++seen);
    message.commit();
    return Verdict::pass();
  })});
  options.workers = 2;
  const Pipeline pipeline({kLines, {StageSpec()}}, options);
  std::array workspaces{Workspace(0, 1), Workspace(1, 2)};
  std::string seen;
  for (const size_t worker : {0, 0, 1, 0}) {
    PipelineState state;
    seen += pipeline.run({"x\n"}, state, workspaces[worker]).out.wire;
  }
  EXPECT_EQ(seen, "1\n2\n1\n3\n");
  EXPECT_EQ(drawn.size(), 4);
}

}  // namespace
}  // namespace culvert::test
