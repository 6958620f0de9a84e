#include <gtest/gtest.h>

#include <array>

#include "core/protocol/redis/arguments.h"
#include "core/protocol/redis/session.h"

namespace culvert::redis {
namespace {

// A key's shard is its first letter.
struct LetterShards final : Shards {
  Id of(Bytes key) const override { return key.at(0); }
  Id first() const override { return 'a'; }
  Id first_up() const override { return 'b'; }
};

// The commands in these bytes, as words.
std::string words_in(Bytes wire) {
  std::string words;
  while (!wire.empty()) {
    Arguments arguments = Arguments::of_frame(wire);
    while (const std::optional<Argument> argument = arguments.next()) {
      words.append(" ").append(argument->text);
      wire = {argument->wire.end(), wire.end()};
    }
  }
  return words;
}

// The session is saved and loaded after each step at which it could be, so every test is one of the hand-over too.
class RedisSessionTest : public testing::Test {
 protected:
  // Says what becomes of an inline command: the kind, the shard, and a reply's first word or all that is sent.
  std::string send(const std::string& command) {
    constexpr std::array kKinds{"wait", "skip", "shared", "login", "split", "own", "new", "answer", "logout", "quit"};
    const Dispatch next = session_->dispatch(command.empty() ? "" : command + "\r\n", situation_);
    std::string told = kKinds.at(static_cast<size_t>(next.kind));
    if (next.shard != Shards::kAny) told += {'@', static_cast<char>(next.shard)};
    for (const Dispatch::Part& part : next.parts) told += words_in(part.bytes);
    told += next.kind < Dispatch::Kind::answer
                ? words_in(next.bytes)
                : " " + std::string(next.bytes.substr(0, next.bytes.find_first_of(" \r")));
    if (next.kind != Dispatch::Kind::login && next.kind != Dispatch::Kind::split) reload();
    return told;
  }

  bool hear(const std::string& frame) {
    const bool is_passed_on = session_->hear(frame + "\r\n");
    reload();
    return is_passed_on;
  }

  void exchange(const std::string& command, const std::string& reply) {
    send(command).starts_with("login") ? session_->end_login(reply) : hear(reply);
  }

  std::string login(bool follows_sign_on = false) const {
    std::string words;
    for (const std::string& request : session_->login(follows_sign_on)) words += words_in(request);
    return words;
  }

  void reload() { session_ = make_session(session_->save()); }

  static std::string confirmation(const std::string& kind, int total, char type = '*') {
    return type + ("3\r\n$" + std::to_string(kind.size())) + "\r\n" + kind + "\r\n$1\r\nc\r\n:" + std::to_string(total);
  }

