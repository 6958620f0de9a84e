#include <gmock/gmock.h>

#include "tests/unit/script/test_lua.h"

namespace culvert::script {
namespace {

using testing::HasSubstr;

void expect_as_in_lua(std::initializer_list<const char*> programs) {
  TestLua ours;
  TestLua stock(TestLua::Libraries::stock);
  for (const char* const program : programs) EXPECT_EQ(ours.run(program), stock.run(program)) << program;
}

TEST(Sandbox, HasOnlyTheseNames) {
  TestLua lua;
  lua.run(R"(function names(of)
    local all = {}
    for name in pairs(of) do all[#all + 1] = name end
    table.sort(all)
    return table.concat(all, " ")
  end)");
  EXPECT_EQ(lua.run("return names(_G)"),
            "_G _VERSION assert collectgarbage coroutine culvert error getmetatable ipairs load math names next os "
            "pairs pcall print rawequal rawget rawlen rawset select setmetatable string table tonumber tostring type "
            "utf8 xpcall");
  EXPECT_EQ(lua.run("return names(os)"), "clock date difftime time");
  EXPECT_EQ(lua.run("return string.dump, ('').dump"), "nil nil");
}

TEST(Sandbox, LoadsNoBinaryChunk) {
  const std::string binary = TestLua(TestLua::Libraries::stock).run("return string.dump(function() end)");
  TestLua lua;
  lua.run("function by_reader(text) return load(function() return text end, 'name', 'b') end");
  EXPECT_THAT(lua.call("load", {binary}), HasSubstr("attempt to load a binary chunk"));
  EXPECT_THAT(lua.call("load", {binary, "name", "b"}), HasSubstr("attempt to load a binary chunk"));
  EXPECT_THAT(lua.call("by_reader", {binary}), HasSubstr("attempt to load a binary chunk"));
}

TEST(Sandbox, RunsNoFinalizer) {
  TestLua lua;
  EXPECT_EQ(lua.run("setmetatable({}, {__gc = print})"), "a metatable cannot have __gc");
  EXPECT_EQ(lua.run("setmetatable({}, {__gc = false})"), "a metatable cannot have __gc");
  lua.run("local meta = {} setmetatable({}, meta) meta.__gc = function() has_run = true end");
  lua_gc(lua.lua(), LUA_GCCOLLECT);
  EXPECT_EQ(lua.run("return has_run"), "nil");
}

TEST(Sandbox, KeepsTheCollectorRunning) {
  TestLua lua;
  EXPECT_EQ(lua.run("collectgarbage('stop') return collectgarbage('count') > 0"), "true");
  EXPECT_EQ(lua_gc(lua.lua(), LUA_GCISRUNNING), 1);
}

TEST(Sandbox, LoadsTextAsLuaDoes) {
  expect_as_in_lua({
      "return load('return ...')(1, 2)",
      "return load('')()",
      "return load('x x')",
      "return load('x x', '=name')",
      "return load('return x', nil, nil, {x = 5})()",
      "return pcall(load('return x', 'name', 't', nil))",
      "return load('return 0' .. (' + 1'):rep(1000))()",
      "return load(('return ;1;2'):gmatch('[^;]+'))()",
      "local parts = {(' + 1'):rep(1000), 1, 'return '} return load(function() return table.remove(parts) end)()",
      "return load(function() error('no', 0) end)",
      "return load(function() return {} end)",
  });
}

TEST(Sandbox, HandlesErrorsAndCoroutinesAsLuaDoes) {
  expect_as_in_lua({
      "return xpcall(error, function(cause) return cause .. '!' end, 'no')",
      "return xpcall(math.max, print, 1, 2)",
      "return xpcall(print)",
      "local f = coroutine.wrap(function(a) return coroutine.yield(a, nil), nil end) f(1) return f(2)",
      "return coroutine.wrap(function() return xpcall(coroutine.yield, print, 1, 2) end)()",
      "return pcall(coroutine.wrap(error), 'no', 0)",
      "local f = coroutine.wrap(type) f(1) return pcall(f)",
      "return coroutine.resume(coroutine.running())",
      "return coroutine.close(coroutine.running())",
      R"(local closed
         pcall(coroutine.wrap(function()
           local _ <close> = setmetatable({}, {__close = function(_, cause) closed = cause end})
           error("no", 0)
         end))
         return closed)",
  });
}

TEST(Sandbox, FormatsAndRepeatsAsLuaDoes) {
  expect_as_in_lua({
      "return ('ab'):rep(0), ('ab'):rep(-1, 'c'), ('ab'):rep(1, 'c'), ('ab'):rep(7, 'c'), (''):rep(3, 'c')",
      "return ('abc'):rep(1001), string.rep(1, 3, 2)",
      "return pcall(string.rep, 'ab', math.maxinteger) == false",
      "return ('a'):rep()",
      "return ('%q %5.2f'):format(('a'):rep(5000), 1)",
      "return ('%d'):format('x')",
      "return ('%s'):format(setmetatable({}, {__tostring = function() return ('%d'):format(1) end}))",
      "return os.date('!%F %T', 86400)",
      "return string.char(65, 66, 67, 68, 69, 70, 71, 72, 73, '74'), math.max(1, 2.5), math.min(3, 2)",
  });
  EXPECT_EQ(TestLua().run("return (''):rep(math.maxinteger)"), "");
}

TEST(Sandbox, ChangesTablesAsLuaDoes) {
  expect_as_in_lua({
      // The log shows each read and write, and so their order.
      R"(math.randomseed(1)
         local log = ""
         local function note(...) for i = 1, select("#", ...) do log = log .. " " .. tostring((select(i, ...))) end end
         local function result(is_done, ...)
           if is_done and type((...)) ~= "table" then note(...) else note(is_done) end
         end
         local function watched(t)
           return setmetatable({}, {__len = function() return #t end,
             __index = function(_, key) note("get", key) return t[key] end,
             __newindex = function(_, key, value) note("set", key, value) t[key] = value end})
         end
         local function n() return math.random(-1, 6) end
         local hash = 0
         for _ = 1, 300 do
           local function t() return watched({("dacb"):byte(1, math.random(0, 4))}) end
           result(pcall(table.insert, t(), n()))
           result(pcall(table.insert, t(), n(), 0))
           result(pcall(table.remove, t()))
           result(pcall(table.remove, t(), n()))
           result(pcall(table.move, t(), n(), n(), n()))
           result(pcall(table.move, t(), n(), n(), n(), t()))
           result(pcall(table.concat, t()))
           result(pcall(table.concat, t(), ",", n(), n()))
           result(pcall(table.unpack, t()))
           result(pcall(table.unpack, t(), n(), n()))
           result(pcall(table.sort, t()))
           for i = 1, #log do hash = hash * 31 + log:byte(i) end
           log = ""
         end
         return hash)",
      "return pcall(table.insert, {}) == false, pcall(table.insert, {}, 1, 2, 3) == false",
      "table.insert(nil, 1)",
      "table.sort()",
      "table.move({}, math.mininteger, math.maxinteger, 1)",
      "table.move({}, 1, 2, math.maxinteger)",
      "return table.move({1, 2}, 1, 2, math.maxinteger - 1)[math.maxinteger]",
      "return table.concat({[math.maxinteger] = 1}, ',', math.maxinteger, math.maxinteger)",
      "return table.unpack({}, math.maxinteger - 1, math.maxinteger)",
      "return pcall(table.unpack, {}, math.mininteger, math.maxinteger)",
  });
}

}  // namespace
}  // namespace culvert::script
