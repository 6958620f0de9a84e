#include <boost/locale/encoding_utf.hpp>
#include <random>

#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

const std::string kVaried = R"yaml(# Much of what YAML and the loader can do.
x-defaults: &defaults
  idle_timeout: 1.5s
  deny: ["127.0.0.9", '::1/128']
workers: ${CULVERT_TEST_UNSET:-2}
upstreams:
  u:
    servers: [127.0.0.1:7001, {address: "[::1]:7002", weight: 2}]
    health: {send: "PING\r\n", expect: {hex: "2b 50"}}
listeners:
  a:
    <<: *defaults
    listen: :9000
    routes:
      - {sni: "*.db.test", pipeline: [echo]}
    pipeline:
      - decode: {length_field: {length_bytes: 2}}
      - drop: >-
          ^caf[eé]
      - forward: {to: u, mode: multiplex, match: {id: {offset: 4, bytes: 2}}}
      - encode: kafka
)yaml";

std::string with_line_ends(const std::string& text, const std::string& ending) {
  std::string result;
  for (const char byte : text) result += byte == '\n' ? ending : std::string(1, byte);
  return result;
}

TEST(Yaml, SameResultHoweverItWasSaved) {
  const std::string expected = route_in(kVaried).source;
  for (const std::string& text : {"\xef\xbb\xbf" + with_line_ends(kVaried, "\r\n"), with_line_ends(kVaried, "\r"),
                                  "\n\n---\n" + kVaried + "...\n", kVaried + "\n \n\t\n\t# end\n",
                                  "# caf\xe9 in Latin-1\n" + kVaried, kVaried.substr(0, kVaried.size() - 1)}) {
    EXPECT_EQ(route_in(text).source, expected);
  }
}

// As Windows saves it, unless `big_endian`.
std::string in_utf16(const std::string& text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : boost::locale::conv::utf_to_utf<char16_t>("\ufeff" + with_line_ends(text, "\r\n"))) {
    for (const int shift : {0, 8}) bytes += static_cast<char>(unit >> (big_endian ? 8 - shift : shift));
  }
  return bytes;
}

TEST(Yaml, ReadsUtf16) {
  const std::string text = "# \u010d\u4e0a\n" + kVaried;  // whose code units hold the bytes of CR and LF
  EXPECT_EQ(route_in(in_utf16(text)).source, route_in(text).source);
  EXPECT_EQ(route_in(in_utf16(text, true)).source, route_in(text).source);
}

TEST(Yaml, MistakesInUtf16GetTheSameErrors) {
  for (const std::string& text :
       {kMinimal + "log:\n\tlevel: info\n", kMinimal + "workers: \"2\n", kMinimal + "---\na: b\n",
        with_upstream(R"(health: {send: "\xff"})"), with_steps(R"(drop: "\d+")")}) {
    ASSERT_THAT(errors(text), testing::SizeIs(1));
    EXPECT_EQ(errors(in_utf16(text)), errors(text));
  }
}

TEST(Yaml, TabsMayStandOnBlankLinesAndBeforeComments) {
  for (const char* ending : {"\n", "\r\n"}) {
    EXPECT_EQ(load(with_line_ends("workers: 3\n\t\n \t \n\t# note\n" + kMinimal, ending)).workers, 3);
  }
}

TEST(Yaml, StrayCarriageReturnsAreNamed) {
  EXPECT_THAT(errors(with_line_ends(kMinimal, "\r\r\n")), testing::Contains(HasSubstr("carriage return")));
  EXPECT_THAT(errors(kMinimal + "x-a: b\r\r\n"), says("4:7", "carriage return"));
  EXPECT_THAT(errors("\xef\xbb\xbf# note\rworkers: 3\n" + kMinimal), says("1:7", "carriage return"));
}

TEST(Yaml, PositionsIgnoreBomAndCarriageReturns) {
  EXPECT_THAT(errors("\xef\xbb\xbfworkers: x\r\n" + kMinimal), says("1:10", "workers"));
  EXPECT_THAT(errors(with_line_ends(kMinimal + "workers: x\n", "\r\n")), says("4:10", "workers"));
}

TEST(Yaml, RepeatedKeys) {
  EXPECT_THAT(errors(kMinimal + kMinimal), says("4:1", R"(repeated key "listeners"; the first is on line 1)"));
  EXPECT_THAT(errors(kMinimal + "log:\n  level: info\n  level: warn\n"), says("6:3", R"(repeated key "level")"));
  EXPECT_THAT(errors(kMinimal + "x-many: {a, b, c, d, e, f, g, h, i, a}\n"), says("4:37", R"(repeated key "a")"));
}

TEST(Yaml, AKeyMayHaveAnAnchor) { EXPECT_EQ(load("x-a: {&n 3: b, c: d}\nworkers: *n\n" + kMinimal).workers, 3); }

