#include "core/protocol/mqtt/fields.h"

#include <fmt/format.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/locale/utf.hpp>
#include <stdexcept>

#include "core/framing/wire_reader.h"

// A message is a packet less its remaining length. A string follows its size, of two bytes.
//
//   CONNECT    | type | protocol | level | flags | keep-alive (2) | properties* | client id | will | user | password |
//   PUBLISH    | type and QoS | topic | packet id (2), unless QoS is 0 | properties* | payload |
//   SUBSCRIBE  | type | packet id (2) | properties* | filter | options | more filters and options |
//
// * in version 5 only

namespace culvert {
namespace {

constexpr auto kMqttTypes = std::to_array<std::string_view>({"CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC",
                                                             "PUBREL", "PUBCOMP", "SUBSCRIBE", "SUBACK", "UNSUBSCRIBE",
                                                             "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH"});
constexpr size_t kMqttConnect = 0x10;
constexpr size_t kMqttPublish = 0x30;
constexpr size_t kMqttSubscribe = 0x80;
constexpr size_t kMqttHasUser = 0x80;
constexpr size_t kMqttHasPassword = 0x40;
constexpr size_t kMqttHasWill = 0x04;

size_t mqtt_type_bits(Bytes message) { return message.empty() ? 0 : message[0] & 0xf0; }

void skip_mqtt_properties(WireReader& reader) {
  size_t size = 0;
  for (size_t shift = 0; shift < 28; shift += 7) {
    const size_t byte = reader.number(1);
    size |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      reader.take(size);
      return;
    }
  }
  reader.take(Bytes::npos);  // a size of five bytes is malformed
}

struct MqttConnect {
  size_t flags_at = 0;
  Bytes client_id{};
  Bytes user{};  // if there is none, empty and where it would go
  bool has_user = false;
};

std::optional<MqttConnect> mqtt_connect(Bytes message) {
  WireReader reader(message);
  if (reader.number(1) != kMqttConnect) return std::nullopt;
  const Bytes protocol = reader.counted(2);
  const size_t level = reader.number(1) & 0x7f;  // Mosquitto's bridges set the top bit
  if (level < 3 || level > 5 || protocol != (level == 3 ? "MQIsdp" : "MQTT")) return std::nullopt;
  const size_t flags = reader.number(1);
  reader.take(2);
  if (level == 5) skip_mqtt_properties(reader);
  MqttConnect connect{.flags_at = 4 + protocol.size(), .client_id = reader.counted(2)};
  if ((flags & kMqttHasWill) != 0) {
    if (level == 5) skip_mqtt_properties(reader);
    reader.counted(2);
    reader.counted(2);
  }
  connect.has_user = (flags & kMqttHasUser) != 0;
  connect.user = connect.has_user ? reader.counted(2) : reader.take(0);
  if ((flags & kMqttHasPassword) != 0) reader.counted(2);
  return reader.ended_exactly() ? std::optional(connect) : std::nullopt;
}

std::optional<Bytes> first_mqtt_filter(Bytes message, bool has_properties) {
  WireReader reader(message);
  reader.take(3);
  if (has_properties) skip_mqtt_properties(reader);
  std::optional<Bytes> first;
  while (!reader.empty()) {
    const Bytes filter = reader.counted(2);
    reader.take(1);
    if (filter.empty() || reader.overran() || filter.find('\0') != Bytes::npos) return std::nullopt;
    if (!first) first = filter;
  }
  return first;
}

std::optional<Bytes> mqtt_topic(Bytes message) {
  if (mqtt_type_bits(message) == kMqttSubscribe) {
    // Only the session knows the version, but hardly any packet is well-formed in both.
    const std::optional<Bytes> in_3 = first_mqtt_filter(message, false);
    const std::optional<Bytes> in_5 = first_mqtt_filter(message, true);
    if (in_3 && in_5) return std::nullopt;
    return in_3 ? in_3 : in_5;
  }
  if (mqtt_type_bits(message) != kMqttPublish) return std::nullopt;
  WireReader reader(message);
  const size_t qos = reader.number(1) >> 1 & 3;
  const Bytes topic = reader.counted(2);
  if (qos > 0) reader.take(2);
  // An empty one stands for an alias, whose topic is not in the packet.
  return qos == 3 || topic.empty() || reader.overran() ? std::nullopt : std::optional(topic);
}

bool is_mqtt_string(Bytes text) {
  namespace utf = boost::locale::utf;
  if (text.size() > 0xffff) return false;
  for (const char* at = text.begin(); at != text.end();) {
    const utf::code_point point = utf::utf_traits<char>::decode(at, text.end());
    if (point == 0 || !utf::is_valid_codepoint(point)) return false;
  }
  return true;
}

// In a filter, a wildcard is a whole level, and # is the last.
bool is_mqtt_topic(Bytes topic, bool is_filter) {
  for (size_t at = topic.find_first_of("+#"); at != Bytes::npos; at = topic.find_first_of("+#", at + 1)) {
    const bool starts_level = at == 0 || topic[at - 1] == '/';
    const bool ends_level = at + 1 == topic.size() || (topic[at] == '+' && topic[at + 1] == '/');
    if (!is_filter || !starts_level || !ends_level) return false;
  }
  return !topic.empty();
}

// Puts a string in place of `old`, whose size is before it unless it is absent.
SetResult put_mqtt_string(Bytes message, Bytes old, bool is_absent, Bytes text, std::string& out) {
  if (!is_mqtt_string(text)) return SetResult::cannot_carry;
  const auto start = static_cast<size_t>(old.data() - message.data());
  out += message.substr(0, is_absent ? start : start - 2);
  out += {static_cast<char>(text.size() >> 8), static_cast<char>(text.size())};
  out += text;
  out += message.substr(start + old.size());
  return SetResult::done;
}

class MqttType final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    const size_t type = mqtt_type_bits(message) >> 4;
    return type == 0 ? FieldValue() : FieldValue::number(type, context.scratch);
  }

  std::string canonical(Bytes written) const override {
    const std::optional<uint64_t> number = whole_number(FieldValue::text(written), kMqttTypes.size());
    for (size_t type = 1; type <= kMqttTypes.size(); ++type) {
      if (number == type || boost::iequals(written, kMqttTypes[type - 1])) return std::to_string(type);
    }
    throw std::invalid_argument(
        fmt::format("expected a number from 1 to 15, or one of {}", fmt::join(kMqttTypes, ", ")));
  }

  FieldTraits traits() const override { return {.is_number = true}; }
};

