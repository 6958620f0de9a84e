#include <gmock/gmock.h>
#include <pthread.h>
#include <sched.h>

#include <future>
#include <list>
#include <thread>

#include "core/pipeline/regex.h"
#include "core/pipeline/template.h"
#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

// Adds a mark to each message, which takes so long by the thread's clock.
class Costly final : public Stage {
 public:
  Costly(char mark, Duration cost) : mark_(mark), cost_(cost) {}

  Verdict process(Message& message, StageContext& /*context*/) override {
    CpuClock::advance(cost_);
    message.draft().append(message.bytes()).push_back(mark_);
    message.commit();
    return Verdict::pass();
  }

 private:
  char mark_;
  Duration cost_;
};

Pipeline costly_steps(const std::string& marks, Duration cost, const StageTraits& traits = {}) {
  std::vector<StageFactory> stages;
  for (const char mark : marks) stages.push_back(copies_of(Costly(mark, cost), traits));
  return Pipeline({kLines, std::vector<StepSpec>(stages.size())}, with_stages(stages));
}

// What each run gave. The stream moves between any two.
Strings runs_of(const Pipeline& pipeline, Bytes input) {
  Workspace workspace;
  PipelineState state;
  Strings runs;
  while (!input.empty() && runs.size() < 100) {
    const RunResult result = pipeline.run({input}, state, workspace);
    runs.emplace_back(result.out.wire);
    input.remove_prefix(result.consumed);
    state = PipelineState(state.save());
  }
  return runs;
}

TEST(Slices, ManyMessagesInOneReadGoOnLater) {
  EXPECT_THAT(runs_of(costly_steps("!", 6ms), "a\nb\nc\nd\ne\n"), ElementsAre("a!\nb!\n", "c!\nd!\n", "e!\n"));
}

TEST(Slices, ManyStepsOnOneMessageGoOnLaterAndEachRunsOnce) {
  for (const bool has_events : {false, true}) {
    EXPECT_THAT(runs_of(costly_steps("12345", 6ms, {.has_events = has_events}), "a\n"),
                ElementsAre("", "", "a12345\n"));
  }
}

TEST(Slices, AFieldOfALargeMessageIsNotLookedForPastTheLimit) {
  const FieldPointer field = make_field(SliceSpec{.bytes = 1});
  Message::Memory memory;
  const std::string large(kMiB, 'x');
  const MessageBudget budget;
  EXPECT_TRUE(Message(large, memory).get(*field));
  CpuClock::advance(MessageBudget::kLimit);
  EXPECT_TRUE(Message("small", memory).get(*field));
  EXPECT_THROW(Message(large, memory).get(*field), OverBudget);
}

// Makes the message one of its fields, when its slice is already over. Meanwhile other clients send small messages.
class LateLookup final : public Stage {
 public:
  Verdict process(Message& message, StageContext& /*context*/) override {
    FieldContext other;
    for (int count = 0; count < 300; ++count) field_->get("[" + std::to_string(count) + "]", other);
    CpuClock::advance(Stopwatch::kSlice);
    message.assign(message.get(*field_).bytes);
    return Verdict::pass();
  }

 private:
  FieldPointer field_ = find_field("json.z");
};

TEST(Slices, TheMemoryForAJsonIndexIsTakenOverSeveralTurns) {
  std::string input = R"({"a":[)";
  while (input.size() < kMiB) input += "1,";
  input += "1],\"z\":7}\n";
  const Pipeline pipeline({kLines, std::vector<StepSpec>(1)}, with_stages({copies_of(LateLookup())}));
  // A new thread has no index yet.
  const Strings runs = std::async(std::launch::async, runs_of, std::cref(pipeline), input).get();
  EXPECT_THAT(runs, testing::SizeIs(testing::Gt(8)));
  EXPECT_EQ(runs.back(), "7\n");
}

