#include <gmock/gmock.h>

#include "core/base/log.h"
#include "tests/unit/script/test_lua.h"

namespace culvert::script {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::vector<std::string> logged_by(Bytes code) {
  static std::vector<std::string> lines;
  lines.clear();
  log::set_backend([](log::Level, std::string_view line) { lines.emplace_back(line); });
  TestLua().run(code);
  return lines;
}

TEST(CulvertLibrary, GivesTheCheckValuesOfItsCrcs) {
  TestLua lua;
  EXPECT_EQ(lua.run("return ('%x %x'):format(culvert.crc16_modbus('123456789'), culvert.crc32('123456789'))"),
            "4b37 cbf43926");
  EXPECT_EQ(lua.run("return culvert.crc16_modbus(''), culvert.crc32('')"), "65535 0");
}

TEST(CulvertLibrary, FollowsRfc4648) {
  TestLua lua;
  lua.run("encode, decode = culvert.base64_encode, culvert.base64_decode");
  for (const auto& [bytes, text] : std::vector<std::pair<Bytes, Bytes>>{
           {"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foo", "Zm9v"}, {"foobar", "Zm9vYmFy"}, {"\xfb\xff", "+/8="}}) {
    EXPECT_EQ(lua.call("encode", {bytes}), text);
    EXPECT_EQ(lua.call("decode", {text}), bytes);
  }
  EXPECT_EQ(lua.call("decode", {"Zm9v\r\nYg==\r\n"}), "foob");
  for (const std::string& text : std::vector<std::string>{"Zg", "Z", "Zg=", "Z===", "====", "Zg==Zg==", "Zm9v-", "Zm_v",
                                                          "Zm9\xff", std::string(62, 'A') + "==Zm9v"}) {
    EXPECT_EQ(lua.call("decode", {text}), "nil it is not base64") << text;
  }
  EXPECT_EQ(lua.run("for n = 0, 1100 do local s = ('\\0'):rep(n) assert(decode(encode(s)) == s, n) end"), "");
}

TEST(CulvertLibrary, ReadsWhatGzipWrites) {
  TestLua lua;
  lua.run(R"(hello = "\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\x48\xcd\xc9\xc9\x07\0\x86\xa6\x10\x36\x05\0\0\0")");
  EXPECT_EQ(lua.run("return culvert.gunzip(hello)"), "hello");
  EXPECT_EQ(lua.run("return culvert.gunzip(hello .. hello)"), "hellohello");
  EXPECT_EQ(lua.run("for n = 0, #hello - 1 do assert(not culvert.gunzip(hello:sub(1, n))) end"), "");
  EXPECT_EQ(lua.run("return culvert.gunzip(hello:sub(1, -2))"), "nil it is cut short");
  EXPECT_THAT(lua.run("return culvert.gunzip(hello .. 'junk')"), StartsWith("nil "));
  EXPECT_THAT(lua.run("return culvert.gunzip((hello:gsub('\\x86', 'x')))"), StartsWith("nil "));
}

TEST(CulvertLibrary, UnzipsWhatItZips) {
  EXPECT_EQ(TestLua().run(R"(
    math.randomseed(1)
    local words = {}
    for i = 1, 12500 do words[i] = ("j"):pack(math.random(0)) end
    for _, text in ipairs({table.concat(words), ("x"):rep(100000)}) do
      for _, size in ipairs({0, 1, 32767, 32768, 32769, 65536, 100000}) do
        assert(culvert.gunzip(culvert.gzip(text:sub(1, size))) == text:sub(1, size), size)
      end
    end)"),
            "");
}

TEST(CulvertLibrary, NamesAMissingArgument) {
  TestLua lua;
  for (const std::string name : {"crc16_modbus", "crc32", "base64_encode", "base64_decode", "gzip", "gunzip"}) {
    EXPECT_THAT(lua.run("culvert." + name + "()"), HasSubstr("bad argument #1 to '" + name));
  }
}

TEST(CulvertLibrary, LogsWithTheFileAndLine) {
  EXPECT_THAT(logged_by("culvert.log('a', 1, nil)\nprint('{}\\n')"), ElementsAre("t.lua:1: a 1 nil", "t.lua:2: {}\\n"));
}

TEST(CulvertLibrary, LimitsWhatOneCallLogs) {
  EXPECT_LT(logged_by("local s = ('x'):rep(100000) print(s, s)").at(0).size(), 5 * kKiB);
  const std::vector<std::string> lines = logged_by("for i = 1, 1000 do print(i) end");
  ASSERT_EQ(lines.size(), 101);
  EXPECT_THAT(lines.back(), HasSubstr("left out"));
  EXPECT_EQ(logged_by("print()").size(), 1);
}

}  // namespace
}  // namespace culvert::script