TEST(Yaml, MisspeltKeyNamesTheNearestAndIsOneError) {
  EXPECT_THAT(errors("listeners:\n  a:\n    lisen: :1\n    pipeline: [echo]\n"),
              says("3:5", R"(unknown key "lisen"; did you mean "listen"?)"));
  EXPECT_THAT(errors(kMinimal + "Workers: 1\n"), says("4:1", R"(did you mean "workers"?)"));
  EXPECT_THAT(errors(kMinimal + "log: {colour: red}\n"), says("expected level, format or access"));
  EXPECT_THAT(errors(kMinimal + "log: {level:info}\n"), says("a colon needs a space"));
}

TEST(Yaml, AllErrorsComeInOneRunInTheOrderOfTheFile) {
  EXPECT_THAT(errors(R"(workers: many
listeners:
  a:
    listen: 9000
    idle_timeout: 5
    pipeline:
      - decode: lines
      - forward: {to: bakend}
upstreams:
  backend:
    servers: [127.0.0.1:0, "${CULVERT_TEST_UNSET}"]
    balance:
)"),
              ElementsAre(StartsWith("1:10: workers"), StartsWith("4:13: listen"), StartsWith("5:19: idle_timeout"),
                          HasSubstr(R"(did you mean "line")"), HasSubstr(R"(did you mean "backend")"),
                          StartsWith("11:15: servers"), HasSubstr("is not set"), HasSubstr("the value is missing")));
}

TEST(Yaml, ErrorsNeverHoldControlCharacters) {
  EXPECT_THAT(errors(kMinimal + R"("\e[2J\n": 1)"), says(R"(\x1b[2J\n)"));
  EXPECT_THAT(errors(kMinimal + R"(workers: "\e[2J\n")"), says(R"(\x1b[2J\n)"));
}

TEST(Yaml, MergesYieldToOwnKeysAndToEarlierMaps) {
  const ConnectionSpec merged =
      load("x-a: &a {idle_timeout: 1s, keepalive: 1s}\nx-b: &b {keepalive: 2s, handshake_timeout: 2s}\n" +
           with_listener("idle_timeout: 3s, <<: [*a, *b], pipeline: [echo]"))
          .listeners[0]
          ->connection;
  EXPECT_EQ(merged.idle_timeout, 3s);
  EXPECT_EQ(merged.keepalive, 1s);
  EXPECT_EQ(merged.handshake_timeout, 2s);
  EXPECT_THAT(errors(with_listener("<<: defaults, pipeline: [echo]")), says("<< merges a map"));
}

TEST(Yaml, AliasThatContainsItself) {
  EXPECT_THAT(errors("x-a: &a [*a]\n" + kMinimal), says("1:10", "contains itself"));
  EXPECT_THAT(errors("x-a: &a {<<: *a}\n" + kMinimal), says("contains itself"));
}

TEST(Yaml, SyntaxErrorsHaveHints) {
  const std::string start = "listeners:\n  a:\n";
  EXPECT_THAT(errors(start + "    listen: [::1]:9000\n"), says("3", "an IPv6 address needs quotes"));
  EXPECT_THAT(errors(start + "    listen: [::1]:9000\n    pipeline: [echo]\n"), says("3", "IPv6"));
  EXPECT_THAT(errors("upstreams:\n  u:\n    servers: [[::1]:9000]\n" + kMinimal), says("3", "IPv6"));
  EXPECT_THAT(errors("upstreams:\n  u:\n    servers:\n      - [::1]:9000\n" + kMinimal), says("4", "IPv6"));
  EXPECT_THAT(errors(start + "\tlisten: :1\n"), says("3:1", "a tab indents"));
  EXPECT_THAT(errors(start + "    listen: :1\n    \tpipeline: [echo]\n"), says("4:5", "a tab indents"));
  EXPECT_THAT(errors("listeners:\n\ta:\n\t\tlisten: :1\n\t\tpipeline: [echo]\n"), says("2:1", "a tab indents"));
  EXPECT_THAT(errors(with_steps("forward: {to: ${HOST}}")), says("1", "a variable needs quotes"));
  EXPECT_THAT(errors("upstreams:\n  u:\n    servers: [${A}]\n" + kMinimal), says("3", "a variable needs quotes"));
  EXPECT_THAT(errors("upstreams:\n  u:\n    servers: [\n      ${A:-b:1},\n    ]\n" + kMinimal),
              says("4", "a variable needs quotes"));
  EXPECT_THAT(errors(with_listener("routes: [{sni: *.db.test}]")), says("starts with * needs quotes"));
  EXPECT_THAT(errors(with_steps(R"(drop: "\d+")")), says("single quotes"));
  EXPECT_THAT(errors(kMinimal + "x-regex: [a-z]+\n"), says("4", "starts with [ needs quotes"));
  EXPECT_THAT(errors(kMinimal + "workers: \"2\n"), says("4:10", "quote"));
  EXPECT_THAT(errors(kMinimal + "workers: '2"), says("4", "quote"));
  EXPECT_THAT(errors(kMinimal + "workers: !two 2"), says("tags"));
}

TEST(Yaml, TextPastedFromAPageNamesTheCause) {
  EXPECT_THAT(errors("```yaml\n" + kMinimal + "```\n"), says("1:1", "Markdown fence"));
  EXPECT_THAT(errors("workers:\u00a01\n" + kMinimal), says("1:9", "no-break space"));
  EXPECT_THAT(errors(with_steps("decode: line, drop: \u2018secret\u2019, echo")), says("typographic quotes"));
  EXPECT_THAT(errors(with_steps("decode: line, drop: '\u2018secret\u2019', echo")), IsEmpty());
}

TEST(Yaml, FilesWithNoConfiguration) {
  for (const char* text : {"", "\n", "# nothing\n", "---\n", "\xef\xbb\xbf"}) {
    EXPECT_THAT(errors(text), says("1:1", "empty"));
  }
  EXPECT_THAT(errors("- a\n"), says("listeners"));
  EXPECT_THAT(errors("workers: 1\n"), says(R"("listeners" is missing)"));
  EXPECT_THAT(errors("listeners: {}\n"), says("at least one"));
  EXPECT_THAT(errors(","), says("not valid YAML"));
  EXPECT_THAT(errors(std::string("a: \0", 4)), says("1", "control character"));
}

TEST(Yaml, SecondDocument) { EXPECT_THAT(errors(kMinimal + "---\n" + kMinimal), says("4:1", "second document")); }

// errors() lets no exception but Error pass, and checks the form of each line.
TEST(Yaml, CutAtEveryByteGivesAnErrorOrAConfiguration) {
  size_t loaded = 0;
  for (size_t size = 0; size <= kVaried.size(); ++size) {
    const std::vector<std::string> lines = errors(kVaried.substr(0, size));
    EXPECT_THAT(lines, testing::Each(testing::ContainsRegex("^[0-9]+:[0-9]+: ."))) << size;
    loaded += lines.empty() ? 1 : 0;
  }
  EXPECT_GT(loaded, 1);
  EXPECT_LT(loaded, kVaried.size() / 10);
}

TEST(Yaml, RandomDamageGivesAnErrorOrAConfiguration) {
  const std::string_view marks = "{}[],:&*!|>'\"%@`#-?$\\ \t\n<0\xff";
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text = kVaried;
    for (int i = 0; i <= round % 3; ++i) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 3;
      text.replace(at, removed, 1, marks[random() % marks.size()]);
    }
    EXPECT_THAT(errors(text), testing::Each(testing::ContainsRegex("^[0-9]+:[0-9]+: ."))) << text;
  }
}

