#include "core/protocol/protocol.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string multiplexing(const std::string& framing, const std::string& options, const std::string& upstream = "") {
  return with_steps("decode: " + framing + ", forward: {to: u, mode: multiplex, " + options + "}", upstream);
}

FramingSpec decoder(const std::string& framing) {
  return route_in(with_steps("decode: " + framing + ", echo")).requests.decode.value();
}

FramingSpec generic_decoder(const std::string& framing) { return generic_form(decoder(framing), Direction::request); }

TEST(Pipelines, FramingOptions) {
  using Field = LengthFieldSpec;
  EXPECT_EQ(decoder("{length_field: {length_bytes: 2, offset: 1, adjustment: -3, byte_order: little, strip: 3, "
                    "max_length: 1KiB}}"),
            (FramingSpec{Field{1, 2, -3, Field::ByteOrder::little, Field::Format::binary, 3}, 1024}));
  EXPECT_EQ(decoder("{length_field: {length_bytes: 4, format: ASCII, zero: echo}}"),
            (FramingSpec{Field{.length_bytes = 4, .format = Field::Format::ascii, .zero = Field::Zero::echo}}));
  EXPECT_EQ(decoder("{delimiter: {start: '<', end: {hex: 1c 0d}}}"), (FramingSpec{DelimiterSpec{"<", "\x1c\r"}}));
  EXPECT_EQ(decoder("{line: {ending: crlf}}"), FramingSpec{LineSpec{LineSpec::Ending::crlf}});
  EXPECT_EQ(decoder("{fixed_length: {length: 3}}"), FramingSpec{FixedLengthSpec{3}});
  EXPECT_EQ(decoder("{varint: {offset: 0}}"), generic_decoder("Protobuf"));
  EXPECT_EQ(decoder("{json: }"), FramingSpec{ProtocolSpec{"json"}});
  EXPECT_EQ(generic_decoder("{kafka: {max_length: 1MB}}"), (FramingSpec{Field{.length_bytes = 4}, 1'000'000}));
}

TEST(Pipelines, FramingFaults) {
  const auto decoding = [](const std::string& framing) { return errors(with_steps("decode: " + framing + ", echo")); };
  EXPECT_THAT(decoding("length_field"), says(R"("length_bytes" is missing)"));
  EXPECT_THAT(decoding("{length_field: {length_bytes: 9}}"), says("from 1 to 8"));
  EXPECT_THAT(decoding("{length_field: {length_bytes: 4, max_length: 3}}"), says("max_length"));
  EXPECT_THAT(decoding("{modbus: {offset: 1}}"), says(R"(unknown key "offset")"));
  EXPECT_THAT(decoding("{line: {}, max_length: 9}"), says("stands beside"));
  EXPECT_THAT(decoding("raw"), says("encode only"));
  EXPECT_THAT(decoding(""), says("expected a framing"));
}

TEST(Pipelines, OrderOfSteps) {
  EXPECT_THAT(errors(with_steps("decode: line, drop: a, encode: json, forward: {to: u}")), IsEmpty());
  EXPECT_THAT(errors(with_steps("decode: line, drop: a, forward: {to: u}, encode: json")), IsEmpty());
  EXPECT_THAT(errors(with_steps("decode: line")), says("forward"));
  EXPECT_THAT(errors(with_steps("echo, decode: line")), says("first step"));
  EXPECT_THAT(errors(with_steps("decode: line, decode: line, echo")), says("only one decode"));
  EXPECT_THAT(errors(with_steps("decode: line, echo, drop: a")), says("no message gets here"));
  EXPECT_THAT(errors(with_steps("decode: line, echo, encode: line, encode: line")), says("only one encode"));
  EXPECT_THAT(errors(with_steps("echo, forward: {to: u}")), says("use copy"));
  EXPECT_THAT(errors(with_listener("pipeline: [echo], reply_pipeline: [echo]")), says("no place"));
}

TEST(Pipelines, WhatWorksOnMessagesNeedsDecode) {
  for (const char* steps :
       {"drop: a, echo", "keep: a, echo", "replace: {regex: a, with: ''}, echo", "rate_limit: {messages: 1}, echo",
        "echo, encode: line", "forward: {to: u, mode: spread}", "forward: {to: u, mode: multiplex, match: none}"}) {
    EXPECT_THAT(errors(with_steps(steps)), says("must start with decode")) << steps;
  }
  EXPECT_EQ(route_in(with_steps("rate_limit: {bytes: 1MB}, mirror: {to: u}, echo")).requests.stages.size(), 2);
}

