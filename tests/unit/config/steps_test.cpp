#include "tests/unit/config/steps.h"

namespace culvert::config {
namespace {

std::string after_set(const std::string& framing, const std::string& assignments, Bytes input) {
  return StepRun("decode: " + framing +
                 ", fields: {word: {regex: '^\\w+'}, part: {split: '|', index: 1}, "
                 "pair: {bytes: 2}}, set: " +
                 assignments + ", " + to_port(1))(input);
}

TEST(Steps, AMessageGoesDownTheListUntilOneEndsItsWay) {
  StepRun run(
      "decode: line, {when: {message: d}, drop: true}, {when: {message: p}, reply: pong}, "
      "{when: {message: [c, f]}, copy: {to: '127.0.0.1:3'}}, {when: {message: f}, " +
      to_port(2) +
      "}, "
      "{when: {message: q}, close: true}, " +
      to_port(1));
  EXPECT_EQ(run("d\np\r\nc\nf\nx\nq\nx\n"), "dropped,client pong\r\n,3 c\n,1 c\n,3 f\n,2 f\n,1 x\n,closed,");
  EXPECT_EQ(run.result.end, ClientEnd::close);
}

TEST(Steps, ThoseThatSayTheSameShareAnOutletAndTheLastHasTheFirst) {
  const RouteSpec route =
      route_in(with_steps("decode: line, {when: {size: 1}, " + to_port(2) + "}, {when: {size: 2}, " + to_port(1) +
                          "}, {when: {size: 3}, " + to_port(2) + "}, " + to_port(1)));
  ASSERT_EQ(route.outlets.size(), 2);
  EXPECT_EQ(route.outlets[0].upstream, "127.0.0.1:1");
  EXPECT_EQ(route.replies.decode, route.requests.decode) << "two servers' replies must not run into each other";
}

TEST(Steps, OnlyAnUnquotedTrueDropsEverything) {
  EXPECT_EQ(StepRun("decode: line, drop: true")("a\n"), "dropped,");
  EXPECT_EQ(StepRun("decode: line, drop: 'true', " + to_port(1))("a\nit is true\n"), "1 a\n,dropped,");
}

TEST(Steps, KeepTheirMeaningInAnExcerpt) {
  const LoadedSpec spec =
      load(with_steps("decode: json, {when: {json.a: True}, drop: true}, drop: 'true', set: {json.a: 1, json.b: '1', "
                      "json.c: false}, echo"));
  const ListenerSpec& listener = *spec.listeners.front();
  const LoadedSpec again = load_excerpt(excerpt("a", listener.connection, listener.fallback.value(), {}));
  EXPECT_EQ(again.listeners.front()->fallback.value().requests, listener.fallback.value().requests);
}

TEST(Steps, AreRefusedInAnOrderThatLosesOrHidesMessages) {
  const auto mistake = [](const std::string& steps) { return errors(with_steps("decode: line, " + steps)); };
  EXPECT_THAT(mistake("{when: {size: 1}, forward: {to: u}}"), says(R"(must have no "when")"));
  EXPECT_THAT(mistake("forward: {to: u}, {when: {size: 1}, drop: true}"), says("no message gets here"));
  EXPECT_THAT(mistake("reply: a, forward: {to: u}"), says("no message gets here"));
  EXPECT_THAT(mistake("{when: {size: 1}, encode: json}, echo"), says("cannot stand beside"));
  EXPECT_THAT(mistake("{when: {size: 1}}, echo"), says("needs a step beside it"));
  EXPECT_THAT(mistake("{wen: {size: 1}, drop: true}, echo"), says(R"(did you mean "when")"));
  EXPECT_THAT(mistake("reject: true"), says("modbus"));
  EXPECT_THAT(
      errors(with_listener("pipeline: [decode: line, forward: {to: u}], reply_pipeline: [decode: line, reply: a]")),
      says("no place in a reply_pipeline"));
}

TEST(Steps, NeedADecodeOnlyToLookInsideOrToPartAStream) {
  EXPECT_THAT(errors(with_steps(
                  "{when: {client.ip: 10.0.0.0/8, chance: 1%}, delay: 1s}, {when: {chance: 1%}, close: reset}, echo")),
              IsEmpty());
  for (const char* step : {"{when: {size: 1}, delay: 1s}", "{when: {chance: 1%}, forward: {to: u}}", "copy: {to: u}"}) {
    EXPECT_THAT(errors(with_steps(step + ", echo"s)), says("must start with decode")) << step;
  }
}

TEST(Templates, HaveFieldsEscapesAndLiteralBraces) {
  EXPECT_EQ(
      after_set("line", R"({message: '%{word}@%{client.ip} %%{a} \x41\xff\xg 100% [%{json.none}]'})", "hi there\n"),
      "1 hi@10.1.2.3 %{a} A\xff\\xg 100% []\n,");
  EXPECT_EQ(after_set("line", "{message: {hex: '25 7b 7d'}}", "a\n"), "1 %{}\n,");
  EXPECT_THAT(after_set("line", "{message: '%{time}'}", "a\n"),
              testing::MatchesRegex("1 2[0-9]{3}-[01][0-9]-[0-3][0-9]T[0-9:]{8}\\.[0-9]{3}Z\n,"));
  EXPECT_EQ(StepRun(R"(decode: line, replace: {regex: a, with: '\x00\\x41'}, )" + to_port(1))("a\n"), "1 \0\\x41\n,"s);
  EXPECT_THAT(errors(with_steps("decode: line, reply: '%{size'")), says("never closed"));
  EXPECT_THAT(errors(with_steps("decode: line, reply: '%{client.pi}'")), says(R"(did you mean "client.ip")"));
}

TEST(Templates, KeepAClientsTextAsText) {
  const std::string hostile = R"({"id":"\",\"admin\":true,\"x\":\"\n"})"
                              "\n";
  for (const char* framing : {"json", "line"}) {
    StepRun run("decode: "s + framing + R"(, reply: '{"a":"<%{json.id}>","id":%{json.id}}')");
    EXPECT_EQ(run(hostile), R"(client {"a":"<\",\"admin\":true,\"x\":\"\n>","id":"\",\"admin\":true,\"x\":\"\n"})"
                            "\n,");
    EXPECT_EQ(run("{\"id\":7}\n"), "client {\"a\":\"<7>\",\"id\":7}\n,");
  }
  EXPECT_THAT(StepRun("decode: line, reply: 'ok %{json.id}'")(hostile), HasSubstr("bad: "));
  EXPECT_EQ(after_set("json", R"({message: '{"event":%{message}}'})", "[1]\n"), "1 {\"event\":[1]}\n,");
  EXPECT_EQ(after_set("line", R"({message: '{"text":"%{message}"}'})", "a\"\n"), "1 {\"text\":\"a\\\"\"}\n,");
}

