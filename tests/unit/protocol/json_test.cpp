#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "tests/unit/protocol/field_probe.h"

namespace culvert {
namespace {

using namespace std::string_literals;
using JsonType = FieldValue::Type;

std::string json_escaped(std::string out, FieldValue value) {
  find_protocol("json")->escape("", value, out);
  return out;
}

TEST(JsonFields, KeepTheirTypeAndText) {
  const Bytes message =
      R"( {"s": "x" , "n": -1.50E+3 , "b": 123456789012345678901234567890, "o": { "a": [null, true] } } )";
  FieldContext context;
  EXPECT_EQ(find_field("json.s")->get(message, context), FieldValue::text("x"));
  EXPECT_EQ(find_field("json.n")->get(message, context), FieldValue::number("-1.50E+3"));
  EXPECT_EQ(find_field("json.b")->get(message, context), FieldValue::number("123456789012345678901234567890"));
  EXPECT_EQ(find_field("json.o")->get(message, context), (FieldValue{R"({ "a": [null, true] })", JsonType::json}));
  EXPECT_EQ(find_field("json.o.a.1")->get(message, context), FieldValue::boolean(true));
  for (const char* field : {"json.a", "json.s.0", "json.o.a.2", "json.o.a.01", "json.o.a.x"}) {
    EXPECT_EQ(probe::get(field, message), "(missing)") << field;
  }
  for (const char* field : {"json.", "json.a.", "json..a"}) EXPECT_FALSE(find_field(field)) << field;
  EXPECT_EQ(probe::get("json.0.0", R"([{"0":7}])"), "7");
}

TEST(JsonFields, AreUnescapedAndTheLastNameCounts) {
  EXPECT_EQ(probe::get("json.a", R"({"a":1,"\u0061":"\"\n\/\u00e9\ud83d\ude00\ud83d"})"), "\"\n/é😀\xef\xbf\xbd");
  EXPECT_EQ(probe::get("json.a.b", R"({"a":{"b":1},"a":{"c":2}})"), "(missing)");
  EXPECT_EQ(probe::get("json.\\n", R"({"\n":1})"), "(missing)");
}

TEST(JsonFields, AreMissingUnlessAllOfTheMessageIsValid) {
  for (const char* value :
       {"tru", "truex", "true\1", "1\v",    "01",      "1.",        "-",       "+1", "1e", "NaN", "[1,]",
        "[}",  "{1:2}", "1 2",    "\"\t\"", R"("\x")", R"("\u12")", R"("a"b)", "1,", "1}", "",    "\xff"}) {
    EXPECT_EQ(probe::get("json.a", R"({"a":1,"b":)"s + value + "}"), "(missing)") << value;
  }
  for (const std::string& end : {"x"s, "{}"s, "\0"s, ","s})
    EXPECT_EQ(probe::get("json.a", R"({"a":1})" + end), "(missing)");
}

TEST(JsonFields, OnlyNamesMustBeUtf8) {
  EXPECT_EQ(probe::get("json.a", "{\"a\":1,\"é\":\"caf\xe9\"}"), "1");
  EXPECT_EQ(probe::get("json.é", "{\"a\":1,\"é\":\"caf\xe9\"}"), "caf\xe9");
  EXPECT_EQ(probe::get("json.a", "{\"a\":1,\"a\xff\":2}"), "(missing)");
}

TEST(JsonFields, NestingHasALimit) {
  const auto nested = [](size_t depth) { return "[7," + std::string(depth - 1, '[') + std::string(depth, ']'); };
  EXPECT_EQ(probe::get("json.0", nested(1024)), "7");
  EXPECT_EQ(probe::get("json.0", nested(1025)), "(missing)");
}

TEST(JsonFields, FollowTheBytesAndNotTheAddress) {
  const auto field = find_field("json.a");
  FieldContext context;
  std::string message = R"({"a":1})";
  const std::string twin = message;
  EXPECT_EQ(field->get(message, context).bytes.data(), &message[5]);
  EXPECT_EQ(field->get(twin, context).bytes.data(), &twin[5]);
  message[2] = 'b';
  EXPECT_FALSE(field->get(message, context));
}

TEST(JsonFields, ServeMessagesOfAnySizeOnSeveralThreads) {
  const auto work = [] {
    for (size_t round = 0; round < 600; ++round) {
      const std::string padding(round % 300 == 1 ? kMiB : 4070 + round % 20, 'x');
      const std::string number = std::to_string(round);
      EXPECT_EQ(probe::get("json.1", "[\"" + padding + "\"," + number + "]"), number);
    }
  };
  const std::jthread other(work);
  work();
}

TEST(JsonFields, SetChangesOnlyItsOwnBytes) {
  EXPECT_EQ(probe::set("json.a.1", R"({ "a": [1, {} ], "b": 1.0 })", "x"), R"({ "a": [1, "x" ], "b": 1.0 })");
  EXPECT_EQ(probe::set("json.b", R"({ "a": 1 })", "2", JsonType::number), R"({ "a": 1,"b":2 })");
  EXPECT_EQ(probe::set("json.a.b.c", "{}", "true", JsonType::json), R"({"a":{"b":{"c":true}}})");
  EXPECT_EQ(probe::set("json.a", "{}", "\"\\\n\1é\xc3("), "{\"a\":\"\\\"\\\\\\n\\u0001é\xef\xbf\xbd(\"}");
  EXPECT_EQ(probe::set("json.a.b", R"({"a":{"b":1}, "c":0, "\u0061":{"b":2,"b":3}})", "x"),
            R"({"c":0, "\u0061":{"b":"x"}})");
  for (const char* message : {"", "7", "[]", "{", R"({"a":1})", R"({"a":[]})", "{}"}) {
    EXPECT_EQ(probe::set("json.a.0", message, "x"), "(no place)") << message;
  }
}

TEST(JsonFields, ATemplatesValueStaysAValue) {
  const FieldValue object{"{\"a\":\r\n1}", JsonType::json};
  EXPECT_EQ(json_escaped(R"(["\")", FieldValue::text("\"")), R"(["\"\")");
  EXPECT_EQ(json_escaped(R"(["\\",)", FieldValue::text("\"")), R"(["\\","\"")");
  EXPECT_EQ(json_escaped(R"(["\)", FieldValue::text("\"")), R"(["\\\")");
  EXPECT_EQ(json_escaped("[", FieldValue::number("1e3")), "[1e3");
  EXPECT_EQ(json_escaped("[", object), R"([{"a":  1})");
  EXPECT_EQ(json_escaped("[\"", object), R"(["{\"a\":\r\n1})");
  EXPECT_EQ(json_escaped("[", {}), "[null");
}