TEST(Pipelines, StageFaults) {
  const auto staging = [](const std::string& stage) { return errors(with_steps("decode: line, " + stage + ", echo")); };
  EXPECT_THAT(staging("drop: '('"), says("drop: "));
  EXPECT_THAT(staging(R"(drop: "\bword")"), says("backspace"));
  EXPECT_THAT(load(with_steps(R"(decode: line, drop: "a\n", echo)")).warnings, says("ends in a line break"));
  EXPECT_THAT(staging("drop"), says("the value is missing"));
  EXPECT_THAT(staging(R"(replace: {regex: a, with: '\1'})"), says("group"));
  EXPECT_THAT(staging("replace: {regex: a, with: {hex: 5c 31}}"), IsEmpty());
  EXPECT_THAT(staging("rate_limit: {messages: 1, bytes: 1}"), says("either"));
  EXPECT_THAT(staging("rate_limit: {messages: 0}"), says("from 1"));
  EXPECT_THAT(staging("mirror: {to: nowhere}"), says("no upstream is named"));
}

TEST(Pipelines, RepliesMirrorRequestsUnlessGiven) {
  const std::string translating = "pipeline: [decode: dns, forward: {to: u}, encode: kafka]";
  const PipelineSpec mirrored = route_in(with_listener(translating)).replies;
  EXPECT_EQ(mirrored.decode, decoder("kafka"));
  EXPECT_EQ(mirrored.encode, decoder("dns"));
  EXPECT_FALSE(route_in(with_listener(translating + ", reply_pipeline: []")).replies.decode);
  EXPECT_EQ(route_in(with_listener(translating + ", reply_pipeline: [decode: line]")).replies.decode, decoder("line"));
  EXPECT_FALSE(route_in(with_steps("decode: line, forward: {to: u}")).replies.decode);
  EXPECT_EQ(route_in(with_steps("decode: line, forward: {to: u, mode: spread}")).replies.decode, decoder("line"));
}

TEST(Pipelines, WhatCannotRunBackwardsNeedsAReplyPipeline) {
  for (const std::string steps :
       {"decode: line, encode: raw", "decode: {length_field: {length_bytes: 2, offset: 1, strip: 3}}, encode: line"}) {
    const std::string pipeline = "pipeline: [" + steps + ", forward: {to: u}]";
    EXPECT_THAT(errors(with_listener(pipeline)), says("reply_pipeline"));
    EXPECT_THAT(errors(with_listener(pipeline + ", reply_pipeline: []")), IsEmpty());
  }
  EXPECT_THAT(errors(with_steps("decode: {length_field: {length_bytes: 2, strip: 2}}, encode: line, forward: {to: u}")),
              IsEmpty());
}

TEST(Pipelines, AnAddressMakesOneUpstream) {
  const Spec spec = load(with_steps("mirror: {to: DB.test:01}, forward: {to: db.test:1}"));
  EXPECT_EQ(spec.listeners[0]->fallback->outlets.at(0).upstream, "db.test:1");
  EXPECT_EQ(spec.listeners[0]->fallback->outlets.at(1).upstream, "db.test:1");
  ASSERT_EQ(spec.upstreams.size(), 2);
  EXPECT_EQ(spec.upstreams[0]->name, "db.test:1");
  EXPECT_EQ(spec.upstreams[0]->servers.at(0).address.to_string(), "db.test:1");
  EXPECT_THAT(errors(with_steps("forward: {to: 7001}")), says("127.0.0.1:7001"));
}

TEST(Pipelines, MessageKeysAreForEveryModeButNotForMirrors) {
  const std::string keyed = "balance: hash, key: {regex: a}";
  EXPECT_THAT(errors(with_steps("decode: line, forward: {to: u, mode: spread}", keyed)), IsEmpty());
  EXPECT_THAT(errors(with_steps("decode: line, forward: {to: u}", keyed)), IsEmpty());
  EXPECT_THAT(errors(multiplexing("line", "match: order", keyed)), IsEmpty());
  EXPECT_THAT(errors(with_steps("mirror: {to: u}, echo", keyed)), says("use copy"));
}

TEST(Multiplex, DefaultsFollowTheFraming) {
  const auto summary = [](const std::string& framing, const std::string& options) {
    const MultiplexSpec spec = route_in(multiplexing(framing, options)).outlets.at(0).multiplex;
    return std::vector<size_t>{spec.id.request_offset, spec.id.bytes, spec.id.reply_offset,
                               spec.connections.value_or(0), spec.max_in_flight};
  };
  EXPECT_THAT(summary("dns", "match: id"), ElementsAre(2, 2, 2, 0, 1024));
  EXPECT_THAT(summary("modbus", "match: id"), ElementsAre(0, 2, 0, 1, 1));
  EXPECT_THAT(summary("modbus", "match: id, connections: 2, max_in_flight: 3"), ElementsAre(0, 2, 0, 2, 3));
  EXPECT_THAT(summary("kafka", "match: {id: {offset: 8, bytes: 4, reply_offset: 4}}"), ElementsAre(8, 4, 4, 0, 1024));
  EXPECT_THAT(summary("line, encode: dns", "match: id"), ElementsAre(2, 2, 2, 0, 1024));
}

