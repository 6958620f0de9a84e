#include "core/script/stored_value.h"

#include <gmock/gmock.h>

#include "tests/unit/script/test_lua.h"

namespace culvert::script {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;

// clang-format off
// As the first version wrote it. A running process may hand these bytes to any later one, so never change them.
constexpr Bytes kFixture =
    "{"
    "s\0\0\0\4name" "s\0\0\0\3a\0\xff"
    "i\0\0\0\0\0\0\0\1" "i\xff\xff\xff\xff\xff\xff\xff\xfe"
    "d\x3f\xf8\0\0\0\0\0\0" "d\x40\0\0\0\0\0\0\0"
    "t" "f"
    "s\0\0\0\4left" "{" "s\0\0\0\2up" "r\0\0\0\0" "}"
    "s\0\0\0\5right" "r\0\0\0\1"
    "}"sv;
// clang-format on

std::string stored(Bytes code) {
  TestLua lua;
  lua.run(code);
  return store_value(lua.lua());
}

// Runs `code` in a new interpreter, where `v` is the value.
std::string with_loaded(Bytes bytes, Bytes code) {
  TestLua lua;
  load_value(lua.lua(), bytes);
  EXPECT_EQ(lua_gettop(lua.lua()), 1);
  lua_setglobal(lua.lua(), "v");
  return lua.run(code);
}

// Why it cannot be stored, if it cannot.
std::string refusal(Bytes code) {
  TestLua lua;
  lua.run(code);
  try {
    measure_value(lua.lua());
    return "";
  } catch (const std::invalid_argument& error) {
    EXPECT_THROW(store_value(lua.lua()), std::invalid_argument);
    EXPECT_EQ(lua_gettop(lua.lua()), 1);
    return error.what();
  }
}

std::string nested(size_t depth) {
  return "local t = {} for _ = 2, " + std::to_string(depth) + " do t = {t} end return t";
}

TEST(StoredValue, LoadsTheFixture) {
  EXPECT_EQ(with_loaded(kFixture, R"(
    return v.name == "a\0\xff", v[1], v[1.5], v[true], v.left.up == v, v.right == v.left)"),
            "true -2 2.0 false true true");
}

TEST(StoredValue, IsWrittenAsInTheFixture) {
  EXPECT_EQ(stored("local t = {} t[1] = {[true] = t} return t"), "{i\0\0\0\0\0\0\0\1{tr\0\0\0\0}}"sv);
  EXPECT_EQ(stored("return {a = 1.5}"), "{s\0\0\0\1ad\x3f\xf8\0\0\0\0\0\0}"sv);
}

TEST(StoredValue, KeepsEachKindOfValue) {
  const std::string bytes =
      stored("return {math.mininteger, math.maxinteger, 1.0, -0.0, 1 / 0, '', '1', false, 0 / 0, ('x'):rep(70000)}");
  EXPECT_EQ(with_loaded(bytes, "return table.unpack(v, 1, 8)"),
            "-9223372036854775808 9223372036854775807 1.0 -0.0 inf  1 false");
  EXPECT_EQ(with_loaded(bytes, "return #v, type(v[7]), v[9] ~= v[9], v[10] == ('x'):rep(70000)"),
            "10 string true true");
}

TEST(StoredValue, KeepsSharedTablesAndCycles) {
  const std::string bytes = stored("local a, b = {}, {} a.b, b.a = b, a return {a, b, {}, [a] = b}");
  EXPECT_EQ(with_loaded(bytes, "return v[1].b == v[2], v[2].a == v[1], v[v[1]] == v[2], next(v[3])"),
            "true true true nil");
  EXPECT_LT(stored("local t = {} for _ = 1, 90 do t = {t, t} end return t").size(), 4 * kKiB);
}

TEST(StoredValue, RefusesWhatCannotLast) {
  EXPECT_THAT(refusal("return {{print}}"), HasSubstr("holds a function"));
  EXPECT_THAT(refusal("return {[coroutine.create(print)] = 1}"), HasSubstr("holds a thread"));
  EXPECT_THAT(refusal("return {setmetatable({}, {})}"), HasSubstr("metatable"));
}

TEST(StoredValue, HasLimitsOfDepthAndSize) {
  EXPECT_EQ(with_loaded(stored(nested(kDeepestState)), "local n = 0 while v do n, v = n + 1, v[1] end return n"),
            "100");
  EXPECT_EQ(refusal(nested(kDeepestState + 1)), "has tables more than 100 deep");
  const std::string strings = "local t, s = {}, ('x'):rep(1 << 20) for i = 1, ";
  EXPECT_EQ(refusal(strings + "31 do t[i] = s end return t"), "");
  EXPECT_EQ(refusal(strings + "32 do t[i] = s end return t"), "holds more than 32 MiB");
}

TEST(StoredValue, RefusesDamagedBytes) {
  std::vector<std::string> damaged{std::string(kFixture) + 't', std::string(100000, '{')};
  for (size_t size = 0; size < kFixture.size(); ++size) damaged.emplace_back(kFixture.substr(0, size));
  for (const Bytes bytes :
       {"x"sv, "}"sv, "{t}"sv, "r\0\0\0\0"sv, "{tr\0\0\0\1}"sv, "s\xff\xff\xff\xff"sv, "{d\x7f\xf8\0\0\0\0\0\0t}"sv}) {
    damaged.emplace_back(bytes);
  }
  TestLua lua;
  for (const std::string& bytes : damaged) {
    const StackGuard stack(lua.lua());
    EXPECT_THROW(load_value(lua.lua(), bytes), std::invalid_argument) << testing::PrintToString(bytes);
  }
}

}  // namespace
}  // namespace culvert::script
