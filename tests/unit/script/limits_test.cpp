#include <gmock/gmock.h>

#include <thread>

#include "tests/unit/script/test_lua.h"

// A program that escaped its limit here would run for hours, or until the test's own time is up.
namespace culvert::script {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

constexpr const char* kOutOfTime = "t.lua:1: it used more than 1 ms of CPU in one call";
constexpr const char* kOutOfMemory = "t.lua:1: it allocated more than 64 MiB in one call";

class Limits : public testing::Test {
 protected:
  Limits() {
    lua_.run(
        "function spin() while true do end end "
        "function closing(f) return setmetatable({}, {__close = f}) end "
        "function many(value, count) local t = {} for i = 1, count do t[i] = value end return t end "
        "mib = ('x'):rep(1 << 20)");
  }

  void expect_stopped(std::initializer_list<std::string> programs, Duration time, const char* cause) {
    for (const std::string& program : programs) {
      EXPECT_EQ(lua_.run(program + " went_on = true", time), cause) << program;
      ASSERT_EQ(lua_.run("return went_on"), "nil") << program;
      lua_gc(lua_.lua(), LUA_GCCOLLECT);
    }
  }
  void expect_out_of_time(std::initializer_list<std::string> programs) { expect_stopped(programs, 1ms, kOutOfTime); }

  TestLua lua_;
};

TEST_F(Limits, StopEndlessLoops) {
  expect_out_of_time({
      "spin()",
      "::again:: goto again",
      "local function f() return f() end f()",
      "while true do coroutine.wrap(type)(1) end",
  });
}

TEST_F(Limits, CannotBeCaught) {
  expect_out_of_time({
      "while true do pcall(spin) end",
      "xpcall(spin, spin)",
      "xpcall(error, spin)",
      "pcall(string.find, mib, '.-.-y')",
      "load(spin)",
      "coroutine.resume(coroutine.create(spin))",
      "pcall(coroutine.wrap(function() while true do pcall(coroutine.wrap(spin)) end end))",
      "coroutine.wrap(function() xpcall(spin, spin) end)()",
      "local _ <close> = closing(spin) spin()",
      "coroutine.wrap(function() local _ <close> = closing(spin) spin() end)()",
      R"(local c = coroutine.create(function() local _ <close> = closing(spin) coroutine.yield() end)
         coroutine.resume(c) coroutine.close(c))",
      "pcall(tostring, setmetatable({}, {__tostring = spin}))",
      "pcall(string.format, '%s', setmetatable({}, {__tostring = spin}))",
      "pcall(culvert.log, setmetatable({}, {__tostring = spin}))",
      "pcall(string.gsub, 'a', 'a', spin)",
      "pcall(table.sort, {1, 2}, spin)",
  });
}

TEST_F(Limits, HoldForACoroutineOfAnEarlierCall) {
  lua_.run(
      "c = coroutine.create(function() local _ <close> = closing(spin) coroutine.yield() spin() end) "
      "coroutine.resume(c)");
  expect_out_of_time({"coroutine.resume(c)"});
  EXPECT_THAT(lua_.run("coroutine.close(c)"), HasSubstr("was stopped"));
}

TEST_F(Limits, HoldInsideTheTableLibrary) {
  lua_.run(R"(
    endless = setmetatable({}, {__len = function() return 1 << 50 end})
    long_strings = many(mib:rep(8), 100000)
    distant = many("", 500000)
    for _ = 1, 1900 do distant = setmetatable({}, {__index = distant}) end)");
  expect_out_of_time({
      "table.insert(endless, 1, 0)",
      "table.remove(endless, 1)",
      "table.move({}, 1, 1 << 50, 2)",
      "table.sort(long_strings)",
      "table.concat(distant, '', 1, 500000)",
      "table.unpack(distant, 1, 500000)",
  });
}

