#include "tests/support/harness.h"

namespace culvert::test {
namespace {

TEST(AccessLog, DescribesAConnectionThatEnded) {
  const Server server(answer_as("a"));
  const Culvert culvert(
      config_with({.servers = {server.address()}, .pipeline = "[decode: line, forward: {to: pool}, encode: line]"}));
  Socket client = culvert.connect();
  client.send("one\ntwo\n");
  client.finish();
  EXPECT_EQ(client.read_all(), "a one\na two\n");

  Fields entry = culvert.access_entry();
  EXPECT_EQ(entry.erase("id"), 1);
  EXPECT_EQ(entry.erase("duration"), 1);
  for (const auto& [name, value] : Fields{{"client", client.local_address()},
                                          {"listener", "main"},
                                          {"server", server.address()},
                                          {"request_bytes", "8"},
                                          {"request_messages", "2"},
                                          {"reply_bytes", "12"},
                                          {"reply_messages", "2"},
                                          {"closed_by", "client"},
                                          {"reason", "closed"}}) {
    EXPECT_EQ(entry[name], value) << name;
  }
}

TEST(AccessLog, NamesTheServerWhenItClosedFirst) {
  const Server server([](Socket& socket) { socket.send("bye"); });
  const Culvert culvert(config_with({.servers = {server.address()}}));
  EXPECT_EQ(culvert.connect().read_all(), "bye");
  EXPECT_EQ(culvert.access_entry()["closed_by"], "server");
}

TEST(AccessLog, HasOneLineWithAnIdOfItsOwnForEachConnection) {
  const Server server(answer_as("a"));
  Culvert culvert(config_with({.servers = {server.address()}}));
  in_parallel(4, [&](int) { tally(culvert, 25); });
  ASSERT_EQ(culvert.stop(), 0);
  Tally ids;
  for (Fields& entry : culvert.access_log()) EXPECT_EQ(++ids[entry["id"]], 1);
  EXPECT_EQ(ids.size(), 100);
}

TEST(AccessLog, IsTextByDefault) {
  const Culvert culvert(config_with({.pipeline = "[echo]", .top = "log: {level: info}"}));
  EXPECT_EQ(culvert.connect().ask("hello\n"), "hello\n");
  ASSERT_TRUE(culvert.logs("reason=closed"));
  EXPECT_CONTAINS(culvert.log(), "listener=main");
}

TEST(AccessLog, WhenOffLeavesOnlyAWarningForAFault) {
  Culvert culvert(config_with({.pipeline = "[decode: {line: {max_length: 8}}, echo]", .top = "log: {access: false}"}));
  EXPECT_EQ(culvert.connect().ask("hello\n"), "hello\n");
  EXPECT_EQ(culvert.connect().ask("far too long a line\n"), "");
  ASSERT_EQ(culvert.stop(), 0);
  EXPECT_EQ(occurrences(culvert.log(), "reason=closed"), 0);
  EXPECT_EQ(occurrences(culvert.log(), "bad_frame"), 1);
}

TEST(AccessLog, QuotesNoPayloadEvenAtDebugLevel) {
  Culvert culvert(R"(
log: {level: debug}
listeners:
  json: {listen: @json, pipeline: [decode: json, echo]}
  line: {listen: @line, pipeline: [decode: {line: {max_length: 8}}, echo]}
  ascii: {listen: @ascii, pipeline: [decode: {length_field: {length_bytes: 6, format: ascii}}, echo]}
  header: {listen: @header, proxy_protocol: {trusted: [127.0.0.1]}, pipeline: [echo]}
  route: {listen: @route, routes: [{prefix: other, pipeline: [echo]}]})");
  for (const char* listener : {"json", "line", "ascii", "header", "route"}) {
    EXPECT_EQ(culvert.connect(listener).ask("SECRET SECRET SECRET\r\n"), "") << listener;
  }
  ASSERT_EQ(culvert.stop(), 0);
  EXPECT_FALSE(contains(culvert.log(), "SECRET"));
}

}  // namespace
}  // namespace culvert::test