TEST(Set, AddsJsonMembersOfTheTypeThatTheFileGives) {
  EXPECT_EQ(
      after_set("json", "{json.a: 1.50, json.b: '1', json.c: TRUE, json.d: no, json.e.f: '%{json.a}'}", "{\"a\":0}\n"),
      R"(1 {"a":1.50,"b":"1","c":true,"d":"no","e":{"f":"0"}})"
      "\n,");
}

TEST(Set, KeepsLengthsRight) {
  EXPECT_EQ(after_set("syslog", "{syslog.host: '%{client.ip}'}", "26 <14>Jan  2 08:00:00 h a: t"),
            "1 33 <14>Jan  2 08:00:00 10.1.2.3 a: t,");
  EXPECT_EQ(after_set("{length_field: {length_bytes: 1}}", "{part: long}", "\5a|b|c"), "1 \10a|long|c,");
}

TEST(Set, PassesAndCountsAMessageWithNoPlaceButRefusesAValueThatDoesNotFit) {
  StepRun run("decode: line, set: {json.a: 1, json.b: 2}, " + to_port(1));
  EXPECT_EQ(run("text\n"), "1 text\n,");
  EXPECT_EQ(run.result.unset, 1);
  for (const char* assignment : {"{part: 'a|b'}", "{pair: abc}", "{syslog.severity: '%{part}'}"}) {
    EXPECT_THAT(after_set("line", assignment, "<1>a|b\n"),
                testing::MatchesRegex("bad: step 3 gives [a-z.]+ a value that it cannot hold"));
  }
  EXPECT_THAT(after_set("{line: {max_length: 9}}", "{message: '%{message}%{message}'}", "12345\n"),
              HasSubstr("max_length"));
  EXPECT_THAT(errors(with_steps("decode: line, set: {size: 1}, echo")), says("cannot be set"));
  EXPECT_THAT(errors(with_steps("decode: line, set: {message: a, json.a: 1}, echo")), says("a step of its own"));
}

