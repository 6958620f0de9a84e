#include <csignal>

#include "tests/support/dns_server.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

TEST(CommandLine, HelpNamesEveryCommand) {
  const Result help = run_culvert({"--help"});
  EXPECT_EQ(help.status, 0);
  for (const char* command :
       {"run", "check", "try", "reload", "upgrade", "status", "top", "connections", "drain", "enable", "tap"}) {
    EXPECT_CONTAINS(help.out, command);
  }
}

TEST(CommandLine, VersionIsTheOneThatStatusReports) {
  const Culvert culvert(config_with({.pipeline = "[echo]"}));
  const Result version = run_culvert({"--version"});
  EXPECT_EQ(version.status, 0);
  ASSERT_NE(culvert.status("/version"), "");
  EXPECT_CONTAINS(version.out, culvert.status("/version"));
}

TEST(CommandLine, WrongUsageExitsWithTwo) {
  const std::string address = free_address();
  for (const Command& wrong : std::vector<Command>{{},
                                                   {"nonsense"},
                                                   {"run", "--nonsense"},
                                                   {"run", "--listen", address},
                                                   {"run", "--to", address},
                                                   {"run", "--listen", address, "--to", address, "--config", "x"},
                                                   {"try"},
                                                   {"drain", "pool"}}) {
    const Result result = run_culvert(wrong);
    EXPECT_EQ(result.status, 2) << testing::PrintToString(wrong);
    EXPECT_NE(result.err, "") << testing::PrintToString(wrong);
  }
}

TEST(CommandLine, ListenAndToMakeAProxyWithNoFile) {
  const Server a(answer_as("a")), b(answer_as("b"));
  const std::string address = free_address();
  Process daemon({culvert_binary(), "run", "--listen", address, "--to", a.address(), "--to", b.address()});
  ASSERT_TRUE(eventually([&] { return try_connect(address).has_value(); })) << daemon.err();
  ASSERT_TRUE(eventually([&] { return a.accepted() + b.accepted() == 1; }));
  Tally counts;
  for (int turn = 0; turn < 4; ++turn) {
    Socket client = connect_to(address);
    ++counts[who_answers(client)];
  }
  EXPECT_EQ(counts, (Tally{{"a", 2}, {"b", 2}}));
  daemon.signal(SIGINT);
  EXPECT_EQ(daemon.wait(), 0);
}

TEST(CommandLine, ABarePortIsRefusedWithBothSpellings) {
  const Result result = run_culvert({"run", "--listen", "9000", "--to", free_address()});
  EXPECT_NE(result.status, 0);
  EXPECT_CONTAINS(result.err, "127.0.0.1:9000");
  EXPECT_GE(occurrences(result.err, ":9000"), 2) << result.err;
}

TEST(CommandLine, TheEnvironmentNamesTheFileAndFillsItsVariables) {
  const TempDir dir;
  const std::string file = dir.write("c.yaml", "listeners: {main: {listen: '${WHERE}', pipeline: [echo]}}");
  EXPECT_EQ(run({"env", "CULVERT_CONFIG=" + file, "WHERE=" + free_address(), culvert_binary(), "check"}).status, 0);
  const Result unset = run({"env", "-u", "WHERE", "CULVERT_CONFIG=" + file, culvert_binary(), "check"});
  EXPECT_EQ(unset.status, 1);
  EXPECT_CONTAINS(unset.err, "WHERE");
}

TEST(CommandLine, AMissingFileIsNamed) {
  const TempDir dir;
  for (const char* command : {"run", "check"}) {
    const Result result = run_culvert({command, "--config", dir / "absent.yaml"});
    EXPECT_EQ(result.status, 1);
    EXPECT_CONTAINS(result.err, dir / "absent.yaml");
  }
}

TEST(CommandLine, EveryConfigErrorComesInOneRunWithItsPlace) {
  const TempDir dir;
  const std::string file = dir.write("c.yaml", R"(listeners:
  main:
    listen: 127.0.0.1:70000
    idle_timout: 1s
    pipeline: [echo]
)");
  for (const char* command : {"run", "check"}) {
    const Result result = run_culvert({command, "--config", file});
    EXPECT_EQ(result.status, 1);
    EXPECT_CONTAINS(result.err, file + ":3:13: ");
    EXPECT_CONTAINS(result.err, file + ":4:5: ");
    EXPECT_CONTAINS(result.err, "idle_timeout");
  }
}