TEST_F(Limits, HoldInsideTheCompiler) {
  lua_.run("quadratic = 'if x then ' .. ('elseif x then '):rep(1000000) .. 'end'");
  expect_out_of_time({
      "load(quadratic)",
      "load(function() return quadratic end)",
      "load(function() return ' ' end)",
  });
}

TEST_F(Limits, StopSlowOutputLongBeforeItsEnd) {
  lua_.run("controls = ('\\1'):rep(15 << 20) dates = ('%d'):rep(8 << 20) reals = many(0.1 / 3, 1 << 20)");
  for (const std::string program : {"local _ = ('%q'):format(controls)", "os.date(dates)", "table.concat(reals)"}) {
    const uint64_t before = lua_.heap().ever_allocated();
    expect_out_of_time({program});
    EXPECT_LT(lua_.heap().ever_allocated() - before, 16 * kMiB) << program;
  }
}

TEST_F(Limits, RefuseOneLongStringAsEveryArgument) {
  lua_.run("numbers = many((' '):rep(1 << 20) .. '1', 1000)");
  for (const std::string start : {"math.max(", "math.min(", "string.char(", "utf8.char(",
                                  "string.pack(('B'):rep(1000), ", "string.format(('%d'):rep(1000), "}) {
    EXPECT_EQ(lua_.run(start + "table.unpack(numbers))"), "the arguments are too long") << start;
  }
}

TEST_F(Limits, StopWhatTakesTooMuchMemory) {
  ASSERT_EQ(lua_.run("bomb = culvert.gzip(mib):rep(1024) large = mib:rep(24)"), "");
  expect_stopped(
      {
          "local s = large while true do s = s .. s end",
          "local _ = mib:rep(1 << 30)",
          "local t = {} while true do t[#t + 1] = mib .. #t end",
          "table.concat(many(large, 1000))",
          "local _ = ('%s%s%s'):format(large, large, large)",
          "mib:gsub('.', {x = large})",
          "string.pack('s4s4s4', large, large, large)",
          "culvert.gunzip(bomb)",
          "while true do pcall(string.rep, mib, 1024) end",
          "coroutine.resume(coroutine.create(function() local _ = mib:rep(1024) end))",
      },
      100s, kOutOfMemory);
}

TEST_F(Limits, DoNotCountGarbageThatWasCollected) {
  EXPECT_EQ(lua_.run("for i = 1, 100 do local _ = mib .. i end"), "");
}

TEST_F(Limits, StopRecursionThroughC) {
  for (const char* const program : {
           "local function f() ('a'):gsub('a', f) end f()",
           "local function f() table.sort({1, 2}, f) end f()",
           "local function f() coroutine.wrap(f)() end f()",
           "local t = setmetatable({}, {__index = function(t, key) return t[key] + 1 end}) return t.x",
           "local t = setmetatable({}, {__tostring = function(t) return ('%s'):format(t) end}) tostring(t)",
       }) {
    EXPECT_THAT(lua_.run(program), HasSubstr("stack overflow")) << program;
  }
  EXPECT_THAT(lua_.run("return load(('('):rep(100000))"), AnyOf(HasSubstr("overflow"), HasSubstr("too many")));
}

TEST_F(Limits, StopCoroutinesThatCloseEachOther) {
  EXPECT_THAT(lua_.run(R"(
    local last = coroutine.create(print)
    for _ = 1, 20000 do
      local previous = last
      last = coroutine.create(function()
        local _ <close> = closing(function() assert(coroutine.close(previous)) end)
        coroutine.yield()
      end)
      coroutine.resume(last)
    end
    return coroutine.close(last))"),
              HasSubstr("too deeply"));
}

TEST_F(Limits, AreEachThreadsOwn) {
  std::string other;
  std::thread thread([&other] { other = TestLua().run("while true do end", 1ms); });
  EXPECT_EQ(lua_.run("for _ = 1, 3000000 do end return 'done'"), "done");
  thread.join();
  EXPECT_EQ(other, kOutOfTime);
}

}  // namespace
}  // namespace culvert::script
