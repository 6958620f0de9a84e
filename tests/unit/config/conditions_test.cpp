#include <fmt/core.h>

#include <random>

#include "tests/unit/config/steps.h"

namespace culvert::config {
namespace {

// The lines that pass the test, with a space after each.
std::string passing(const std::string& when, const std::vector<std::string>& lines, const std::string& fields = "") {
  StepRun run(fmt::format("decode: line, {{when: {}, drop: true}}, {}{}", when, fields, to_port(1)));
  std::string passed;
  for (const std::string& line : lines) passed += run(line + "\n") == "dropped," ? line + " " : "";
  return passed;
}

std::string passing_values(const std::string& test, const std::vector<std::string>& values) {
  std::vector<std::string> lines;
  lines.reserve(values.size());
  for (const std::string& value : values) lines.push_back(value.empty() ? "{}" : R"({"v":)" + value + "}");
  std::string passed = passing("{json.v: " + test + "}", lines);
  for (const Bytes part : {R"({"v":)", "}"}) {
    for (size_t at = 0; (at = passed.find(part)) != std::string::npos;) passed.erase(at, part.size());
  }
  return passed;
}

TEST(When, ANumberIsComparedByValueAndTextByItsBytes) {
  EXPECT_EQ(passing_values("1", {"1", "1.0", "10e-1", R"("1")", R"("1.0")", "2", ""}), R"(1 1.0 10e-1 "1" )");
  EXPECT_EQ(passing_values("[0x10, -0.5, 0]", {"16", "-5e-1", "-0", "10"}), "16 -5e-1 -0 ");
  EXPECT_EQ(passing_values("9007199254740993", {"9007199254740992", "9007199254740993"}), "9007199254740993 ");
  EXPECT_EQ(passing_values("[True, null]", {"true", "false", "null", ""}), "true null ");
  EXPECT_EQ(passing_values("{hex: c3a9}", {R"("\u00e9")", R"("e")"}), R"("\u00e9" )");
}

TEST(When, PartsAndRangesAreTested) {
  EXPECT_EQ(passing("{message: {prefix: [ab, x]}}", {"abc", "cab", "x", "a"}), "abc x ");
  EXPECT_EQ(passing("{message: {contains: ab, regex: 'c$'}}", {"abc", "cab", "c"}), "abc ");
  EXPECT_EQ(passing_values("{min: -1, max: 2.5}", {"-2", "-1", "2.5", "3", "true", ""}), "-1 2.5 ");
  EXPECT_EQ(passing("{size: {max: 2}}", {"a", "ab", "abc"}), "a ab ");
}

TEST(When, AMissingFieldFailsAllButExistsFalseAndNot) {
  const std::vector<std::string> broken{R"({"v":1)", "{}", "v"};
  for (const char* test : {"1", "''", "{prefix: '1'}", "{regex: '.*'}", "{min: 0}", "{exists: true}"}) {
    EXPECT_EQ(passing("{json.v: "s + test + "}", broken), "") << test;
  }
  for (const char* test : {"{exists: false}", "{not: 1}", "{not: {min: 0}}"}) {
    EXPECT_EQ(passing("{json.v: "s + test + "}", broken), R"({"v":1 {} v )") << test;
  }
  EXPECT_EQ(passing_values("{exists: true, not: [1, 2]}", {"1", "3", ""}), "3 ");
}

TEST(When, AllTestsOfAMapMustHoldAndOneMapOfAList) {
  EXPECT_EQ(passing("[{size: 2, message: {prefix: a}}, {message: z}]", {"ab", "abc", "bb", "z"}), "ab z ");
}

TEST(When, SyslogTakesNamesAndNumbers) {
  const std::vector<std::string> lines{"<2>a", "<35>b", "<84>c", "<7>d", "none"};
  EXPECT_EQ(passing("{syslog.facility: [AUTH, 10]}", lines), "<35>b <84>c ");
  EXPECT_EQ(passing("{syslog.severity: {max: err}}", lines), "<2>a <35>b ");
  EXPECT_EQ(passing("{syslog.severity: {min: 4}}", lines), "<84>c <7>d ");
}

TEST(When, TheClientIsTestedByAddressRangeAndName) {
  for (const char* when : {"{client.ip: 10.1.2.3}", "{client.ip: ['::1', 10.0.0.0/8]}", "{client.port: 4711}",
                           "{listener: front}", "{tls.sni: DB.test.}", "{tls.client_name: {exists: false}}"}) {
    EXPECT_EQ(passing(when, {"a"}), "a ") << when;
  }
  EXPECT_EQ(passing("{client.ip: [10.1.2.4, 11.0.0.0/8]}", {"a"}), "");
  StepRun run(
      "decode: line, {when: {client.ip: '0:0::1'}, drop: true}, {when: {client.ip: '::/0'}, close: true}, echo");
  run.address.ip = *IpAddress::parse("::1");
  EXPECT_EQ(run("a\n"), "dropped,");
  run.address = {};
  EXPECT_EQ(run("a\n"), " a\n,") << "the client of a Unix socket is in no range";
}

TEST(When, RangesOfAddressesMayOverlap) {
  std::string steps = "decode: line, ";
  int port = 0;
  for (const char* range : {"10.1.0.0/16", "0.0.0.0/0", "10.1.2.3", "10.0.0.0/8", "::/0", "10.1.2.4/31"}) {
    steps += fmt::format("{{when: {{client.ip: '{}'}}, copy: {{to: '127.0.0.1:{}'}}}}, ", range, ++port);
  }
  StepRun run(steps + "drop: true");
  for (const auto& [client, ports] : {std::pair("10.1.2.3", "1234"),
                                      {"10.1.2.5", "1246"},
                                      {"10.1.2.6", "124"},
                                      {"10.2.0.0", "24"},
                                      {"255.255.255.255", "2"},
                                      {"::", "5"},
                                      {"ffff::", "5"}}) {
    run.address.ip = *IpAddress::parse(client);
    std::string reached = run("a\n");
    std::erase_if(reached, [](char byte) { return std::isdigit(byte) == 0; });
    EXPECT_EQ(reached, ports) << client;
  }
}

TEST(When, AGuardIsNotPassedByLetterCaseOrAHugeNumber) {
  for (const char* test : {"flushall", "{prefix: flush}", "{contains: Shal}", "{regex: '^flush'}"}) {
    EXPECT_EQ(StepRun("decode: redis, {when: {redis.command: "s + test + "}, drop: true}, echo")("flushALL\r\n"),
              "dropped,");
  }
  EXPECT_EQ(passing_values("{min: 1000}", {"1e999", "-1e999", "1e-999"}), "1e999 ");
  EXPECT_EQ(passing_values("error", {R"("\u0065rror")", R"("errors")", R"(["error"])"}), R"("\u0065rror" )");
}

TEST(When, ChanceHoldsSoOften) {
  for (const auto& [chance, share] : {std::pair("0%", 0), {"1%", 100}, {"50 %", 5000}, {"100%", 10000}}) {
    StepRun run(fmt::format("decode: line, {{when: {{chance: {}}}, drop: true}}, echo", chance));
    run(repeated("a\n", 10000));
    EXPECT_NEAR(run.result.dropped, share, share % 10000 == 0 ? 0 : share / 50 + 40) << chance;
  }
}

TEST(Fields, OfTheUsersOwnAreSlicesNumbersCapturesAndParts) {
  const std::string fields =
      R"(fields: {bytes: {offset: 1, bytes: 2}, little: {bytes: 2, format: binary, byte_order: little},)"
      R"( digits: {offset: 1, bytes: 2, format: ascii}, word: {regex: '=(\w+)?'}, part: {split: '||', index: 1}}, )";
  EXPECT_EQ(passing("{bytes: bc}", {"abc", "abcd", "ab"}, fields), "abc abcd ");
  EXPECT_EQ(passing("{bytes: {exists: true}}", {"abc", "ab"}, fields), "abc ");
  EXPECT_EQ(passing("{little: 0x6261}", {"ab", "ba", "a"}, fields), "ab ");
  EXPECT_EQ(passing("{digits: 7}", {"x07", "x7x", "x70"}, fields), "x07 ");
  EXPECT_EQ(passing("{word: {exists: true}}", {"a=b", "a=", "a"}, fields), "a=b ");
  EXPECT_EQ(passing("{part: ['', b]}", {"a||b||c", "a||", "b", "a|b"}, fields), "a||b||c a|| ");
}

// The steps are filed by their values where they can be, which must never change which one is first.
TEST(When, TheFirstStepThatHoldsIsFoundAmongAnyMixOfTests) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    std::string steps = "decode: line, fields: {a: {bytes: 1}, b: {offset: 1, bytes: 1, format: ascii}}, ";
    std::vector<std::function<bool(int, int)>> tests;
    for (int port = 1; port <= 12; ++port) {
      const int x = static_cast<int>(random() % 6);
      const int y = static_cast<int>(random() % 6);
      const std::vector<std::pair<std::string, std::function<bool(int, int)>>> kinds{
          {fmt::format("{{a: {}}}", x), [=](int a, int) { return a == x; }},
          {fmt::format("{{b: [{}, {}]}}", x, y), [=](int, int b) { return b == x || b == y; }},
          {fmt::format("{{a: {}, b: {}}}", x, y), [=](int a, int b) { return a == x && b == y; }},
          {fmt::format("[{{a: {}}}, {{b: {}}}]", x, y), [=](int a, int b) { return a == x || b == y; }},
          {fmt::format("{{b: {{min: {}}}, a: {}}}", x, y), [=](int a, int b) { return b >= x && a == y; }},
          {fmt::format("{{a: {{max: {}}}}}", x / 3), [=](int a, int) { return a <= x / 3; }},
      };
      const auto& [when, test] = kinds[random() % kinds.size()];
      steps +=
          fmt::format("{{when: {}, {}: {{to: '127.0.0.1:{}'}}}}, ", when, port % 3 == 0 ? "forward" : "copy", port);
      tests.push_back(test);
    }
    StepRun run(steps + to_port(13));
    for (int message = 0; message < 36; ++message) {
      const std::string line = fmt::format("{}{}\n", message / 6, message % 6);
      std::string expected;
      for (int port = 1; port <= 13; ++port) {
        if (port < 13 && !tests[port - 1](message / 6, message % 6)) continue;
        expected += fmt::format("{} {},", port, line);
        if (port % 3 == 0) break;
      }
      ASSERT_EQ(run(line), expected) << steps;
    }
  }
}

