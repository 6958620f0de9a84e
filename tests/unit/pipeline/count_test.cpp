#include <thread>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(Count, CutsValuesAndGathersThosePastTheLimit) {
  Tallies tallies;
  const PipelineOptions options{.environment = [&tallies](size_t) { return StageEnvironment{.tallies = &tallies}; }};
  Stream stream({kLines, {CountSpec{"n", "message", 2}}}, options);
  const std::string longest(Tally::kLongestValue, 'x');
  stream.feed("a\n" + longest + "1\n" + longest + "2\nb\nc\na\n");
  EXPECT_THAT(tallies.report(), ElementsAre(Counted{"n", "a", 2}, Counted{"n", "other", 2}, Counted{"n", longest, 2}));
}

TEST(Count, HasOneLimitOverAllWorkersAndKeepsWhatAnEarlierPipelineCounted) {
  const auto tally = std::make_shared<Tally>(2);
  Tally::Shard second(tally);
  std::thread([&tally] {
    Tally::Shard first(tally);
    for (const Bytes value : {"a", "b", "c"}) first.add(value);
  }).join();
  for (const Bytes value : {"d", "b", "e"}) second.add(value);
  tally->add("a", 10);
  tally->add("f", 100);
  EXPECT_THAT(tally->counts(), ElementsAre(Pair("a", 11), Pair("b", 2), Pair("other", 103)));
}

}  // namespace
}  // namespace culvert::test