  std::unique_ptr<Session> session_ = make_session({});
  Situation situation_;
  LetterShards shards_;
};

TEST_F(RedisSessionTest, ALoginCountsOnlyIfItSucceeds) {
  EXPECT_EQ(send("hello 3 setname me auth ann a"), "login HELLO 3 auth ann a");
  EXPECT_EQ(login(), " AUTH ann a HELLO 3");
  EXPECT_FALSE(session_->end_login("-WRONGPASS\r\n"));
  EXPECT_EQ(login() + send("client getname"), "answer $-1");
  exchange("select 2", "+OK");
  exchange("auth pw", "+OK");
  EXPECT_EQ(login(), " AUTH pw SELECT 2");
  EXPECT_EQ(send("hello 3 auth ann a junk"), "answer -ERR");
  EXPECT_EQ(send("select"), "shared select");
  EXPECT_EQ(send("reset"), "logout +RESET");
  EXPECT_EQ(login(), "");
}

TEST_F(RedisSessionTest, TheUsualSettingsArePartOfALoginOnlyBehindASignOn) {
  exchange("select 0", "+OK");
  exchange("hello 2", "*0");
  EXPECT_EQ(login(false), "");
  EXPECT_EQ(login(true), " HELLO 2 SELECT 0");
}

TEST_F(RedisSessionTest, OnlySharedCommandsFollowOthersThatAwaitTheirReplies) {
  situation_.is_quiet = false;
  EXPECT_EQ(send("xread streams block 0"), "shared xread streams block 0");
  for (const char* command : {"xread block 0 streams a 0", "multi", "select 1", "quit", "client getname", "unknown"})
    EXPECT_EQ(send(command), "wait") << command;
}

TEST_F(RedisSessionTest, AnOwnConnectionGetsTheNameAndIsReusedWhileTheIdentityStays) {
  send("client setname me");
  EXPECT_EQ(send("blpop l 0"), "new CLIENT SETNAME me blpop l 0");
  EXPECT_FALSE(hear("+OK"));
  EXPECT_TRUE(session_->may_block());
  EXPECT_TRUE(hear("*-1"));
  EXPECT_FALSE(session_->needs_own() || session_->may_block());
  EXPECT_EQ(send("get a"), "shared get a");
  EXPECT_EQ(send("watch a"), "own watch a");
  hear("+OK");
  exchange("select 1", "+OK");
  exchange("unwatch", "+OK");
  EXPECT_EQ(login(), " SELECT 1");
  EXPECT_TRUE(session_->may_keep_own());
  exchange("select 2", "+OK");
  EXPECT_FALSE(session_->may_keep_own());
}

TEST_F(RedisSessionTest, APasswordOnAnOwnConnectionWaitsForTheEarlierReplies) {
  send("watch a");
  EXPECT_EQ(send("auth pw") + send("hello 2 auth ann a"), "waitwait");
  hear("+OK");
  EXPECT_EQ(send("auth pw"), "own auth pw");
}

TEST_F(RedisSessionTest, ACommandThatAStepAnswersMakesItsTransactionFail) {
  exchange("multi", "+OK");
  EXPECT_EQ(send(""), "skip");
  EXPECT_EQ(send("exec"), "own GET exec");
  EXPECT_FALSE(hear("-ERR wrong number of arguments"));
  EXPECT_TRUE(hear("-EXECABORT"));
  exchange("multi", "-NOPERM");
  send("");
  EXPECT_EQ(send("multi"), "own multi");
}

TEST_F(RedisSessionTest, TheRestOfATransactionThatFoundNoServerIsNotRun) {
  send("multi");
  send("incr a");
  EXPECT_EQ(session_->end_own(), 2);
  EXPECT_EQ(send("incr b"), "answer -ERR");
  EXPECT_EQ(send("exec"), "answer -EXECABORT");
  EXPECT_EQ(send("incr b"), "shared incr b");
}

TEST_F(RedisSessionTest, ASubscriberSharesAgainAfterItsLastSubscription) {
  for (const char type : {'*', '>'}) {
    for (const char* command : {"subscribe a b", "psubscribe c", "unsubscribe", "punsubscribe"}) send(command);
    int total = 0;
    for (const std::string kind : {"subscribe", "subscribe", "psubscribe", "unsubscribe", "unsubscribe"}) {
      hear(confirmation(kind, total += kind.starts_with("un") ? -1 : 1, type));
      hear(confirmation("message", 0, type));
    }
    EXPECT_TRUE(session_->needs_own());
    hear(confirmation("punsubscribe", 0, type));
    EXPECT_FALSE(session_->needs_own());
  }
}

TEST_F(RedisSessionTest, WhatCannotBeFollowedKeepsTheConnection) {
  exchange("module.command", "-ERR unknown command");
  EXPECT_FALSE(session_->needs_own());
  exchange("module.command", "+OK");
  EXPECT_EQ(send("get a"), "own get a");
  hear("$-1");
  exchange("reset", "+RESET");
  EXPECT_FALSE(session_->needs_own() || session_->may_keep_own());
  exchange("multi", "+OK");
  exchange("select 1", "+QUEUED");
  exchange("exec", "*1\r\n+OK");
  EXPECT_TRUE(session_->needs_own());
  send("client reply off");
  EXPECT_EQ(session_->end_own(), std::nullopt);
}

TEST_F(RedisSessionTest, WaitIsRefusedWhereItWouldMissAWrite) {
  exchange("blpop l 1", "*-1");
  session_->end_own();
  EXPECT_EQ(send("wait 1 0"), "answer -ERR");
  send("reset");
  send("set a 1");
  EXPECT_EQ(send("wait 1 0"), "answer -ERR");
  send("reset");
  send("get a");
  exchange("wait 0 0", ":0");
  EXPECT_EQ(send("set a 1"), "own set a 1");
  EXPECT_EQ(send("wait 1 0"), "own wait 1 0");
}

TEST_F(RedisSessionTest, ShardsGetTheirKeysAndTheRepliesAreJoined) {
  situation_.shards = &shards_;
  EXPECT_EQ(send("mset x{c}1 1 c 2"), "shared@c mset x{c}1 1 c 2");
  EXPECT_EQ(send("info"), "shared@a info");
  EXPECT_EQ(send("ping"), "answer +PONG");
  for (const char* command : {"mset a 1 b 2", "keys *", "sort a by b*", "multi", "unknown a"})
    EXPECT_EQ(send(command), "answer -ERR") << command;

  EXPECT_EQ(send("mget a1 b a2"), "split MGET a1 a2 MGET b");
  for (const char* command : {"del a b", "del a b", "mget a b"}) send(command);
  std::string out;
  using Replies = std::array<std::string, 2>;
  for (const Replies& replies : {Replies{"*2\r\n$1\r\n1\r\n_\r\n", "*1\r\n$-1\r\n"}, Replies{":1\r\n", ":1\r\n"},
                                 Replies{":1\r\n", "-NOPERM\r\n"}, Replies{"*0\r\n", "*0\r\n"}}) {
    session_->join(replies, out);
  }
  EXPECT_EQ(out, "*3\r\n$1\r\n1\r\n$-1\r\n_\r\n:2\r\n-NOPERM\r\n-ERR a shard's reply does not fit its command\r\n");
}

TEST_F(RedisSessionTest, OtherShardsServeAClientThatWatchesButNotItsTransaction) {
  situation_.shards = &shards_;
  EXPECT_EQ(send("watch a"), "new@a watch a");
  EXPECT_EQ(send("get b"), "wait");
  hear("+OK");
  EXPECT_EQ(send("get b"), "shared@b get b");
  EXPECT_EQ(send("watch b"), "answer -ERR");
  exchange("multi", "+OK");
  EXPECT_EQ(send("get b"), "answer -ERR");
  EXPECT_EQ(send("exec"), "own@a GET exec");
}

// These bytes are in the hand-over format. Every later release must load them, so they never change.
TEST_F(RedisSessionTest, SavedBytesLoad) {
  const std::string identity =
      "$22\r\n*2\r\n$4\r\nAUTH\r\n$2\r\npw\r\n\r\n$1\r\n3\r\n$1\r\n5\r\n$2\r\nme\r\n$1\r\n1\r\n$1\r\n0\r\n$1\r\n0\r\n";
  session_ = make_session(identity + "$1\r\n0\r\n");
  EXPECT_EQ(login(), " AUTH pw HELLO 3 SELECT 5");
  EXPECT_EQ(send("client getname") + send("wait 1 0"), "answer $2answer -ERR");

  // On shard a, with one subscription. It awaits a hidden reply and two plain ones, and then UNSUBSCRIBE's.
  const std::string saved = identity +
                            "$1\r\n1\r\n$2\r\n97\r\n$1\r\n1\r\n$1\r\n0\r\n$1\r\n0\r\n"
                            "$1\r\n0\r\n$1\r\n0\r\n$1\r\n0\r\n$1\r\n0\r\n$1\r\n0\r\n$1\r\n0\r\n"
                            "$1\r\n0\r\n$1\r\n0\r\n$1\r\n0\r\n$1\r\n1\r\n$1\r\n1\r\n"
                            "$1\r\n3\r\n$1\r\n1\r\n$1\r\n1\r\n$0\r\n\r\n$1\r\n0\r\n$1\r\n2\r\n$0\r\n\r\n"
                            "$1\r\n3\r\n$1\r\n0\r\n$13\r\nunsubscribe\r\n\r\n";
  session_ = make_session(saved);
  EXPECT_EQ(make_session(saved)->end_own(), 3);
  EXPECT_TRUE(session_->may_block());
  EXPECT_TRUE(!hear("+OK") && hear("_") && hear("_") && session_->needs_own());
  hear(confirmation("unsubscribe", 0, '>'));
  EXPECT_FALSE(session_->needs_own());
  situation_.shards = &shards_;
  EXPECT_EQ(send("blpop a 0"), "own@a blpop a 0");
  for (size_t size = 1; size < saved.size(); ++size)
    EXPECT_THROW(make_session(saved.substr(0, size)), std::invalid_argument);
}

}  // namespace
}  // namespace culvert::redis
