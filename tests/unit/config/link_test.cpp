// An upstream's `link`, and what matching on a shared connection can test.

#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

const std::string kInOrder = "decode: line, forward: {to: u, mode: multiplex, match: order}";

std::string linked(const std::string& link, const std::string& steps = kInOrder) {
  return with_steps(steps, "link: {" + link + "}");
}

TEST(LinkSettings, AreRead) {
  const LoadedSpec spec = load(linked(R"(open: [{expect: '\x02hi'}, {send: {hex: "41 42"}, expect: OK}],
      heartbeat: {every: 3s, send: PING, expect: PONG}, max_requests: 5, max_age: 1h, idle_timeout: off,
      unsolicited: [{when: {message: TICK}, drop: true}, {when: {size: 4}, reply: "re %{message}"}])"));
  const LinkSpec& link = spec.upstreams.at(0)->link.value();
  EXPECT_THAT(link.open, ElementsAre(ExchangeSpec{{}, "\x02hi"}, ExchangeSpec{{{"AB"}}, "OK"}));
  EXPECT_EQ(link.heartbeat->every, 3s);
  EXPECT_THAT(link.unsolicited.at(0).reply, IsEmpty());
  EXPECT_EQ(link.unsolicited.at(1).reply.at(0).field, "message");
  EXPECT_EQ(link.max_requests, 5U);
  EXPECT_EQ(link.max_age, 1h);
  EXPECT_EQ(link.idle_timeout, kOff);
  EXPECT_THAT(spec.warnings, IsEmpty());
}

TEST(LinkSettings, MistakesAreNamed) {
  EXPECT_THAT(errors(linked("open: [{}]")), says("or both"));
  EXPECT_THAT(errors(linked("heartbeat: {send: PING}")), says("every"));
  EXPECT_THAT(errors(linked("unsolicited: [{when: {size: 1}}]")), says("either"));
  EXPECT_THAT(errors(linked("unsolicited: [{when: {size: 1}, reply: x, drop: true}]")), says("either"));
  EXPECT_THAT(errors(linked("open: [{expect: '%{size}'}]")), says("cannot name a field"));
  EXPECT_THAT(errors(linked(R"(open: [{send: "LOGIN\n", expect: OK}])")), says("without its framing"));
}

TEST(LinkSettings, EachPipelineMustHaveItsFields) {
  const std::string rule = "unsolicited: [{when: {kind: x}, drop: true}]";
  EXPECT_THAT(errors(linked(rule)), says(R"(the link of "u" names an unknown field "kind")"));
  EXPECT_THAT(
      errors(linked(rule, "decode: line, fields: {kind: {bytes: 1}}, forward: {to: u, mode: spread, match: none}")),
      IsEmpty());
}

TEST(LinkSettings, WarnWhereTheyCannotWork) {
  for (const char* steps : {"forward: {to: u}", "decode: line, forward: {to: u, mode: spread}"}) {
    EXPECT_THAT(load(linked("max_age: 1h", steps)).warnings, says("shared connections"));
  }
  EXPECT_THAT(load(linked("heartbeat: {every: 1s, send: PING}")).warnings, says("a client may get that"));
}

TEST(LinkSettings, AHeartbeatLetsSpreadHaveAReplyTimeout) {
  const std::string steps = "decode: line, forward: {to: u, mode: spread, match: none, reply_timeout: 2s}";
  EXPECT_EQ(route_in(linked("heartbeat: {every: 1s, send: a, expect: b}", steps)).outlets.at(0).multiplex.reply_timeout,
            2s);
  EXPECT_THAT(errors(linked("max_age: 1h", steps)), says("link.heartbeat"));
}

TEST(SharedMatching, TestsOnlyTheMessage) {
  const auto with = [](const std::string& options) {
    return errors(with_steps("decode: line, forward: {to: u, mode: multiplex, " + options + "}"));
  };
  EXPECT_THAT(with("match: order, no_reply: {client.port: 1}"), says("no part of a message"));
  EXPECT_THAT(with("match: {field: client.ip, rewrite: false}"), says("no part of a message"));
  EXPECT_THAT(with("match: order, last_reply: {chance: 5%}"), says("chance"));
}

}  // namespace
}  // namespace culvert::config
