#include "core/outlet/match_rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace culvert {
namespace {

using testing::HasSubstr;

class Matching : public testing::Test {
 protected:
  void use(FieldMatchSpec match, std::vector<FieldSpec> fields = {}, ConditionSpec no_reply = {}) {
    if (match.reply_fields.empty()) match.reply_fields = match.fields;
    const FramingSpec lines{LineSpec()};
    rules_.emplace(WireProtocol{.requests = lines,
                                .replies = lines,
                                .by_field = match,
                                .no_reply = std::move(no_reply),
                                .fields = std::move(fields)});
  }

  MatchRules::Reading request(const std::string& message) {
    frame_ = message + "\n";
    return rules_->read_request(frame_, {memory_, joined_});
  }
  MatchRules::Reading reply(const std::string& message) {
    frame_ = message + "\n";
    return rules_->read_reply(frame_, {memory_, joined_});
  }

  // Empty if it cannot be done.
  std::string with_id(const std::string& message, uint64_t id) {
    out_.reset({0, SIZE_MAX});
    rules_->put_id(request(message), id, {memory_, joined_}, out_);
    return std::string(out_.wire());
  }

  std::optional<MatchRules> rules_;
  Message::Memory memory_;
  std::string frame_, joined_;
  FrameWriter out_;
};

TEST_F(Matching, OurIdIsTextOrANumberAsTheClientsWas) {
  use({{"json.id"}});
  EXPECT_EQ(with_id(R"({"id":"a","m":1})", 6), "{\"id\":\"7\",\"m\":1}\n");
  for (const std::string id : {"1.50", "null", R"({"a":1})"})
    EXPECT_EQ(with_id("{\"id\":" + id + "}", 6), "{\"id\":7}\n");
  EXPECT_EQ(with_id(R"({"id":1,"id":2})", 6), "{\"id\":7}\n");
  EXPECT_EQ(reply(R"({"id":7})").id, 6U);
  EXPECT_EQ(reply(R"({"id":"7"})").id, 6U);
  for (const char* stray : {R"({"id":null})", R"({"id":0})", R"({"id":"x"})", "{}", "junk"})
    EXPECT_FALSE(reply(stray).id);
}

TEST_F(Matching, TheClientsValueComesBackExactly) {
  use({{"json.id"}});
  out_.reset({0, SIZE_MAX});
  ASSERT_TRUE(rules_->put_value(reply(R"({"id":7})"), FieldValue::number("1.50e30"), {memory_, joined_}, out_));
  EXPECT_EQ(out_.wire(), "{\"id\":1.50e30}\n");
}

TEST_F(Matching, AnHl7ValueComesBackWithItsEscapes) {
  use({{"hl7.MSH.10"}, {"hl7.MSA.2"}});
  for (const std::string id : {"a\\F\\b", "a^b"}) {
    const FieldValue read = request("MSH|^~\\&|||||||ADT|" + id + "|P").value;
    const std::string kept(read.bytes);
    out_.reset({0, SIZE_MAX});
    ASSERT_TRUE(rules_->put_value(reply("MSH|^~\\&\rMSA|AA|7"), {kept, read.type}, {memory_, joined_}, out_));
    EXPECT_EQ(out_.wire(), "MSH|^~\\&\rMSA|AA|" + id + "\n");
  }
}

TEST_F(Matching, ARequestThatCannotBeMatchedIsRefused) {
  use({{"json.id"}});
  EXPECT_THAT(request("{}").refusal, HasSubstr("no json.id"));
  EXPECT_THAT(request("{\"id\":\"" + std::string(2000, 'x') + "\"}").refusal, HasSubstr("longer than"));
  use({{"json.id"}}, {}, {{.tests = {{"json.id", {.exists = false}}}}});
  EXPECT_FALSE(request("{}").gets_reply);
  EXPECT_THAT(request(R"([{"id":1}])").refusal, HasSubstr("batch"));
}

TEST_F(Matching, AFieldOfFixedWidthGetsAnIdThatFits) {
  use({{"stan"}}, {{"stan", SliceSpec{.offset = 2, .bytes = 3}}});
  EXPECT_EQ(rules_->last_id(), 998U);
  EXPECT_EQ(with_id("--abc--", 6), "--007--\n");
  EXPECT_EQ(reply("--007").id, 6U);
  use({{"tag"}}, {{"tag", SliceSpec{.bytes = 1, .format = LengthFieldSpec::Format::binary}}});
  EXPECT_EQ(rules_->last_id(), 254U);
  EXPECT_EQ(with_id("z", '\n' - 1), "") << "an id must not end its line";
  use({{"word"}}, {{"word", CaptureSpec{"^([a-z]+) "}}});
  EXPECT_EQ(with_id("abc x", 6), "");
}

TEST_F(Matching, UntouchedValuesThatAServerMayConfuseAreEqual) {
  use({{"json.id"}, {}, false});
  const auto one = request(R"({"id":1})").id;
  EXPECT_EQ(request(R"({"id":1.0})").id, one);
  EXPECT_EQ(request(R"({"id":"\u0031"})").id, one);
  EXPECT_EQ(reply(R"({"id":1})").id, one);
  EXPECT_NE(request(R"({"id":2})").id, one);
  EXPECT_EQ(request(R"({"id":"a\"\/"})").refusal, "");
  EXPECT_THAT(request(R"({"id":1,"id":2})").refusal, HasSubstr("twice"));
  EXPECT_THAT(request(R"({"id":null})").refusal, HasSubstr("neither"));
}

TEST_F(Matching, AListIsOneKey) {
  use({{"json.a", "json.b"}, {"json.x", "json.y"}, false});
  const auto key = request(R"({"a":"1","b":"23"})").id;
  EXPECT_EQ(reply(R"({"y":"23","x":"1"})").id, key);
  EXPECT_NE(reply(R"({"x":"12","y":"3"})").id, key);
  EXPECT_NE(reply(R"({"x":"23","y":"1"})").id, key);
  EXPECT_FALSE(reply(R"({"x":"1"})").id);
}

}  // namespace
}  // namespace culvert
