// Matching by field, no_reply, last_reply and keys, on shared connections.

#include <nlohmann/json.hpp>
#include <set>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

const std::string kByJsonId = "match: {field: json.id}";
const std::string kWithNotices = kByJsonId + ", no_reply: {json.id: {exists: false}}";

// The test plays the server, on the one shared connection.
class FieldMatch : public testing::Test {
 protected:
  void start(const std::string& options, const std::string& listener = "") {
    culvert_.configure(config_with(
        {.servers = {acceptor_.address()},
         .listener = listener,
         .pipeline = "[decode: line, forward: {to: pool, mode: multiplex, connections: 1, " + options + "}]"}));
    culvert_.start();
  }

  Socket client_sending(const std::string& lines) {
    Socket client = culvert_.connect();
    client.send(lines + "\n");
    return client;
  }

  static std::string id_of(const std::string& request) { return nlohmann::json::parse(request).at("id").dump(); }
  static std::string reply(const std::string& id, const std::string& result) {
    return R"({"id":)" + id + R"(,"r":")" + result + "\"}\n";
  }

  Acceptor acceptor_;
  Culvert culvert_;
};

TEST_F(FieldMatch, BrokenJsonDoesNotPassForANotification) {
  start(kWithNotices);
  EXPECT_EQ(client_sending(R"({"id":1,"method":oops})").wait_end(), End::fin);
  EXPECT_EQ(culvert_.close_reason(), "bad_frame");
  const Socket sound = client_sending("{}");
  EXPECT_EQ(acceptor_.accept().read_line(), "{}\n");
}

TEST_F(FieldMatch, ClientsWithOneIdGetTheirOwnRepliesInAnyOrder) {
  start(kByJsonId);
  Socket first = client_sending(R"({"id":1.0})");
  Socket link = acceptor_.accept();
  const std::string one = id_of(link.read_line());
  Socket second = client_sending(R"({"id":1.0})"
                                 "\n"
                                 R"({"id":"x"})");
  const std::string two = id_of(link.read_line());
  const std::string three = id_of(link.read_line());
  EXPECT_EQ(three.front(), '"');
  link.send(reply(three, "c") + reply("null", "stray") + reply(one, "a") + reply(one, "again") + reply(two, "b"));
  EXPECT_EQ(first.read_line(), reply("1.0", "a"));
  EXPECT_EQ(second.read_line(), reply("\"x\"", "c"));
  EXPECT_EQ(second.read_line(), reply("1.0", "b"));
  first.finish();
  EXPECT_EQ(first.read_all(), "");
}

TEST_F(FieldMatch, ARequestWithoutTheFieldClosesOnlyItsClient) {
  start(kWithNotices);
  Socket good = client_sending(R"({"id":1})");
  Socket link = acceptor_.accept();
  const std::string id = id_of(link.read_line());
  Socket bad = client_sending(R"([{"id":2}])"
                              "\n"
                              R"({"id":3})");
  EXPECT_EQ(bad.read_all(), "");
  bad.close();
  EXPECT_EQ(culvert_.close_reason(), "bad_frame");
  EXPECT_TRUE(culvert_.logs("JSON-RPC batch"));
  link.send(reply(id, "a"));
  EXPECT_EQ(good.read_line(), reply("1", "a"));
  EXPECT_TRUE(link.quiet());
}

TEST_F(FieldMatch, SuchARequestCanBeSkipped) {
  start(kByJsonId, "on_bad_frame: skip");
  Socket client = client_sending(
      "{}\n"
      R"({"id":1})");
  Socket link = acceptor_.accept();
  link.send(reply(id_of(link.read_line()), "a"));
  EXPECT_EQ(client.read_line(), reply("1", "a"));
}

TEST_F(FieldMatch, EqualValuesTakeTurnsAndOthersPassThem) {
  start("match: {field: json.id, rewrite: false}");
  Socket first = client_sending(R"({"id":1,"from":1})");
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read_line(), "{\"id\":1,\"from\":1}\n");
  Socket second = client_sending(R"({"id":1,"from":2})");
  EXPECT_TRUE(link.quiet());
  Socket third = client_sending(R"({"id":2})");
  ASSERT_EQ(link.read_line(), "{\"id\":2}\n");
  link.send(reply("1", "a"));
  ASSERT_EQ(link.read_line(), "{\"id\":1,\"from\":2}\n");
  link.send(reply("1", "b"));
  EXPECT_EQ(first.read_line(), reply("1", "a"));
  EXPECT_EQ(second.read_line(), reply("1", "b"));
}

TEST_F(FieldMatch, AValueThatTimedOutIsUsedAgainOnlyOnANewConnection) {
  start("match: {field: json.id, rewrite: false}, reply_timeout: 1s");
  Socket first = client_sending(R"({"id":1})");
  Socket link = acceptor_.accept();
  link.read_line();
  while (first.quiet(50ms)) link.send("{}\n");  // so that the server is not silent
  Socket second = client_sending(R"({"id":1})");
  EXPECT_EQ(link.read_all(), "");
  link.send(reply("1", "late"));
  link.close();
  Socket next = acceptor_.accept();
  next.send(reply(id_of(next.read_line()), "b"));
  EXPECT_EQ(second.read_line(), reply("1", "b"));
}