class MqttClientId final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<MqttConnect> connect = mqtt_connect(message);
    return connect ? FieldValue::text(connect->client_id) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<MqttConnect> connect = mqtt_connect(message);
    return connect ? put_mqtt_string(message, connect->client_id, false, value.bytes, out) : SetResult::no_place;
  }

  FieldTraits traits() const override { return {.can_be_set = true}; }
};

class MqttUser final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<MqttConnect> connect = mqtt_connect(message);
    return connect && connect->has_user ? FieldValue::text(connect->user) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<MqttConnect> connect = mqtt_connect(message);
    if (!connect) return SetResult::no_place;
    const SetResult result = put_mqtt_string(message, connect->user, !connect->has_user, value.bytes, out);
    if (result == SetResult::done) out[connect->flags_at] |= static_cast<char>(kMqttHasUser);
    return result;
  }

  FieldTraits traits() const override { return {.can_be_set = true}; }
};

class MqttTopic final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<Bytes> topic = mqtt_topic(message);
    return topic ? FieldValue::text(*topic) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<Bytes> topic = mqtt_topic(message);
    if (!topic) return SetResult::no_place;
    if (!is_mqtt_topic(value.bytes, mqtt_type_bits(message) == kMqttSubscribe)) return SetResult::cannot_carry;
    return put_mqtt_string(message, *topic, false, value.bytes, out);
  }

  FieldTraits traits() const override { return {.can_be_set = true}; }
};

}  // namespace

std::unique_ptr<const Field> mqtt_field(std::string_view name) {
  if (name == "type") return std::make_unique<MqttType>();
  if (name == "client_id") return std::make_unique<MqttClientId>();
  if (name == "user") return std::make_unique<MqttUser>();
  if (name == "topic") return std::make_unique<MqttTopic>();
  return nullptr;
}

}  // namespace culvert