TEST(Multiplex, Faults) {
  EXPECT_THAT(errors(multiplexing("line", "")), says(R"(needs "match")"));
  EXPECT_THAT(errors(multiplexing("line", "match: order", "proxy_protocol: v2")), says("proxy_protocol"));
  EXPECT_THAT(errors(multiplexing("kafka", "match: id")), says("dns or modbus"));
  EXPECT_THAT(errors(multiplexing("dns", "match: {id: {offset: 2, bytes: 9}}")), says("from 1 to 8"));
  EXPECT_THAT(errors(multiplexing("dns", "match: {id: {offset: 1, bytes: 2}}")), says("overlaps"));
  EXPECT_THAT(errors(multiplexing("dns", "match: {id: {offset: 2, bytes: 2, reply_offset: 0}}")), says("overlaps"));
  EXPECT_THAT(errors(multiplexing("{fixed_length: {length: 3}}", "match: {id: {offset: 2, bytes: 2}}")),
              says("past the end"));
  EXPECT_THAT(errors(with_steps("decode: dns, forward: {to: u, match: id}")), says("only for mode: multiplex"));
  EXPECT_THAT(errors(with_listener("pipeline: [decode: dns, forward: {to: u, mode: multiplex, match: order}], "
                                   "reply_pipeline: []")),
              says("needs a decode"));
}

TEST(Pipelines, AnEchoedKeepAliveNeedsFramesTheOtherWay) {
  const std::string echoing = "decode: {length_field: {length_bytes: 2, zero: echo}}";
  const auto with = [](const std::string& requests, const std::string& replies) {
    return errors(with_listener("pipeline: [" + requests + "forward: {to: u}], reply_pipeline: [" + replies + "]"));
  };
  EXPECT_THAT(with(echoing + ", ", ""), says("could put an echo inside a reply"));
  EXPECT_THAT(with("", echoing), says("could put an echo inside a request"));
  EXPECT_THAT(with(echoing + ", ", "decode: line"), IsEmpty());
  EXPECT_THAT(errors(with_listener("pipeline: [" + echoing + ", echo], reply_pipeline: []")), IsEmpty());
}

TEST(Pipelines, ZeroHoldsForTheOtherSideUnlessThatHasItsOwn) {
  using enum LengthFieldSpec::Zero;
  const auto config = [](const std::string& client, const std::string& server) {
    return with_steps("decode: {length_field: {length_bytes: 4, " + client +
                      "}}, forward: {to: u}, encode: {length_field: {length_bytes: 2, " + server + "}}");
  };
  const auto zeros = [&](const std::string& client, const std::string& server) {
    const RouteSpec route = route_in(config(client, server));
    const auto zero = [](const auto& framing) {
      return std::get<LengthFieldSpec>(framing->format).zero.value_or(message);
    };
    return std::pair(zero(route.requests.decode), zero(route.replies.decode));
  };
  EXPECT_EQ(zeros("zero: echo", "zero_bytes: 4"), std::pair(echo, echo));
  EXPECT_EQ(zeros("", "zero: drop"), std::pair(drop, drop));
  EXPECT_EQ(zeros("zero: echo", "zero: message"), std::pair(echo, message));
  EXPECT_THAT(errors(config("", "zero_bytes: 4")), says("zero_bytes needs"));
  EXPECT_THAT(errors(config("zero: echo, zero_bytes: 3", "")), says("at least 4"));
}

TEST(Pipelines, SettingsForFramesNeedADecodeSomewhere) {
  for (const std::string setting : {"frame_timeout: 1s, ", "on_bad_frame: skip, "}) {
    EXPECT_THAT(errors(with_listener(setting + "pipeline: [echo]")), says("must start with decode"));
    EXPECT_THAT(errors(with_listener(setting + "pipeline: [decode: lime, echo]")), says("lime"));
    EXPECT_THAT(errors(with_listener(setting + "pipeline: [forward: {to: u}], reply_pipeline: [decode: line]")),
                IsEmpty());
  }
  EXPECT_THAT(errors(with_listener("frame_timeout: off, on_bad_frame: close, pipeline: [echo]")), IsEmpty());
}

}  // namespace
}  // namespace culvert::config