TEST_F(FieldMatch, ARetriedRequestKeepsItsClientsValue) {
  start(kByJsonId + ", retry: true");
  Socket client = client_sending(R"({"id":"mine"})");
  Socket link = acceptor_.accept();
  link.read_line();
  link.reset();
  Socket next = acceptor_.accept();
  next.send(reply(id_of(next.read_line()), "a"));
  EXPECT_EQ(client.read_line(), reply("\"mine\"", "a"));
}

TEST_F(FieldMatch, ANoticeTakesNoPlaceAndDoesNotHoldItsClient) {
  start(kWithNotices + ", max_in_flight: 1");
  Socket asker = client_sending(R"({"id":1})");
  Socket link = acceptor_.accept();
  link.read_line();
  Socket teller = client_sending(R"({"m":1})");
  teller.finish();
  EXPECT_EQ(link.read_line(), "{\"m\":1}\n");
  EXPECT_EQ(teller.wait_end(), End::fin);
  link.reset();
  EXPECT_TRUE(eventually([&] { return culvert_.status("/upstreams/pool/lost") == "2"; }));
}

TEST_F(FieldMatch, InOrderARequestMayGetNoReplyOrSeveral) {
  start("match: order, no_reply: {message: {prefix: tell}}, last_reply: {message: END}");
  Socket first = client_sending("tell\nlist");
  Socket link = acceptor_.accept();
  ASSERT_EQ(link.read(10), "tell\nlist\n");
  Socket second = client_sending("get");
  ASSERT_EQ(link.read_line(), "get\n");
  first.finish();
  link.send("a\nb\nEND\nc\nEND\n");
  EXPECT_EQ(first.read_all(), "a\nb\nEND\n");
  EXPECT_EQ(second.read(6), "c\nEND\n");
}

TEST_F(FieldMatch, RequestsInFlightLastThroughAnUpgrade) {
  start(kWithNotices + ", last_reply: {json.r: done}");
  Socket client = client_sending(R"({"id":"mine"})"
                                 "\n{}");
  Socket link = acceptor_.accept();
  const std::string id = id_of(link.read_line());
  ASSERT_EQ(link.read_line(), "{}\n");
  link.send(reply(id, "begun"));
  EXPECT_EQ(client.read_line(), reply("\"mine\"", "begun"));
  upgrade_fully(culvert_);
  client.finish();
  link.send(reply(id, "done"));
  EXPECT_EQ(client.read_all(), reply("\"mine\"", "done"));
}

TEST(FieldMatchLoad, ManyClientsOnSeveralWorkersGetOnlyTheirOwn) {
  Server server(echo);
  for (const std::string rewrite : {"true", "false"}) {
    const Culvert culvert(config_with({.servers = {server.address()},
                                       .pipeline = "[decode: line, fields: {tag: {bytes: 2}}, forward: {to: pool, "
                                                   "mode: multiplex, match: {field: tag, rewrite: " +
                                                   rewrite + "}}]"}));
    in_parallel(6, [&](int number) {
      std::string lines;
      for (int count = 0; count < 200; ++count)
        lines += "t" + std::to_string(count % 10) + " from " + std::to_string(number) + "\n";
      Socket client = culvert.connect();
      client.send(lines);
      client.finish();
      EXPECT_EQ(client.read_all(), lines);
    });
  }
}

TEST(MultiplexKeys, EachRequestGoesToItsKeysServerAndRepliesKeepTheirOrder) {
  Server a(answer_as("a"));
  Server b(answer_as("b"));
  const Culvert culvert(config_with({.servers = {a.address(), b.address()},
                                     .upstream = "balance: hash, key: message",
                                     .pipeline = lines_in_mode("multiplex")}));
  constexpr size_t kKeys = 64;
  Socket client = culvert.connect();
  client.send(numbered_lines(kKeys));
  std::set<char> servers;
  Socket other = culvert.connect();
  for (const std::string& key : lines_of(numbered_lines(kKeys))) {
    const std::string reply = client.read_line();
    ASSERT_EQ(lines_of(reply.substr(2)).at(0), key);
    EXPECT_EQ(other.ask(reply.substr(2)), reply);
    servers.insert(reply.front());
  }
  EXPECT_EQ(servers.size(), 2U);
}

TEST(MultiplexKeys, OneWayMessagesGoToTheirKeysServers) {
  Sink a;
  Sink b;
  const Culvert culvert(config_with({.servers = {a.address(), b.address()},
                                     .upstream = "balance: hash, key: message",
                                     .pipeline = "[decode: line, forward: {to: pool, mode: multiplex, match: none}]"}));
  Socket client = culvert.connect();
  client.send(numbered_lines(64) + numbered_lines(64));
  ASSERT_TRUE(eventually([&] { return a.line_count() + b.line_count() == 128; }));
  for (const Sink* sink : {&a, &b}) {
    const std::string all = sink->received();
    EXPECT_NE(all, "");
    EXPECT_EQ(all.substr(0, all.size() / 2), all.substr(all.size() / 2));
  }
}

}  // namespace
}  // namespace culvert::test