// With the clock of a worker.
class Jobs : public testing::Test {
 protected:
  static const Outcome& finish(Stream& stream, const std::string& input) {
    for (stream.feed(input); stream.resume_at && !stream.outcome.bad_at; stream.resume()) {
      if (Job* const job = stream.state.awaited_job()) job->wait(1s);
      std::this_thread::yield();
    }
    return stream.outcome;
  }

  // Takes every thread, until it is destroyed.
  class Blockade {
   public:
    explicit Blockade(Job::Priority priority = Job::Priority::normal) {
      while (jobs_.size() < Job::most_threads() * (priority == Job::Priority::urgent ? 2 : 1)) {
        Job& job = jobs_.emplace_back(std::make_unique<Blocked>(lifted_), "", 1s, priority);
        while (job.wait({}) == Job::State::queued) std::this_thread::yield();
      }
    }
    ~Blockade() { lift_.set_value(); }

   private:
    struct Blocked final : Job::Work {
      explicit Blocked(std::shared_future<void> its_end) : end(std::move(its_end)) {}
      void run(Bytes /*input*/) override { end.wait(); }
      std::shared_future<void> end;
    };

    std::promise<void> lift_;
    std::shared_future<void> lifted_ = lift_.get_future();
    std::list<Job> jobs_;
  };

  struct Call final : Job::Work {
    explicit Call(std::function<void()> its_function) : function(std::move(its_function)) {}
    void run(Bytes /*input*/) override { function(); }
    std::function<void()> function;
  };

  static PipelineSpec with_pin(std::vector<StepSpec> steps, const std::string& regex = R"(\d{4})") {
    return {.decode = kLines,
            .stages = std::move(steps),
            .fields = {{"pin", CaptureSpec{regex}}, {"head", SliceSpec{.bytes = 1}}, {"word", SplitSpec{" "}}}};
  }
  static SetSpec set_of(const std::vector<std::pair<std::string, std::string>>& values) {
    SetSpec spec;
    for (const auto& [field, value] : values) spec.assignments.push_back({field, parse_template(value)});
    return spec;
  }
  static ScriptStepSpec script_of(const std::string& body) {
    const auto text = std::make_shared<std::string>("function on_message(message) " + body + " end");
    return {{std::make_shared<ScriptSpec>(ScriptSpec{.path = "t.lua", .text = text})}};
  }
  static std::string coin_tosses() {
    std::mt19937 random;
    return random_text(random, "ab", 256 * kKiB);
  }

  const std::string slow_pattern_ = "[ab]*a[ab]{900}c";  // for coin_tosses()
  const ConditionSpec has_pin_{{.tests = {{"pin", {.exists = true}}}}};
  const ReplaceSpec mask_{R"([\w.]+@[\w.]+|\d{4})", "***"};
  const std::string padding_ = std::string(kMiB / 2, ' ');
  CpuClock::Ticker ticker_;
};

TEST_F(Jobs, AQuadraticReplaceIsABadFrameAndNoneOfItPasses) {
  Stream stream({kLines, {mask_}});
  const Outcome& outcome = finish(stream, "a 1234\n" + std::string(256 * kKiB, '1') + "\nb\n");
  EXPECT_EQ(outcome.wire, "a ***\n");
  EXPECT_THAT(outcome.cause, MatchesRegex("step .* took more than 126 ms of CPU to replace in .* 262144 bytes"));
}

TEST_F(Jobs, ASkippedOverrunLeavesTheNextMessagesAlone) {
  Stream stream({kLines, {mask_}}, {.skip_bad_frames = true});
  const Outcome& outcome = finish(stream, std::string(90 * kKiB, '1') + "\nb 1234\n");
  EXPECT_EQ(outcome.wire, "b ***\n");
  EXPECT_EQ(outcome.skipped, 1);
}

TEST_F(Jobs, ALargeOrdinaryMessageIsMaskedByEveryStep) {
  std::string input, masked;
  while (input.size() < 3 * kMiB) {
    input += "mail a@b.test pin 1234" + std::string(1000, ' ');
    masked += "mail # pin #" + std::string(1000, ' ');
  }
  Stream stream({kLines, {mask_, ReplaceSpec{R"(\*+)", "#"}}});
  EXPECT_TRUE(finish(stream, input + "\n").wire == masked + "\n");
}

