#include <gmock/gmock.h>

#include <random>
#include <vector>

#include "tests/unit/script/pattern_oracle.h"

namespace culvert::script {
namespace {

using testing::HasSubstr;

void compare_at_random(const std::vector<Bytes>& pattern_parts, const std::vector<Bytes>& subject_parts) {
  std::mt19937 random(1);
  const auto some_of = [&random](const std::vector<Bytes>& parts, size_t most) {
    std::string text;
    for (size_t count = random() % (most + 1); count > 0; --count) text += parts[random() % parts.size()];
    return text;
  };
  const std::vector<Bytes> replacement_parts{"x", "%0", "%1", "%1", "%2", "%%", "%"};
  PatternOracle oracle;
  for (int round = 0; round < 4000; ++round) {
    const std::string subject = some_of(subject_parts, 10);
    const std::string pattern = some_of(pattern_parts, 6);
    const std::string replacement = some_of(replacement_parts, 2);
    const int position = static_cast<int>(random() % 25) - 12;
    ASSERT_EQ(oracle.difference(subject, pattern, replacement, position), "")
        << "'" << subject << "' '" << pattern << "' '" << replacement << "' " << position;
  }
}

TEST(Patterns, RepeatAsLuasDo) {
  compare_at_random({"a", "b", "a*", "a+", "a-", "a?", "b*", ".-", ".*", ".?", "[ab]+", "(a*)", "(.-)", "()", "^", "$"},
                    {"a", "a", "b", "c"});
}

TEST(Patterns, CaptureAndBalanceAsLuasDo) {
  compare_at_random(
      {"(.)", "(a*)", "((a)b?)", "()", "%1", "%2", "%b()", "%baa", "%f[a]", "%f[^a]", "%f[%z]", "a*", ".-", "a+", "$"},
      {"a", "a", "b", "(", ")", Bytes("\0", 1)});
}

TEST(Patterns, ReadOddSyntaxAsLuasDo) {
  compare_at_random({"[", "[", "[^", "]", "]", "%", "-", "^", "$", "(", ")", "*", "?", "a", "b", "f", "0", "\xff"},
                    {"a", "b", "]", "[", "-", "^", "$", "%", "*", "0", "\xff"});
}

TEST(Patterns, HaveLuasClasses) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  PatternOracle oracle;
  for (const char letter : bytes) {
    for (const std::string& pattern : {std::string{'%', letter, '+'}, std::string{'[', '%', letter, ']', '+'}}) {
      ASSERT_EQ(oracle.difference(bytes, pattern, "", 1), "") << pattern;
    }
  }
}

TEST(Patterns, TakeArgumentsAsLuasDo) {
  TestLua ours;
  TestLua stock(TestLua::Libraries::stock);
  for (const std::string call : {
           "find(12345, 34)",
           "find('a)', ')')",
           "find('abc', 'b', math.mininteger)",
           "find('abc', '', math.maxinteger)",
           "match('abc', '.', 1.5)",
           "match('abc')",
           "match(('a'):rep(32), ('(a)'):rep(32))",
           "gmatch(123, 2)()",
           "gsub(123, 2, 4.5)",
           "gsub(123, 'x', '')",
           "gsub('abc', '.', true)",
           "gsub('abc', '.', setmetatable({}, {__index = function(_, key) return key:upper() end}))",
           "gsub(('ab'):rep(2000), 'a', '%0%0')",
       }) {
    EXPECT_EQ(ours.run("return string." + call), stock.run("return string." + call)) << call;
  }
}

TEST(Patterns, SayWhatIsWrong) {
  TestLua lua;
  for (const auto& [call, error] : std::vector<std::pair<std::string, std::string>>{
           {"find('%')", "ends with '%'"},
           {"find('x[a')", "missing ']'"},
           {"match('(a')", "unfinished capture"},
           {"match('a)')", "closes no capture"},
           {"match('%b(')", "missing arguments to '%b'"},
           {"match('%fa')", "missing '[' after '%f'"},
           {"match('(a%1)')", "invalid capture index %1"},
           {"gmatch('%0')()", "invalid capture index %0"},
           {"match(('()'):rep(33))", "too many captures"},
           {"match(('.'):rep(16385))", "at most 16384 bytes"},
           {"gsub('a', '%2')", "invalid capture index %2 in replacement"},
           {"gsub('a', '%')", "invalid use of '%'"},
           {"gsub('a', {a = {}})", "invalid replacement value (a table)"},
       }) {
    EXPECT_THAT(lua.run("return ('a'):" + call), HasSubstr(error)) << call;
  }
}

TEST(Patterns, OutlastTheirPlaceInTheCache) {
  EXPECT_EQ(TestLua().run(R"(
    local function flood() for i = 1, 3 do ("x"):match(("y"):rep(9000) .. i) end end
    local words = ""
    for word in ("a b"):gmatch("%a") do flood() words = words .. word end
    return words, ("a b"):gsub("%a", function(word) flood() return word:upper() end))"),
            "ab A B 2");
}

TEST(Patterns, OfTheGreatestLengthFitTheStack) {
  EXPECT_EQ(TestLua().run("return ('a'):rep(8192):find(('a?'):rep(8192))"), "1 8192");
}

TEST(Patterns, FindPlainTextAcrossTheStepsOfALongSearch) {
  TestLua lua;
  EXPECT_EQ(lua.run(R"(
    for before = (1 << 20) - 4, (1 << 20) + 1 do
      assert((("a"):rep(before) .. "abc"):find("abc") == before + 1)
    end)"),
            "");
}

// In quadratic time, each of these would take many minutes.
TEST(Patterns, TakeLinearTime) {
  TestLua lua;
  lua.run("s = ('a'):rep(1 << 20)");
  for (const auto& [call, result] : std::vector<std::pair<std::string, std::string>>{
           {"s:find('(%w+)=')", "nil"},
           {"s:find('.-b')", "nil"},
           {"s:find('a*ab')", "nil"},
           {"#s:match('^%s*(.-)%s*$')", "1048576"},
           {"s:find(('a'):rep(1 << 18) .. 'b' .. ('a'):rep(1 << 18), 1, true)", "nil"},
           {"s:gsub('aaaa', '')", " 262144"},
       }) {
    EXPECT_EQ(lua.run("return " + call, 10s), result) << call;
  }
}

TEST(Patterns, ThatAreSlowAreStopped) {
  TestLua lua;
  lua.run("s = ('a'):rep(1 << 20)");
  for (const std::string call : {
           "s:find('.-.-.-b')",
           "s:match('.*.*.*b')",
           "s:match(('a?'):rep(60) .. 'b')",
           "s:match('(a*)%1b')",
           "s:match('%bab')",
           "s:match(('a'):rep(16000) .. 'b')",
           "s:gmatch('aa*b')()",
           "s:gsub('aa*b', '')",
           "s:gsub('()(x?)', ('%2'):rep(1 << 18))",
       }) {
    EXPECT_EQ(lua.run(call, 1ms), "t.lua:1: it used more than 1 ms of CPU in one call") << call;
  }
}

}  // namespace
}  // namespace culvert::script