TEST(Variables, ExpandInsideValues) {
  const Variable port("CULVERT_TEST_PORT", "77");
  const Variable empty("CULVERT_TEST_EMPTY", "");
  const auto expanded = [](const std::string& text) {
    return load(with_upstream("health: {send: '" + text + "'}")).upstreams[0]->health->send;
  };
  EXPECT_EQ(expanded("a${CULVERT_TEST_PORT}b${CULVERT_TEST_PORT:-1}"), "a77b77");
  EXPECT_EQ(expanded("${CULVERT_TEST_UNSET:-a:1}${CULVERT_TEST_EMPTY:-b}${CULVERT_TEST_EMPTY}"), "a:1b");
  EXPECT_EQ(expanded("$${CULVERT_TEST_PORT} $a $$ $"), "${CULVERT_TEST_PORT} $a $$ $");
}

TEST(Variables, CannotAddStructureOrExpandAgain) {
  const std::string sly = "x}, tls: {a: ${CULVERT_TEST_UNSET}\n";
  const Variable variable("CULVERT_TEST_SLY", sly);
  const HealthSpec health =
      load(with_upstream("health: {send: &s '${CULVERT_TEST_SLY}', expect: *s}")).upstreams[0]->health.value();
  EXPECT_EQ(health.send, sly);
  EXPECT_EQ(health.expect, sly);
}

TEST(Variables, Faults) {
  EXPECT_THAT(errors(kMinimal + "workers: ${CULVERT_TEST_UNSET}"), says("4:10", R"("CULVERT_TEST_UNSET" is not set)"));
  EXPECT_THAT(errors(kMinimal + "workers: ${A"), says("not closed"));
  EXPECT_THAT(errors(kMinimal + "workers: ${A-1}"), says("bad variable"));
  EXPECT_THAT(errors(kMinimal + "workers: ${A:-${B}}"), says("bad variable"));
  EXPECT_THAT(errors(kMinimal + "x-unused: ${CULVERT_TEST_UNSET}"), IsEmpty());
}

}  // namespace
}  // namespace culvert::config
