#include <gmock/gmock.h>

#include "tests/unit/protocol/framing_probe.h"

namespace culvert::probe {
namespace {

using testing::MatchesRegex;

const std::string kHl7Header = "MSH|^~\\&|LAB|NORTH|EHR|SOUTH|20240101120000||ADT^A01^ADT_A01|M17|P|2.5.1\r";
const std::string kHl7Admission = kHl7Header + "PID|1||12^^^H&1.2&ISO~34^^^G||O\\T\\Neil^Ann||^^|\"\"\rPID|2\r";

// As a template does it.
std::string hl7_set_escaped(std::string_view name, Bytes message, FieldValue value) {
  std::string text;
  find_field(name)->escape(message, value, text);
  return set(name, message, text);
}

std::string hl7_append(Bytes message, std::string out, FieldValue value) {
  find_protocol("mllp")->escape(message, value, out);
  return out;
}

std::string hl7_reject(Bytes request, Bytes text) {
  std::string out;
  EXPECT_TRUE(find_protocol("mllp")->error_reply(request, RequestError::refused, text, out));
  return out;
}

TEST(Hl7, AControlByteIsNoSeparator) { EXPECT_EQ(probe::get("hl7.MSH.3", "MSH|^~\x1c&|A|B"), "(missing)"); }

TEST(Hl7, FieldsAreNumberedAsInTheStandard) {
  EXPECT_EQ(get("hl7.MSH.1", kHl7Admission), "hl7 |");
  EXPECT_EQ(get("hl7.MSH.2", kHl7Admission), "hl7 ^~\\&");
  EXPECT_EQ(get("hl7.MSH.3", kHl7Admission), "LAB");
  EXPECT_EQ(get("hl7.MSH.9", kHl7Admission), "hl7 ADT^A01^ADT_A01");
  EXPECT_EQ(get("hl7.MSH.9.2", kHl7Admission), "A01");
  EXPECT_EQ(get("hl7.MSH.12", kHl7Admission), "2.5.1");
  EXPECT_EQ(get("hl7.PID.1", kHl7Admission), "1");
  EXPECT_EQ(get("hl7.PID.1.1.1", kHl7Admission), "1");
  EXPECT_EQ(get("hl7.PID.3", kHl7Admission), "hl7 12^^^H&1.2&ISO~34^^^G");
  EXPECT_EQ(get("hl7.PID.3.4", kHl7Admission), "hl7 H&1.2&ISO");
  EXPECT_EQ(get("hl7.PID.3.4.3", kHl7Admission), "ISO");
  EXPECT_EQ(get("hl7.PID.5.1", kHl7Admission), "O&Neil");
}

TEST(Hl7, WhatIsEmptyIsMissingButANullIsNot) {
  for (const char* name : {"hl7.PID.2", "hl7.PID.3.2", "hl7.PID.3.5", "hl7.PID.7", "hl7.PID.99", "hl7.OBX.1"}) {
    EXPECT_EQ(get(name, kHl7Admission), "(missing)") << name;
  }
  EXPECT_EQ(get("hl7.PID.8", kHl7Admission), "\"\"");
}

TEST(Hl7, NamesAreChecked) {
  for (const char* name : {"", "PID", "PID.", "PID.0", "PID.03", "pid.3", "PI.3", "PIDS.3", "PID.3.", "PID.3x",
                           "PID.1000", "PID.1.1.1.1", "MSH.2.1", "PID.-1"}) {
    EXPECT_EQ(find_field(std::string("hl7.") + name), nullptr) << name;
  }
  EXPECT_FALSE(find_field("hl7.MSH.2")->traits().can_be_set);
  EXPECT_TRUE(find_field("hl7.ZX1.999")->traits().can_be_set);
}

TEST(Hl7, AMessageHasItsOwnSeparatorsAndLineEnds) {
  for (const std::string end : {"\r", "\n", "\r\n"}) {
    const std::string message = "MSH!*+?$!A" + end + "PIDX!no" + end + "PID!a|b*c?S?d$e+f";
    EXPECT_EQ(get("hl7.MSH.3", message), "A");
    EXPECT_EQ(get("hl7.PID.1.1", message), "a|b");
    EXPECT_EQ(get("hl7.PID.1.2.1", message), "c*d");
  }
  EXPECT_EQ(get("hl7.MSH.3", "MSH|^~\\|a&b"), "a&b");
  EXPECT_EQ(get("hl7.MSH.3", "MSH|^~\\&#|a\\P\\"), "a#");
  EXPECT_EQ(get("hl7.MSH.3", "FHS|^~\\&|F\rBHS|^~\\&|B\rMSH|^~\\&|M"), "M");
  for (const char* bad : {"", "MSH", "MSH|^~|a", "MSH|^^\\&|a", "MSH|^~E&|a", "MSH|^~\\&#!|a", "PID|1\rMSH|^~\\&|a"}) {
    EXPECT_EQ(get("hl7.MSH.3", bad), "(missing)") << bad;
    EXPECT_EQ(set("hl7.MSH.3", bad, "x"), "(no place)") << bad;
  }
}

TEST(Hl7, LeavesAreUnescaped) {
  EXPECT_EQ(get("hl7.MSH.3", R"(MSH|^~\&|\F\\S\\T\\R\\E\\X410d\)"), "|^&~\\A\r");
  EXPECT_EQ(get("hl7.MSH.3", R"(MSH|^~\&|\.br\F\H\\X4\\Xzz\\P\\\ \)"), R"(\.br\F\H\\X4\\Xzz\\P\\\ \)");
}

TEST(Hl7, SettingReplacesOrPads) {
  const std::string start = "MSH|^~\\&|A\r";
  EXPECT_EQ(set("hl7.MSH.3", start, "B^C~D"), "MSH|^~\\&|B^C~D\r");
  EXPECT_EQ(set("hl7.MSH.5", start, "B"), "MSH|^~\\&|A||B\r");
  EXPECT_EQ(set("hl7.PID.2.3.2", start + "PID\nPID|2", "x"), start + "PID||^^&x\nPID|2");
  EXPECT_EQ(set("hl7.PID.1.2", start + "PID|a~b^c|d", "x&y"), start + "PID|a^x&y~b^c|d");
  EXPECT_EQ(set("hl7.MSH.3", start, ""), "MSH|^~\\&|\r");
  EXPECT_EQ(set("hl7.MSH.9.2", start, ""), start);
  EXPECT_EQ(set("hl7.PID.1", start, "x"), "(no place)");
  EXPECT_EQ(set("hl7.MSH.3.1.2", "MSH|^~\\|a", "x"), "(no place)");
}

TEST(Hl7, AValueCannotLeaveItsLevel) {
  for (const char* value : {"a|b", "a\rb", "a\nb"}) EXPECT_EQ(set("hl7.PID.3", kHl7Admission, value), "(cannot carry)");
  for (const char* value : {"a^b", "a~b"}) EXPECT_EQ(set("hl7.PID.3.1", kHl7Admission, value), "(cannot carry)");
  EXPECT_EQ(set("hl7.PID.3.1.1", kHl7Admission, "a&b"), "(cannot carry)");

  const std::string start = "MSH|^~\\&|";
  EXPECT_EQ(hl7_set_escaped("hl7.MSH.3", start, FieldValue::text("|^~\\&\r\x1c")),
            start + R"(\F\\S\\R\\E\\T\\X0D\\X1C\)");
  const FieldValue nested{R"(a~b^c&d\F\)", FieldValue::Type::hl7};
  EXPECT_EQ(hl7_set_escaped("hl7.MSH.3", start, nested), start + R"(a~b^c&d\F\)");
  EXPECT_EQ(hl7_set_escaped("hl7.MSH.3.1", start, nested), start + R"(a\R\b\S\c&d\F\)");
  EXPECT_EQ(hl7_set_escaped("hl7.MSH.3.1.1", start, nested), start + R"(a\R\b\S\c\T\d\F\)");
}

TEST(Hl7, ATemplateIsEscapedByItsOwnSeparators) {
  const std::string odd = "MSH!*+?$!A";
  EXPECT_EQ(hl7_append(odd, "MSH|^~\\&|", FieldValue::text("a|b!")), "MSH|^~\\&|a\\F\\b!");
  EXPECT_EQ(hl7_append(odd, "MSH|^~\\&|", {"a*b|c", FieldValue::Type::hl7}), "MSH|^~\\&|a^b\\F\\c");
  EXPECT_EQ(hl7_append(odd, "", FieldValue::text("a|b!")), "a|b?F?");
  EXPECT_EQ(hl7_append(odd, "MSH!", {"*+?$", FieldValue::Type::hl7}), "MSH!*+?$");
  EXPECT_EQ(hl7_append("junk", "", FieldValue::text("|")), "\\F\\");
  EXPECT_EQ(hl7_append(odd, "", FieldValue::text(odd)), odd);
}

TEST(Hl7, ARejectionIsAnAck) {
  const std::string ack = hl7_reject(kHl7Admission, "no|way\r");
  const std::string time = get("hl7.MSH.7", ack);
  const std::string id = get("hl7.MSH.10", ack);
  EXPECT_THAT(time, MatchesRegex("2[0-9]{13}\\+0000"));
  EXPECT_THAT(id, MatchesRegex("[0-9]{1,20}"));
  EXPECT_EQ(ack, "MSH|^~\\&|EHR|SOUTH|LAB|NORTH|" + time + "||ACK^A01^ACK|" + id +
                     "|P|2.5.1\rMSA|AR|M17|no\\F\\way\\X0D\\\r");
  EXPECT_NE(get("hl7.MSH.10", hl7_reject(kHl7Admission, "")), id);

  EXPECT_THAT(hl7_reject("MSH!*+?$!A!!B!!!!ORU*R01!7!T!2.3!!!!!!8859/1", ""),
              MatchesRegex("MSH!\\*\\+\\?\\$!B!!A!![0-9+]+!!ACK\\*R01![0-9]+!T!2.3!!!!!!8859/1\rMSA!AR!7\r"));
  EXPECT_THAT(hl7_reject("junk", ""), testing::EndsWith("|P|2.5\rMSA|AR|\r"));

  std::string out;
  EXPECT_FALSE(find_protocol("mllp")->error_reply(kHl7Admission, RequestError::no_reply, "", out));
}

}  // namespace
}  // namespace culvert::probe
