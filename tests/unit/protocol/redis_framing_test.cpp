#include "tests/unit/protocol/framing_probe.h"

namespace culvert::probe {
namespace {

using namespace std::string_literals;

std::string redis_join(const Strings& frames) {
  std::string all;
  for (const std::string& frame : frames) all += frame;
  return all;
}

std::string redis_repeat(Bytes piece, size_t count) { return redis_join(Strings(count, std::string(piece))); }

TEST(RedisFraming, CommandsAreArraysOrLines) {
  const Framer framer("redis", Direction::request);
  const Strings commands{"*1\r\n$4\r\nPING\r\n", "PING\n", "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\n\r\n*1\r\n",
                         " GET 'a b'\r\n", "$3\r\n"};
  EXPECT_EQ(framer.cut(redis_join(commands)), commands);
  EXPECT_EQ(framer.cut("\r\n*0\r\n \t\n*-1\r\n*-7\r\nPING\r\n\nPING"), (Strings{"PING\r\n", "incomplete"}));
}

TEST(RedisFraming, ABadCommandHasItsCause) {
  const Framer framer("redis", Direction::request);
  for (const char* text : {"*\r\n", "*01\r\n", "*+1\r\n", "*-0\r\n", "*1\n", "*1\rx", "*2147483648\r\n"}) {
    EXPECT_EQ(framer.cut(text), Strings{"a Redis array or map has an invalid count"}) << text;
  }
  for (const char* text : {"*1\r\n$-1\r\n", "*1\r\n$04\r\n", "*1\r\n$99999999999999999999"}) {
    EXPECT_EQ(framer.cut(text), Strings{"a Redis string has an invalid length"}) << text;
  }
  EXPECT_EQ(framer.cut("*1\r\n:1\r\n"), Strings{"each argument of a Redis command must begin with $"});
  EXPECT_EQ(framer.cut("*1\r\n$1\r\nab\r\n"), Strings{"a Redis string does not end with CRLF where its length says"});
  for (const std::string& text : {"GET \"a\r\n"s, "GET 'a'b\n"s, "GET \"a\\\"\n"s, "GET a\0\n"s}) {
    EXPECT_EQ(framer.cut(text), Strings{"an inline Redis command has unbalanced quotes, or a NUL"}) << text;
  }
  EXPECT_EQ(framer.cut(std::string(64 * kKiB + 1, 'a'), 1, 999), Strings{"an inline Redis command is over 64KiB"});
}

TEST(RedisFraming, RepliesOfEveryTypeAreCut) {
  const Strings replies{"+OK\r\n",
                        "+\r\n",
                        "-ERR no\r\n",
                        ":-9223372036854775808\r\n",
                        ":+01\r\n",
                        "$-1\r\n",
                        "$0\r\n\r\n",
                        "$2\r\n\r\n\r\n",
                        "*-1\r\n",
                        "*0\r\n",
                        "_\r\n",
                        "#t\r\n",
                        "#f\r\n",
                        ",-inf\r\n",
                        "(123456789012345678901234567890\r\n",
                        "!1\r\nE\r\n",
                        "=5\r\ntxt:a\r\n",
                        "%1\r\n+a\r\n~2\r\n:1\r\n*1\r\n_\r\n",
                        ">1\r\n+a\r\n",
                        "|1\r\n+ttl\r\n:3\r\n*2\r\n|0\r\n:1\r\n:2\r\n"};
  EXPECT_EQ(Framer("redis", Direction::reply).cut(redis_join(replies)), replies);
}

TEST(RedisFraming, ABadReplyHasItsCause) {
  const Framer framer("redis", Direction::reply);
  EXPECT_EQ(framer.cut("OK\r\n"), Strings{"a Redis reply has an element of no known type"});
  EXPECT_EQ(framer.cut("+a\nb\r\n"), Strings{"a line of a Redis reply does not end with CRLF"});
  EXPECT_EQ(framer.cut("+a\rb\r\n"), Strings{"a line of a Redis reply does not end with CRLF"});
  EXPECT_EQ(framer.cut(":1x\r\n"), Strings{"a Redis integer is invalid"});
  EXPECT_EQ(framer.cut("#x\r\n"), Strings{"a Redis null or boolean is invalid"});
  EXPECT_EQ(framer.cut("$?\r\n"), Strings{"a Redis string has an invalid length"});
  EXPECT_EQ(framer.cut("%-1\r\n"), Strings{"a Redis array or map has an invalid count"});
}

// Searching these again for each byte would outlast the test's timeout.
TEST(RedisFraming, LargeAndDeepFramesTakeLinearTime) {
  const std::string text(300'000, 'x');
  for (const std::string& reply :
       {redis_repeat("*1\r\n", 100'000) + "_\r\n", "+" + text + "\r\n", "$300000\r\n" + text + "\r\n"}) {
    EXPECT_TRUE(Framer("redis", Direction::reply).cut(reply, 1, 1) == Strings{reply});
  }
  const std::string command = "*50000\r\n" + redis_repeat("$1\r\na\r\n", 50'000);
  EXPECT_TRUE(Framer("redis", Direction::request).cut(command, 1, 1) == Strings{command});
}

TEST(RedisFraming, AnOversizedFrameIsSkippedWhole) {
  const Framer requests("redis", Direction::request, 20);
  for (const char* large : {"*2\r\n$18\r\nFLUSHALL\r\nFLUSHALL\r\n$1\r\na\r\n", "GET aaaaaaaaaaaaaaaaaaaa\r\n"}) {
    EXPECT_EQ(requests.cut(large + "PING\r\n"s), (Strings{"skipped", "PING\r\n"}));
  }
  EXPECT_EQ(Framer("redis", Direction::reply, 20).cut("%2\r\n+a\r\n*2\r\n:1\r\n$-1\r\n+bbb\r\n$1\r\n\n\r\n:7\r\n"),
            (Strings{"skipped", ":7\r\n"}));
}

TEST(RedisFraming, OnlyOneWholeFrameIsWritten) {
  const Framer replies("redis", Direction::reply);
  EXPECT_EQ(replies.write("+PONG"), "+PONG\r\n");
  EXPECT_EQ(replies.write("+PONG\r\n"), "+PONG\r\n");
  EXPECT_EQ(replies.write("*1\r\n$2\r\nhi"), "*1\r\n$2\r\nhi\r\n");
  for (const char* text : {"", "PONG", "+a\r\n+b", "+a\nb", "+a\r", "$3\r\nhi", "*2\r\n:1\r\n", "|0\r\n", ":x"}) {
    EXPECT_EQ(replies.write(text), describe(Refusal::not_redis_reply)) << text;
  }
  const Framer requests("redis", Direction::request);
  EXPECT_EQ(requests.write("PING"), "PING\r\n");
  EXPECT_EQ(requests.write("PING\n"), "PING\n");
  EXPECT_EQ(requests.write("*1\r\n$4\r\nPING\r\n"), "*1\r\n$4\r\nPING\r\n");
  for (const char* text : {"", " ", "*0\r\n"}) EXPECT_EQ(requests.write(text), describe(Refusal::empty));
  for (const char* text : {"GET a\r\nFLUSHALL", "GET a\nb\n", "GET a\nb", "\nPING", "GET \"a", "*2\r\n$1\r\na\r\n"}) {
    EXPECT_EQ(requests.write(text), describe(Refusal::not_redis_command)) << text;
  }
}

}  // namespace
}  // namespace culvert::probe