TEST(JsonFields, AgreeWithAnotherParser) {
  using nlohmann::json;
  const std::vector<std::string> seeds{
      R"({"a":{"b":"x\n\u00e9","c":[1,-2.5e1,true]},"d":null,"e":"some text that takes it past a block","f":false})",
      R"( { "a" : {"b":1} , "\u0061" : { "b" : [ {}, [] ] , "b" : 0.5 } } )", R"({"a":{"b":10}})"};
  const json::json_pointer path("/a/b");
  const auto field = find_field("json.a.b");
  FieldContext context;
  std::mt19937 random(1);
  for (size_t round = 0; round < 20000; ++round) {
    const std::string message = probe::damaged(seeds[round % seeds.size()], "{}[]\",:\\ \n\f\1\x1a-+.01eabtu", random);
    SCOPED_TRACE(message);
    json expected = json::parse(message, nullptr, false);
    const FieldValue value = field->get(message, context);
    ASSERT_EQ(static_cast<bool>(value), expected.contains(path));
    if (!value) continue;
    ASSERT_EQ(value.type == JsonType::text ? json(value.bytes) : json::parse(value.bytes), expected[path]);
    expected[path] = message;
    ASSERT_EQ(json::parse(probe::set("json.a.b", message, message)), expected);
  }
}

}  // namespace
}  // namespace culvert
