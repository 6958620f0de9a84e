#include <gtest/gtest.h>

#include "tests/unit/protocol/field_probe.h"

namespace culvert {
namespace {

using namespace std::string_literals;

std::string mqtt_string(const std::string& text) {
  return std::string{static_cast<char>(text.size() >> 8), static_cast<char>(text.size())} + text;
}

// Each has a will, a user and a password.
std::vector<std::string> mqtt_connects(const std::string& id, const std::string& user) {
  const std::string rest = mqtt_string("will") + mqtt_string("gone") + mqtt_string(user) + mqtt_string("secret");
  const std::string long_properties = "\x85\1\x15" + mqtt_string(std::string(130, 'm'));
  return {"\x10\0\6MQIsdp\3\xc6\0\x3c"s + mqtt_string(id) + rest, "\x10\0\4MQTT\4\xc6\0\x3c"s + mqtt_string(id) + rest,
          "\x10\0\4MQTT\x84\xc6\0\x3c"s + mqtt_string(id) + rest,
          "\x10\0\4MQTT\5\xc6\0\x3c"s + long_properties + mqtt_string(id) + "\2\1\1" + rest};
}

TEST(Mqtt, ATypeIsWrittenAsANameOrANumber) {
  EXPECT_EQ(probe::get("mqtt.type", "\xc0"), "12");
  EXPECT_EQ(probe::get("mqtt.type", ""), "(missing)");
  for (const char* written : {"PINGREQ", "pingreq", "12"}) EXPECT_EQ(probe::canonical("mqtt.type", written), "12");
  for (const char* written : {"PING", "0", "16"}) {
    EXPECT_THROW(find_field("mqtt.type")->canonical(written), std::invalid_argument);
  }
}

TEST(Mqtt, ReadsAndChangesAConnectOfEachVersion) {
  const std::string long_name(300, 'n');
  for (size_t version = 0; version < 4; ++version) {
    const std::string connect = mqtt_connects("meter", "ann")[version];
    EXPECT_EQ(probe::get("mqtt.client_id", connect), "meter");
    EXPECT_EQ(probe::get("mqtt.user", connect), "ann");
    EXPECT_EQ(probe::get("mqtt.topic", connect), "(missing)");
    EXPECT_EQ(probe::set("mqtt.client_id", connect, long_name), mqtt_connects(long_name, "ann")[version]);
    EXPECT_EQ(probe::set("mqtt.user", connect, ""), mqtt_connects("meter", "")[version]);
    EXPECT_EQ(probe::get("mqtt.user", connect + 'x'), "(missing)");
    for (size_t size = 0; size < connect.size(); ++size) {
      EXPECT_EQ(probe::get("mqtt.client_id", connect.substr(0, size)), "(missing)");
    }
  }
}

TEST(Mqtt, AddsAUser) {
  const std::string connect = "\x10\0\4MQTT\4\2\0\x3c\0\0"s;
  EXPECT_EQ(probe::get("mqtt.client_id", connect), "");
  EXPECT_EQ(probe::get("mqtt.user", connect), "(missing)");
  EXPECT_EQ(probe::set("mqtt.user", connect, "x"), "\x10\0\4MQTT\4\x82\0\x3c\0\0\0\1x"s);
  for (const std::string& user : {"\0"s, "\xff"s, "\xed\xa0\x80"s, std::string(65536, 'x')}) {
    EXPECT_EQ(probe::set("mqtt.user", connect, user), "(cannot carry)");
  }
}

TEST(Mqtt, ReadsAndChangesTheTopicOfAPublish) {
  const std::string publish = "\x32\0\3x/y\0\7payload"s;
  EXPECT_EQ(probe::get("mqtt.topic", publish), "x/y");
  EXPECT_EQ(probe::set("mqtt.topic", publish, "z"), "\x32\0\1z\0\7payload"s);
  EXPECT_EQ(probe::set("mqtt.user", publish, "z"), "(no place)");
  for (const char* topic : {"", "x/#", "+"}) EXPECT_EQ(probe::set("mqtt.topic", publish, topic), "(cannot carry)");
  for (const std::string& other : {publish.substr(0, 7), "\x36\0\1x\0\7"s, "\x30\0\0\3\x23\0\1payload"s}) {
    EXPECT_EQ(probe::get("mqtt.topic", other), "(missing)");
  }
}

TEST(Mqtt, TellsTheVersionOfASubscribeFromItsShape) {
  for (const std::string& properties : {""s, "\0"s, "\2\x0b\1"s}) {
    const std::string start = "\x82\0\1"s + properties;
    const std::string subscribe = start + "\0\3x/#\1\0\1y\0"s;
    EXPECT_EQ(probe::get("mqtt.topic", subscribe), "x/#");
    EXPECT_EQ(probe::set("mqtt.topic", subscribe, "+/z/#"), start + "\0\5+/z/#\1\0\1y\0"s);
    for (const char* filter : {"#/x", "x+", "+x"})
      EXPECT_EQ(probe::set("mqtt.topic", subscribe, filter), "(cannot carry)");
  }
}

TEST(Mqtt, SetsHoldInDamagedPackets) {
  std::vector<std::string> packets = mqtt_connects("meter", "ann");
  packets.insert(packets.end(), {"\x32\0\3x/y\0\7payload"s, "\x82\0\1\0\0\3x/#\1"s});
  probe::expect_sets_to_hold(packets, {{"mqtt.client_id", "id"}, {"mqtt.user", "bob"}, {"mqtt.topic", "t/u"}},
                             "\0\1\4\5\x80"s);
}

}  // namespace
}  // namespace culvert
