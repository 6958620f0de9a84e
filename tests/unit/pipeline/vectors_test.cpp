#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

using Json = nlohmann::json;

std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2) bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return bytes;
}

FramingSpec length_field_of(const Json& options) {
  using Format = LengthFieldSpec::Format;
  using ByteOrder = LengthFieldSpec::ByteOrder;
  const std::map<std::string, Format> formats{
      {"binary", Format::binary}, {"ascii", Format::ascii}, {"hex", Format::hex}, {"bcd", Format::bcd}};
  LengthFieldSpec spec{.offset = options.value("offset", size_t{0}),
                       .length_bytes = options.at("length_bytes"),
                       .adjustment = options.value("adjustment", 0),
                       .byte_order = options.value("byte_order", "big") == "big" ? ByteOrder::big : ByteOrder::little,
                       .format = formats.at(options.value("format", "binary"))};
  if (options.contains("strip")) spec.strip = options.at("strip").get<size_t>();
  return {spec, options.value("max_length", 16 * kMiB)};
}

FramingSpec framing_of(const Json& framing) {
  if (framing == "line") return kLines;
  if (framing == "json") return {ProtocolSpec{"json"}};
  if (framing == "syslog") return {ProtocolSpec{"syslog"}};
  if (framing.is_string()) return protocol(framing.get<std::string>());
  if (framing.contains("fixed_length")) return {FixedLengthSpec{framing["fixed_length"].at("length")}};
  if (framing.contains("delimiter")) return {DelimiterSpec{.end = from_hex(framing["delimiter"].at("end").at("hex"))}};
  return length_field_of(framing.at("length_field"));
}

TEST(FramingVectors, HoldAtEverySplit) {
  const Json vectors = Json::parse(std::ifstream(CULVERT_SOURCE_DIR "/tests/framing-vectors.json")).at("vectors");
  ASSERT_FALSE(vectors.empty());
  for (const Json& vector : vectors) {
    SCOPED_TRACE(vector.at("name").get<std::string>());
    const FramingSpec framing = framing_of(vector.at("framing"));
    validate(framing);
    const std::string input = from_hex(vector.at("input"));
    Strings messages;
    for (const Json& message : vector.at("messages")) messages.push_back(from_hex(message));

    const Outcome outcome = run_split({.decode = framing}, input);
    EXPECT_EQ(outcome.messages, messages);
    EXPECT_EQ(outcome.bad_at.has_value(), vector.contains("bad_frame_at"));
    EXPECT_EQ(outcome.bad_at.value_or(0), vector.value("bad_frame_at", uint64_t{0}));
    if (!vector.value("encodes_back", false)) continue;
    EXPECT_EQ(outcome.wire, input);
    EXPECT_EQ(encode_all(framing, messages).wire, input);
    EXPECT_EQ(run_split({.decode = framing, .encode = framing}, input).wire, input);
  }
}

}  // namespace
}  // namespace culvert::test
