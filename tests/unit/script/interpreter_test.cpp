#include "core/script/interpreter.h"

#include <gmock/gmock.h>

#include "core/script/interpreters.h"

namespace culvert::script {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::HasSubstr;
using testing::StartsWith;

ScriptSpec spec_of(const std::string& text, const std::string& options = "{}") {
  return {
      .listener = "main", .path = "/scripts/t.lua", .text = std::make_shared<std::string>(text), .options = options};
}

// Its result, or its error.
std::string result_of(Interpreter& interpreter, Bytes name = "f") {
  try {
    interpreter.call(interpreter.function(name), 1, [](lua_State*) { return 0; });
    return std::string(to_bytes(interpreter.lua(), -1));
  } catch (const ScriptError& error) {
    return error.what();
  }
}

std::string result_of(const std::string& text) {
  try {
    Interpreter interpreter(spec_of(text));
    return result_of(interpreter);
  } catch (const ScriptError& error) {
    return error.what();
  }
}

TEST(Interpreter, NamesTheFileAndLineOfAnError) {
  for (const auto& [statement, error] : std::vector<std::pair<std::string, std::string>>{
           {"x x", "syntax error"},
           {"error('no')", "no"},
           {"error('no', 0)", "no"},
           {"error({})", "it raised a table"},
           {"error(setmetatable({}, {__tostring = function() while true do end end}))", "it raised a table"},
           {"local _ = nil + 1", "attempt to perform arithmetic"},
           {"string.find('a', '[')", "malformed pattern"},
           {"table.insert(nil, 1)", "bad argument #1 to 'insert'"},
           {"coroutine.wrap(function() error('no') end)()", "no"},
           {"load('error(1)')()", "1"},
           {"string.rep('x', 1 << 40)", "it allocated more than 64 MiB"},
       }) {
    EXPECT_THAT(result_of("function f()\n" + statement + "\nend"), StartsWith("t.lua:2: " + error));
    EXPECT_THAT(result_of("\n" + statement), StartsWith("t.lua:2: " + error));
  }
}

TEST(Interpreter, GivesErrorsThatAreFitForALog) {
  EXPECT_EQ(result_of("error('a\\nb\\27')").find_first_of("\n\x1b"), std::string::npos);
  EXPECT_LT(result_of("error(('x'):rep(100000))").size(), kKiB);
}

TEST(Interpreter, ReadsFilesAsEditorsSaveThem) {
  for (const std::string start : {"\n", "\r\n", "\xef\xbb\xbf\r\n", "#!/usr/bin/lua\n", "\xef\xbb\xbf#!lua\r\n"}) {
    EXPECT_EQ(result_of(start + "function f()\r\nerror('no')\r\nend"), "t.lua:3: no");
  }
  EXPECT_NO_THROW(check(spec_of("")));
  EXPECT_NO_THROW(check(spec_of("#!lua")));
  EXPECT_THAT(result_of("\x1bLua"), HasSubstr("binary chunk"));
}

TEST(Interpreter, KnowsTheGlobalFunctionsAndOptions) {
  Interpreter interpreter(spec_of("local function g() end h = 1 function f() return options.a end", "{a = 'b'}"));
  EXPECT_EQ(result_of(interpreter), "b");
  EXPECT_FALSE(interpreter.function("g"));
  EXPECT_FALSE(interpreter.function("h"));
  EXPECT_THAT(check(spec_of("function on_open() end")), testing::Contains("on_open"));
}

TEST(Interpreter, WorksAfterACallHasFailed) {
  Interpreter interpreter(spec_of(R"(count = 0 function f() count = count + 1 return count end
    function spin() while true do end end
    function grow() local _ = ("x"):rep(1 << 40) end
    function fail() error("no") end)"));
  EXPECT_EQ(result_of(interpreter, "spin"), "t.lua:2: it used more than 50 ms of CPU in one call");
  EXPECT_EQ(result_of(interpreter), "1");
  EXPECT_EQ(result_of(interpreter, "grow"), "t.lua:3: it allocated more than 64 MiB in one call");
  EXPECT_EQ(result_of(interpreter), "2");
  EXPECT_EQ(result_of(interpreter, "fail"), "t.lua:4: no");
  EXPECT_EQ(result_of(interpreter), "3");
}

// Which limit comes first depends on the machine.
TEST(Interpreter, StopsEndlessRecursionAndGrowth) {
  for (const std::string body :
       {"local function g() return 1 + g() end g()", "load('local function g() return 1 + g() end g()')()",
        "local t = {} while true do t[#t + 1] = {} end"}) {
    Interpreter interpreter(spec_of("function f() " + body + " end"));
    EXPECT_THAT(result_of(interpreter),
                AnyOf(AllOf(StartsWith("t.lua:"), HasSubstr("in one call")), HasSubstr("stack overflow")));
  }
}

TEST(Interpreter, GivesBackWhatAFailedCallTook) {
  Interpreter interpreter(spec_of("function f() local s = ('x'):rep(4 << 20) error('no') end"));
  result_of(interpreter);
  EXPECT_LT(interpreter.heap().used(), kMiB);
}

TEST(Interpreter, ClearsGlobalsThatKeepGrowing) {
  Interpreter interpreter(spec_of("kept, s = {}, ('x'):rep(4 << 20) function f() kept[#kept + 1] = s .. '.' end"));
  std::string result;
  size_t calls = 0;
  for (; calls < 100 && !interpreter.is_retired(); ++calls) result = result_of(interpreter);
  EXPECT_EQ(result, "t.lua: its globals held more than 128 MiB, and have been cleared");
  EXPECT_GT(calls, 30);
  EXPECT_LT(interpreter.heap().used(), kMiB);
}

class Reload : public testing::Test {
 protected:
  ~Reload() override { install({}); }

  static ScriptRef counter(const std::string& name, const std::string& options = "{''}") {
    return share(spec_of("n = 0 function f() n = n + 1 return '" + name + "' .. options[1] .. n end", options));
  }
  static ScriptRef share(const ScriptSpec& spec) { return {std::make_shared<ScriptSpec>(spec)}; }
  static std::string next(const ScriptRef& script) { return result_of(*interpreter_for(script)); }
};

TEST_F(Reload, SwapsTheCodeUnderEarlierUsers) {
  const ScriptRef old = counter("old");
  const ScriptRef unused = counter("old");
  install({&old, 1});
  EXPECT_EQ(next(old), "old1");
  const std::shared_ptr<Interpreter> held = interpreter_for(old);

  const ScriptRef fresh = counter("new", "{'!'}");
  install({&fresh, 1});
  EXPECT_TRUE(held->is_retired());
  EXPECT_EQ(next(old), "new!1");
  EXPECT_EQ(next(fresh), "new!2");
  EXPECT_EQ(next(unused), "new!3");
}

TEST_F(Reload, ClearsTheGlobalsOfAScriptThatStaysOrGoes) {
  const ScriptRef script = counter("a");
  for (const size_t installed : {1, 1, 0}) {
    install({&script, installed});
    EXPECT_EQ(next(script), "a1");
    EXPECT_EQ(next(script), "a2");
  }
}

TEST_F(Reload, KeepsTheUsesOfOneFileApart) {
  ScriptSpec elsewhere = *counter("other", "{'x'}").spec;
  elsewhere.listener = "other";
  const std::array old{counter("old", "{'x'}"), counter("old", "{'y'}"), share(elsewhere)};
  install(old);
  install(std::array{counter("new", "{'y'}"), counter("new", "{'x'}")});
  EXPECT_EQ(next(old[0]), "newx1");
  EXPECT_EQ(next(old[1]), "newy1");
  EXPECT_EQ(next(old[2]), "otherx1");
}

TEST_F(Reload, KeepsOldCodeForAFunctionThatTheNewOneLacks) {
  ScriptSpec old = *counter("old").spec;
  old.calls = {"f"};
  ScriptSpec fresh = spec_of("function g() end", old.options);
  fresh.calls = {"g"};
  const ScriptRef user = share(old);
  install({&user, 1});
  install(std::array{share(fresh)});
  EXPECT_EQ(next(user), "old1");
}

TEST_F(Reload, MendsAScriptThatCouldNotStart) {
  const ScriptRef broken = share(spec_of("error('no')"));
  install({&broken, 1});
  EXPECT_THROW(interpreter_for(broken), ScriptError);
  EXPECT_THROW(interpreter_for(broken), ScriptError);
  install(std::array{counter("new")});
  EXPECT_EQ(next(broken), "new1");
}

TEST_F(Reload, ReplacesAnInterpreterThatWasRetired) {
  const ScriptRef script = counter("a");
  EXPECT_EQ(next(script), "a1");
  interpreter_for(script)->retire();
  EXPECT_EQ(next(script), "a1");
}

}  // namespace
}  // namespace culvert::script