TEST(CommandLine, APortInUseIsNamed) {
  const Acceptor taken;
  Culvert culvert;
  culvert.configure(config_with({.pipeline = "[echo]"}), {{"main", taken.address()}});
  const Result result = culvert.command({"run"});
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, taken.address());
  EXPECT_CONTAINS(result.err, "in use");
}

TEST(CommandLine, CheckBindsNothingAndResolvesNothing) {
  const Acceptor taken;
  const DnsServer dns;
  Culvert culvert;
  culvert.configure(config_with({.servers = {"db.test:1"}, .top = "dns: {servers: [@dns]}"}),
                    {{"main", taken.address()}, {"dns", dns.address()}});
  EXPECT_EQ(culvert.command({"check"}).status, 0);
  EXPECT_EQ(dns.lookups("db.test"), 0);
}

TEST(CommandLine, CheckLoadsCertificates) {
  Culvert culvert;
  culvert.configure(config_with({.listener = "tls: {cert: absent.pem, key: absent.key}", .pipeline = "[echo]"}));
  const Result result = culvert.command({"check"});
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, "absent.pem");
}

Result try_pipeline(const std::string& pipeline, const std::string& input, const Command& flags = {}) {
  Culvert culvert;
  culvert.configure(config_with({.servers = {"@server"}, .pipeline = pipeline}));
  Command arguments{"try", "main"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return culvert.command(arguments, input);
}

constexpr auto kShortPrefixToLines =
    "[decode: {length_field: {length_bytes: 2, max_length: 1000}}, drop: noise, forward: {to: pool}, encode: line]";

TEST(Try, WritesWhatTheUpstreamWouldGet) {
  const Result result = try_pipeline(kShortPrefixToLines, prefixed("one") + prefixed("noise") + prefixed("two"));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, "one\ntwo\n");
}

TEST(Try, RepliesRunTheOtherWayThroughNoStage) {
  EXPECT_EQ(try_pipeline(kShortPrefixToLines, "one\nnoise\n", {"--replies"}).out, prefixed("one") + prefixed("noise"));
}

TEST(Try, ShowPrintsALineForEachMessageAndNoControlByte) {
  const Result result = try_pipeline(kShortPrefixToLines, prefixed("one") + prefixed("\x1b[2Jtwo"), {"--show"});
  const auto lines = lines_of(result.out);
  ASSERT_EQ(lines.size(), 2) << result.out;
  EXPECT_CONTAINS(lines[0], "one");
  EXPECT_CONTAINS(lines[1], "two");
  EXPECT_FALSE(contains(result.out, "\x1b"));
}

TEST(Try, BadInputGivesTheEarlierMessagesThenTheOffsetAndAHint) {
  const std::string little_endian = big_endian(0x0500, 2) + "hello";
  const Result result = try_pipeline(kShortPrefixToLines, prefixed(std::string(75, 'a')) + little_endian);
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.out, std::string(75, 'a') + "\n");
  for (const char* part : {"77", "1280", "little"}) EXPECT_CONTAINS(result.err, part);
}

TEST(Try, InputThatEndsInsideAFrameFails) {
  const Result result = try_pipeline(kShortPrefixToLines, prefixed("one") + prefixed("two").substr(0, 3));
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.out, "one\n");
}

TEST(Try, APipelineWithNoDecodeCopiesItsInput) {
  EXPECT_TRUE(try_pipeline("[forward: {to: pool}]", pattern(kMiB)).out == pattern(kMiB));
}

TEST(Try, AnUnknownListenerIsNamed) {
  Culvert culvert;
  culvert.configure(config_with({.pipeline = "[echo]"}));
  const Result result = culvert.command({"try", "mian"});
  EXPECT_NE(result.status, 0);
  EXPECT_CONTAINS(result.err, "mian");
}

}  // namespace
}  // namespace culvert::test
