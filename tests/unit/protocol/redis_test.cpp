#include "core/protocol/redis/commands.h"
#include "tests/unit/protocol/framing_probe.h"

namespace culvert::probe {
namespace {

using namespace std::string_literals;

std::string redis_array(const Strings& arguments) {
  std::string out = "*" + std::to_string(arguments.size()) + "\r\n";
  for (const std::string& argument : arguments)
    out += "$" + std::to_string(argument.size()) + "\r\n" + argument + "\r\n";
  return out;
}

TEST(Redis, EveryCommandIsFound) {
  for (const redis::Command& command : redis::commands()) EXPECT_EQ(redis::find_command(command.name), &command);
  EXPECT_EQ(redis::find_command(""), nullptr);
  EXPECT_EQ(redis::find_command("GETS"), nullptr);
}

TEST(Redis, TheCommandIsWhatTheServerWouldRun) {
  for (const std::string& message : Strings{redis_array({"flushAll"}), redis_array({"flushall\0x"s}), "flushall",
                                            "\v flushall\r\n", "flush\"\\x61l\\l\"\n", "'FlushAll' sync\n"}) {
    EXPECT_EQ(get("redis.command", message), "FLUSHALL") << message;
  }
  EXPECT_EQ(get("redis.command", "json.get a"), "JSON.GET");
  for (const char* bad : {"", "*0\r\n", "*2\r\n$3\r\nGET\r\n", "GET a\r\nDEL a\r\n", "GET \"a"}) {
    EXPECT_EQ(get("redis.command", bad), "(missing)") << bad;
    EXPECT_EQ(get("redis.is_write", bad), "true") << bad;
  }
  EXPECT_EQ(find_field("redis.command")->canonical("flushAll"), "FLUSHALL");
  EXPECT_THROW(find_field("redis.command")->canonical("config set"), std::invalid_argument);
}

TEST(Redis, TheKeyIsTheFirst) {
  for (const char* command : {"get k", "MSET k 1 b 2", "BITOP AND k a", "EVAL s 2 k b", "ZUNION 1 k",
                              "BLMPOP 0 1 k LEFT", "object encoding k", "XGROUP CREATE k g $",
                              "XREAD COUNT 1 streams k 0", "XREADGROUP GROUP streams streams NOACK STREAMS k >",
                              "MIGRATE h 1 k 0 5", "MIGRATE h 1 \"\" 0 5 AUTH keys KEYS k"}) {
    EXPECT_EQ(get("redis.key", command), "k") << command;
  }
  for (const char* command : {"GET", "PING k", "EVAL s 0 k", "EVAL s -1 k", "OBJECT HELP k", "OBJECT", "KEYS k",
                              "NEW k", "SPUBLISH k m", "OBJECT|ENCODING a k", "XREAD STREAMS"}) {
    EXPECT_EQ(get("redis.key", command), "(missing)") << command;
    EXPECT_EQ(set("redis.key", command, "x"), "(no place)") << command;
  }
  EXPECT_EQ(get("redis.key", redis_array({"GET", "a\r\n\"\0"s})), "a\r\n\"\0"s);
  EXPECT_EQ(get("redis.key", redis_array({"GET", ""})), "");
  EXPECT_EQ(get("redis.key", R"(GET a"\x41\xg\n\" b")"), "aAxg\n\" b");
  EXPECT_EQ(get("redis.key", R"(GET 'a\'\n"')"), "a'\\n\"");
  EXPECT_EQ(get("redis.key", "GET a\vb"), "a\vb");
}

TEST(Redis, TheKeyCanBeSet) {
  EXPECT_EQ(set("redis.key", redis_array({"SET", "k", "v"}), "tenant:\r\nk"),
            redis_array({"SET", "tenant:\r\nk", "v"}));
  EXPECT_EQ(set("redis.key", "SET 'k' v\r\n", "a \"\\\n"), "SET \"a \\x22\\x5c\\x0a\" v\r\n");
  EXPECT_EQ(set("redis.key", "MIGRATE h 1 k 0 5", ""), "(cannot carry)");
}

TEST(Redis, OnlyKnownReadsAreNotWrites) {
  for (const char* command : {"get k", "SCAN 0", "PING", "AUTH x", "SELECT 1", "MULTI", "EXEC", "EVAL_RO s 0",
                              "SORT_RO k", "OBJECT FREQ k", "CLIENT SETINFO a b", "COMMAND", "COMMAND DOCS"}) {
    EXPECT_EQ(get("redis.is_write", command), "false") << command;
  }
  for (const char* command : {"SET k v", "GETEX k", "SORT k", "EVAL s 0", "FCALL f 0", "PUBLISH c m", "SCRIPT FLUSH",
                              "CONFIG SET a b", "CLIENT KILL x", "SHUTDOWN", "COMMAND NEW", "NEW", "XREADGROUP"}) {
    EXPECT_EQ(get("redis.is_write", command), "true") << command;
  }
}

TEST(Redis, AnErrorIsOneLine) {
  const auto error = [](RequestError kind, Bytes text) {
    std::string out;
    EXPECT_TRUE(find_protocol("redis")->error_reply("PING\r\n", kind, text, out));
    return out;
  };
  EXPECT_EQ(error(RequestError::refused, "no\r\n+OK"), "-ERR no  +OK\r\n");
  EXPECT_EQ(error(RequestError::no_server, ""), "-ERR no server is available\r\n");
}

}  // namespace
}  // namespace culvert::probe
