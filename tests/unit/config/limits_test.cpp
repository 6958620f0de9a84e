#include <fmt/core.h>

#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

TEST(Limits, FileSize) {
  std::string text = kMinimal + "#";
  text.resize(16 * kMiB, 'x');
  EXPECT_THAT(errors(text), IsEmpty());
  EXPECT_THAT(errors(text + "x"), says("over 16 MiB"));
}

TEST(Limits, Depth) {
  const auto nested = [](size_t levels) { return repeated("[", levels) + repeated("]", levels) + "\n"; };
  EXPECT_THAT(errors(kMinimal + "x-a: " + nested(63)), IsEmpty());
  EXPECT_THAT(errors(kMinimal + "x-a: " + nested(64)), says("4:69", "deeper than 64"));
  EXPECT_THAT(errors(kMinimal + "x-a: &a " + nested(63) + "x-b: [*a]"), says("5:7", "deeper than 64"));
  for (const char* opening : {"[", "{a: ", "- ", "? "}) {
    EXPECT_THAT(errors(repeated(opening, kMiB)), says("deeper than 64")) << opening;
  }
}

TEST(Limits, BracketsInValuesAreNotDepth) {
  EXPECT_THAT(errors("x-a: '" + repeated("[", 5000) + "'\n" + kMinimal), IsEmpty());
  EXPECT_THAT(errors("x-a: '" + repeated("[", 5000) + "'\nx-b: " + repeated("[", kMiB)), says("deeper than 64"));
}

TEST(Limits, AliasedNodes) {
  const std::string million =
      kMinimal + "x-one: &one 1\nx-a: &a [" + repeated("1,", 999) + "]\nx-b: [" + repeated("*a,", 1000);
  EXPECT_THAT(errors(million + "]"), IsEmpty());
  EXPECT_THAT(errors(million + "*one]"), says("past a million nodes"));
}

TEST(Limits, BillionLaughs) {
  std::string text = "x-0: &a0 ha\n";
  for (int i = 1; i <= 9; ++i)
    text += fmt::format("x-{0}: &a{0} [{1}]\n", i, repeated(fmt::format("*a{},", i - 1), 10));
  EXPECT_THAT(errors(text + kMinimal), says("past a million nodes"));
}

TEST(Limits, AliasedText) {
  const std::string full = kMinimal + "x-a: &a " + std::string(64 * kKiB, 'x') + "\nx-b: [" + repeated("*a,", 1024);
  EXPECT_THAT(errors(full + "]"), IsEmpty());
  EXPECT_THAT(errors(full + "*a]"), says("aliases expand past 64 MiB"));
}

TEST(Limits, TextOfVariables) {
  const Variable large("CULVERT_TEST_LARGE", std::string(kMiB, 'x'));
  const auto using_it = [](size_t times) { return kMinimal + "workers: " + repeated("${CULVERT_TEST_LARGE}", times); };
  EXPECT_THAT(errors(using_it(64)), says("expected a whole number"));
  EXPECT_THAT(errors(using_it(65)), says("variables expand past 64 MiB"));
}

TEST(Limits, ErrorsShown) {
  const auto faulty = [](size_t count) { return kMinimal + "dns: {servers: [" + repeated("x,", count) + "]}"; };
  EXPECT_THAT(errors(faulty(1000)), AllOf(testing::SizeIs(1000), testing::Each(HasSubstr("bad address"))));
  EXPECT_THAT(errors(faulty(1001)).at(1000), HasSubstr("more errors"));
}

TEST(Limits, Names) {
  const auto named = [](const std::string& name) {
    return "listeners: {" + name + ": {listen: ':1', pipeline: [echo]}}";
  };
  EXPECT_THAT(errors(named(std::string(255, 'n'))), IsEmpty());
  EXPECT_THAT(errors(named(std::string(256, 'n'))), says("1 to 255 bytes"));
  EXPECT_THAT(errors(named(R"("a\nb")")), says("control characters"));
}

TEST(Limits, Numbers) {
  const auto weighing = [](const std::string& weight) {
    return kMinimal + "upstreams: {u: {servers: [{address: 127.0.0.1:2, weight: " + weight + "}]}}";
  };
  EXPECT_THAT(errors(weighing("1")), IsEmpty());
  EXPECT_THAT(errors(weighing("1000")), IsEmpty());
  EXPECT_THAT(errors(weighing("0")), says("from 1 to 1000"));
  EXPECT_THAT(errors(weighing("1001")), says("from 1 to 1000"));
  EXPECT_THAT(errors(kMinimal + "workers: 1024"), IsEmpty());
  EXPECT_THAT(errors(kMinimal + "workers: 1025"), says("from 1 to 1024"));
  EXPECT_THAT(errors(kMinimal + "shutdown_delay: 365d"), IsEmpty());
  EXPECT_THAT(errors(kMinimal + "shutdown_delay: 366d"), says("at most 365d"));
  EXPECT_THAT(errors(with_steps("decode: {line: {max_length: 1GiB}}, echo")), IsEmpty());
  EXPECT_THAT(errors(with_steps("decode: {line: {max_length: 1073741825}}, echo")), says("to 1024MiB"));
}

}  // namespace
}  // namespace culvert::config
