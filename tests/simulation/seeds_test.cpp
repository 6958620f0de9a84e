#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "tests/simulation/scenario.h"

namespace culvert::sim {
namespace {

constexpr uint64_t kShards = 4;
#ifdef __SANITIZE_THREAD__
constexpr uint64_t kSeeds = 200;  // it is slow there, and has one thread
#else
constexpr uint64_t kSeeds = 4000;
#endif

uint64_t from_environment(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value ? std::stoull(value) : fallback;
}

class Simulation : public testing::TestWithParam<uint64_t> {};

// CULVERT_FIRST_SEED and CULVERT_SEEDS choose others. A single seed also shows its log.
TEST_P(Simulation, KeepsEveryPromise) {
  const uint64_t first = from_environment("CULVERT_FIRST_SEED", 0);
  const uint64_t count = from_environment("CULVERT_SEEDS", kSeeds);
  if (count == 1) log::set_backend([](log::Level, std::string_view line) { std::puts(std::string(line).c_str()); });
  size_t failures = 0;
  for (uint64_t seed = first + GetParam(); seed < first + count && failures < 5; seed += kShards) {
    Scenario scenario(seed);
    try {
      scenario.run();
    } catch (const std::exception& broken) {
      ++failures;
      ADD_FAILURE() << "seed " << seed << " breaks the promise that " << broken.what() << "\n" << scenario.config();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Simulation, testing::Range<uint64_t>(0, kShards));

}  // namespace
}  // namespace culvert::sim