TEST(When, ALaterStepSeesWhatAnEarlierOneSet) {
  StepRun run(
      "decode: line, {when: {message: a}, set: {message: b}}, {when: {message: a}, drop: true}, "
      "{when: {message: b}, set: {message: c}}, " +
      to_port(1));
  EXPECT_EQ(run("a\n"), "1 c\n,");
}

TEST(When, AMistakeGetsItsPlaceAndASuggestion) {
  const auto mistake = [](const std::string& when) {
    return errors(
        "listeners:\n  a:\n    listen: :1\n    pipeline:\n      - decode: line\n"
        "      - fields: {tenant: {regex: x}}\n      - when: " +
        when + "\n        drop: true\n      - echo\n");
  };
  EXPECT_THAT(mistake("{syslog.severty: debug}"), says("7:16", R"(did you mean "syslog.severity")"));
  EXPECT_THAT(mistake("{jsno.level: a}"), says("7:16", R"(did you mean "json.level")"));
  EXPECT_THAT(mistake("{severity: debug}"), says("7:16", R"(did you mean "syslog.severity")"));
  EXPECT_THAT(mistake("{tenent: a}"), says("7:16", R"(did you mean "tenant")"));
  EXPECT_THAT(mistake("{modbus.register: 1}"), says("7:16", "modbus.address"));
  EXPECT_THAT(mistake("{syslog.severity: degub}"), says("7:33", "debug"));
  EXPECT_THAT(mistake("{size: big}"), says("7:22", "expected a number"));
  EXPECT_THAT(mistake("{modbus.is_write: maybe}"), says("true or false"));
  EXPECT_THAT(mistake("{client.ip: 10.0.0.0/33}"), testing::SizeIs(1));
  EXPECT_THAT(mistake("{size: {prefx: a}}"), says(R"(did you mean "prefix")"));
  EXPECT_THAT(mistake("{size: {min: 2, max: 1}}"), says("never holds"));
  EXPECT_THAT(mistake("{message: {regex: '('}}"), says("bad regex"));
  EXPECT_THAT(mistake("{message: {}}"), says("the test is empty"));
  EXPECT_THAT(mistake("{chance: 0.5}"), says("a percentage"));
  EXPECT_THAT(mistake("{}"), says("no test"));
  EXPECT_THAT(mistake("debug"), says("a map from fields to tests"));
}

TEST(Fields, AFaultyDefinitionIsOneError) {
  const auto mistake = [](const std::string& fields) {
    return errors(with_steps("decode: line, fields: " + fields + ", {when: {a: 1}, drop: true}, echo"));
  };
  EXPECT_THAT(mistake("{a: {regex: '('}}"), says("bad regex"));
  EXPECT_THAT(mistake("{a: {regex: x, bytes: 1}}"), says("either"));
  EXPECT_THAT(mistake("{a: {split: ','}}"), says("go together"));
  EXPECT_THAT(mistake("{a: {bytes: 9, format: binary}}"), says("at most 8"));
  EXPECT_THAT(mistake("{a.b: {bytes: 1}}"), says("no dot"));
  EXPECT_THAT(mistake("{size: {bytes: 1}}"), says("has a meaning already"));
  EXPECT_THAT(mistake("{a: {bytes: 1}}, fields: {a: {bytes: 2}}"), says("defined twice"));
}

}  // namespace
}  // namespace culvert::config