TEST(Set, DoesNotLetAValueRunIntoTheNextSeparator) {
  StepRun run("decode: line, fields: {a: {split: '||', index: 0}, b: {split: '||', index: 1}}, set: {a: '%{b}'}, " +
              to_port(1));
  EXPECT_EQ(run("x|||y\n"), "1 |y|||y\n,");
  EXPECT_THAT(run("x||y|\n"), StartsWith("bad: "));
}

TEST(Templates, AreEscapedForWhatTheyAreWrittenIn) {
  EXPECT_EQ(StepRun(R"(decode: json, reply: '{"id":%{json.id},"s":"%{json.id}"}')")("{}"),
            "client {\"id\":null,\"s\":\"\"}\n,");
  EXPECT_EQ(after_set("syslog", R"({syslog.text: '@cee: {"t":"%{syslog.text}"}'})", "<13>a: x\",\"y\n"),
            R"(1 <13>a: @cee: {"t":"x\",\"y"})"
            "\n,");
  const Bytes request = "*2\r\n$3\r\nGET\r\n$6\r\na b\r\n+\r\n";
  EXPECT_EQ(after_set("redis", R"({message: "INCR seen:%{redis.key}\r\n"})", request),
            R"(1 INCR seen:"a\x20b\x0d\x0a+")"
            "\r\n,");
  EXPECT_EQ(StepRun(R"(decode: redis, reply: "*2\r\n+%{redis.key}\r\n+x\r\n")")(request),
            "client *2\r\n+a b  +\r\n+x\r\n,");
}

TEST(Steps, ThatCouldNeverWorkAreRefusedOrWarnedOf) {
  EXPECT_THAT(errors(with_steps("decode: syslog, set: {syslog.severity: warnign}, echo")), says("warning"));
  EXPECT_THAT(errors(with_steps("decode: modbus, set: {modbus.unit: 300}, echo")), says("0 to 255"));
  EXPECT_THAT(errors(with_steps(R"(decode: line, reply: "PONG\n")")), says("frames this message itself"));
  EXPECT_THAT(errors(with_steps("decode: redis, reject: no")), says("cannot be switched off"));
  EXPECT_THAT(errors(with_steps("{when: {client.ip: 10.0.0.0/8}, close: true}, echo")), says("use deny"));
  EXPECT_THAT(load(with_steps("decode: line, drop: yes, echo")).warnings, says("this is a regex"));
  EXPECT_THAT(load(with_steps("decode: line, reply: '%{json.a[0]}'")).warnings, says("json.items.0"));
}

TEST(Reject, AnswersTheRequestAsTheClientSentIt) {
  StepRun run("decode: modbus, set: {modbus.unit: 9}, {when: {modbus.is_write: true}, reject: true}, " + to_port(1));
  EXPECT_EQ(run("id\0\0\0\6\1\6\0\1\0\2"s), "client id\0\0\0\3\1\x86\1,"s);
  EXPECT_EQ(run("id\0\0\0\6\1\3\0\1\0\2"s), "1 id\0\0\0\6\x09\3\0\1\0\2,"s);
  EXPECT_THAT(run("id\0\0\0\1\1"s), StartsWith("bad: step 3 rejects"));
}

TEST(Forward, AKeyMustBeAFieldOfEachPipelineThatUsesIt) {
  const std::string keyed = "balance: hash, key: device";
  EXPECT_TRUE(route_in(with_steps("decode: line, fields: {device: {bytes: 2}}, forward: {to: u}", keyed))
                  .outlets.front()
                  .is_keyed);
  EXPECT_THAT(errors(with_steps("decode: line, fields: {devise: {bytes: 2}}, forward: {to: u}", keyed)),
              says(R"(did you mean "devise")"));
  EXPECT_THAT(errors(with_steps("forward: {to: u}", "balance: hash, key: json.id")), says("must start with decode"));
  EXPECT_THAT(errors(with_upstream("balance: hash, key: mqtt.clientid")), says(R"(did you mean "mqtt.client_id")"));
}

TEST(Forward, MatchFollowsTheProtocolWhereItIsLeftOut) {
  const auto match = [](const std::string& steps) { return route_in(with_steps(steps)).outlets.back().match; };
  EXPECT_EQ(match("decode: dns, forward: {to: u, mode: multiplex}"), Match::id);
  EXPECT_EQ(match("decode: redis, forward: {to: u}"), Match::order);
  EXPECT_EQ(match("decode: line, copy: {to: u, mode: spread}, echo"), Match::none);
  EXPECT_EQ(match("decode: modbus, copy: {to: u, mode: multiplex}, echo"), Match::id);
}

}  // namespace
}  // namespace culvert::config