TEST_F(Jobs, EachMatchAddsToTheTimeThatAReplaceMayTake) {
  std::string quick_matches;
  for (int count = 0; count < 4096; ++count) quick_matches += "1234 ";
  Stream stream({kLines, {mask_}});
  const Outcome& outcome = finish(stream, quick_matches + std::string(256 * kKiB, '1') + "\n");
  EXPECT_THAT(outcome.cause, HasSubstr("more than 132 ms")) << "128 for its bytes, and 4 for those matches";
}

TEST_F(Jobs, AMessageWaitsForAThreadAndIsMaskedEvenIfItMovesMeanwhile) {
  Stream stream({kLines, {mask_}});
  {
    const Blockade blockade;
    stream.feed(padding_ + "1234\n");
    stream.now += 1h;
    EXPECT_EQ(stream.feed("").wire, "");
    EXPECT_GE(stream.state.held(), padding_.size());
    stream.state = PipelineState(stream.state.save());
  }
  EXPECT_TRUE(finish(stream, "").wire == padding_ + "***\n");
}

TEST_F(Jobs, ASearchWaitsForAThreadAndIsNotRefused) {
  Stream stream({kLines, {FilterSpec{FilterSpec::Action::keep, R"(\d{4})"}}});
  {
    const Blockade blockade;
    EXPECT_EQ(stream.feed("1234\n" + padding_ + "1234\n").wire, "1234\n");
    EXPECT_GT(stream.resume_at, stream.now);
  }
  EXPECT_TRUE(finish(stream, padding_ + "\n").wire == "1234\n" + padding_ + "1234\n");
}

TEST_F(Jobs, OneSearchThatFallsBackToTheSlowEngineIsABadFrame) {
  Stream stream({kLines, {FilterSpec{FilterSpec::Action::drop, slow_pattern_}}});
  const Outcome& outcome = finish(stream, coin_tosses() + "\n");
  EXPECT_EQ(outcome.wire, "");
  EXPECT_THAT(outcome.cause, HasSubstr("took more than 126 ms of CPU to search 262144 bytes"));
}

TEST_F(Jobs, ASetThatWaitsLeavesNothingForAnotherClient) {
  const Pipeline pipeline(with_pin({set_of({{"message", "%{word}:%{pin}"}})}));
  Workspace workspace;
  PipelineState waiting, other;
  const Blockade blockade;
  const std::string large = "secret" + padding_ + "1234\n";
  ASSERT_TRUE(pipeline.run({large}, waiting, workspace).resume_at);
  EXPECT_EQ(pipeline.run({"b 5678\n"}, other, workspace).out.wire, "b:5678\n");
}

TEST_F(Jobs, ASetThatWaitsIsAppliedOnce) {
  Stream stream(with_pin({set_of({{"word", "%{word}!"}, {"head", "A"}, {"pin", "*"}})}));
  {
    const Blockade blockade(Job::Priority::urgent);
    EXPECT_EQ(stream.feed("a" + padding_ + "1234\n").wire, "");
  }
  EXPECT_TRUE(finish(stream, "").wire == "A!" + padding_ + "*\n");
}

TEST_F(Jobs, EachSearchOfAStepIsForItsOwnMessage) {
  Stream stream(with_pin({{set_of({{"pin", "<%{pin}>"}}), has_pin_}, set_of({{"message", "%{pin}"}})}));
  {
    const Blockade blockade;
    stream.feed(padding_ + "1234 \n" + padding_ + " 5678\n" + padding_ + "none \n");
  }
  EXPECT_EQ(finish(stream, "").wire, "1234\n5678\n\n");
}

