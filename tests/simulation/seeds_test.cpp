#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "core/base/log.h"
#include "tests/simulation/changeover.h"
#include "tests/simulation/conversation.h"
#include "tests/simulation/link_trial.h"
#include "tests/simulation/scenario.h"

namespace culvert::sim {
namespace {

constexpr uint64_t kShards = 4;
#if defined(__SANITIZE_THREAD__)
constexpr uint64_t kSeeds = 200;  // it is slow there, and has one thread
#elif defined(__SANITIZE_ADDRESS__)
constexpr uint64_t kSeeds = 600;
#else
constexpr uint64_t kSeeds = 5000;
#endif

uint64_t from_environment(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value ? std::stoull(value) : fallback;
}

// Prints the log and every call to the kernel, each with the scenario's time.
class PrintedLog {
 public:
  explicit PrintedLog(std::function<TimePoint()> clock) {
    clock_ = std::move(clock);
    log::set_level(log::Level::debug);
    log::set_backend(
        [](log::Level, std::string_view line) { fmt::print("{:.3f} {}\n", clock_().time_since_epoch() / 1.0s, line); });
  }
  PrintedLog(const PrintedLog&) = delete;
  ~PrintedLog() { log::set_backend(nullptr); }

 private:
  static inline std::function<TimePoint()> clock_;
};

// CULVERT_FIRST_SEED and CULVERT_SEEDS choose others. A single seed also shows its log.
template <class Run>
void run_seeds(uint64_t shard, uint64_t usual_count) {
  const uint64_t first = from_environment("CULVERT_FIRST_SEED", 0);
  const uint64_t count = from_environment("CULVERT_SEEDS", usual_count);
  const uint64_t most_failures = from_environment("CULVERT_FAILURES", 5);
  size_t failures = 0;
  for (uint64_t seed = first + shard; seed < first + count && failures < most_failures; seed += kShards) {
    Run scenario(seed);
    std::optional<PrintedLog> printed;
    if (count == 1) printed.emplace([&scenario] { return scenario.now(); });
    try {
      scenario.run();
    } catch (const std::exception& broken) {
      ++failures;
      ADD_FAILURE() << "seed " << seed << " breaks the promise that " << broken.what() << "\n" << scenario.config();
    }
  }
}

class Simulation : public testing::TestWithParam<uint64_t> {};

TEST_P(Simulation, KeepsEveryPromise) { run_seeds<Scenario>(GetParam(), kSeeds); }

TEST_P(Simulation, StepsKeepEveryPromise) { run_seeds<Conversation>(GetParam(), kSeeds / 5); }

TEST_P(Simulation, ChangedStepsKeepEveryPromise) { run_seeds<Changeover>(GetParam(), kSeeds / 12); }

TEST_P(Simulation, LinksKeepEveryPromise) { run_seeds<LinkTrial>(GetParam(), kSeeds / 10); }

INSTANTIATE_TEST_SUITE_P(Seeds, Simulation, testing::Range<uint64_t>(0, kShards));

// Otherwise a seed that fails among many might pass alone.
TEST(Seed, TakesTheSameCourseEachTime) {
  const auto trace_of = [](uint64_t seed) {
    Scenario scenario(seed);
    try {
      scenario.run();
    } catch (const std::runtime_error&) {
      // KeepsEveryPromise reports it.
    }
    return scenario.trace();
  };
  std::vector<uint64_t> traces(from_environment("CULVERT_SEEDS", kSeeds) / 40);
  for (uint64_t seed = 0; seed < traces.size(); ++seed) traces[seed] = trace_of(seed);
  for (uint64_t seed = traces.size(); seed-- > 0;) EXPECT_EQ(trace_of(seed), traces[seed]) << "seed " << seed;
}

}  // namespace
}  // namespace culvert::sim