TEST_F(Jobs, AChanceIsNotDrawnAgainAfterAWait) {
  ConditionSpec when = has_pin_;
  when.front().chance = 1;
  Stream stream(with_pin({{DropSpec(), when}}));
  const Blockade blockade;
  EXPECT_EQ(stream.feed(padding_ + "1234\n").dropped, 1);
}

TEST_F(Jobs, AScriptWaitsForAThreadBeforeItBegins) {
  for (const ConditionSpec& when : {has_pin_, ConditionSpec()}) {
    Stream stream(with_pin({{script_of("pcall(message.set, message, 'pin', '*')"), when}}));
    {
      const Blockade blockade(Job::Priority::urgent);
      EXPECT_EQ(stream.feed(padding_ + "1234\n").cause, "");
    }
    EXPECT_TRUE(finish(stream, "").wire == padding_ + "*\n");
  }
}

TEST_F(Jobs, AScriptCannotCatchASearchThatOverruns) {
  Stream stream(with_pin({script_of("pcall(message.set, message, 'pin', '*') message:reply('x')")}, slow_pattern_));
  const Outcome& outcome = finish(stream, coin_tosses() + "\n");
  EXPECT_EQ(outcome.wire.size() + outcome.replies.size(), 0);
  EXPECT_EQ(outcome.cause, "t.lua:1: finding fields in its message took too long");
}

TEST_F(Jobs, AQueuedJobStartsUnaskedAndIsLookedAtLessAndLess) {
  std::promise<void> started;
  Job job(std::make_unique<Call>([&] { started.set_value(); }), "", 1s);
  {
    const Blockade blockade;
    ASSERT_EQ(job.wait({}), Job::State::queued);
    int polls = 0;
    for (Duration waited{}; waited < 10s; waited += job.next_poll()) ++polls;
    EXPECT_LT(polls, 100);
  }
  EXPECT_EQ(started.get_future().wait_for(30s), std::future_status::ready);
  while (!job.is_over()) job.wait(1s);
}

TEST_F(Jobs, AJobWaitsIfNoThreadCanBeMade) {
  pthread_attr_t usual, impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  Job job(std::make_unique<Call>([] {}), "", 1s);
  pthread_setattr_default_np(&impossible);
  EXPECT_NO_THROW(job.wait({}));
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  while (!job.is_over()) job.wait(1s);
  EXPECT_EQ(job.wait({}), Job::State::done);
}

TEST_F(Jobs, AJobOfAPinnedWorkerMayUseEveryCpu) {
  const auto own_cpus = [] {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    return CPU_COUNT(&mask);
  };
  int cpus = 0;
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    Job job(std::make_unique<Call>([&] { cpus = own_cpus(); }), "", 1s);
    while (!job.is_over()) job.wait(1s);
  }).join();
  EXPECT_EQ(cpus, own_cpus());
}

TEST_F(Jobs, TheGroupsOfASearchAreThoseOfTheMessageItself) {
  const std::string text = padding_ + "k=v;";
  std::array<Bytes, 3> groups;
  const MessageBudget budget;
  ASSERT_TRUE(Regex(R"((x)?\w=(\w))").find(text, 0, groups));
  EXPECT_EQ(groups[0], "k=v");
  EXPECT_EQ(groups[1].data(), nullptr);
  EXPECT_EQ(groups[2].data(), &text[padding_.size() + 2]);
}

TEST(RateLimit, AStreamThatEndsWhileItWaitsGivesItsShareBack) {
  const Pipeline pipeline({kLines, {RateLimitSpec{10, RateLimitSpec::Unit::bytes, RateLimitSpec::Scope::listener}}});
  for (int count = 0; count < 20; ++count) {
    Stream closed(pipeline);
    closed.feed("ten bytes.\n");
    pipeline.abandon(closed.state, closed.now, Workspace());
  }
  Stream next(pipeline);
  next.feed("x\n");
  EXPECT_EQ(next.resume_at, next.now + 900ms) << "only the first was sent, and it is paid for";
}

}  // namespace
}  // namespace culvert::test
