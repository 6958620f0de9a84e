#include "core/protocol/redis/commands.h"

#include <algorithm>
#include <array>

#include "core/base/hash.h"

namespace culvert::redis {
namespace {

// From what COMMAND says in Redis 8.8. kReads is for those that it calls readonly, and for those that it calls neither
// write nor admin if they only report, or only change their own connection. So EVAL and PUBLISH write.
// clang-format off
constexpr std::array<Command, 432> kCommands{{
    {"ACL", kGroup}, {"ACL|CAT", kReads}, {"ACL|DELUSER", kWrites}, {"ACL|DRYRUN", kWrites}, {"ACL|GENPASS", kWrites},
    {"ACL|GETUSER", kWrites}, {"ACL|HELP", kReads}, {"ACL|LIST", kWrites}, {"ACL|LOAD", kWrites}, {"ACL|LOG", kWrites},
    {"ACL|SAVE", kWrites}, {"ACL|SETUSER", kWrites}, {"ACL|USERS", kWrites}, {"ACL|WHOAMI", kReads},
    {"APPEND", kWrites, kAt1}, {"ARCOUNT", kReads, kAt1}, {"ARDEL", kWrites, kAt1}, {"ARDELRANGE", kWrites, kAt1},
    {"ARGET", kReads, kAt1}, {"ARGETRANGE", kReads, kAt1}, {"ARGREP", kReads, kAt1}, {"ARINFO", kReads, kAt1},
    {"ARINSERT", kWrites, kAt1}, {"ARLASTITEMS", kReads, kAt1}, {"ARLEN", kReads, kAt1}, {"ARMGET", kReads, kAt1},
    {"ARMSET", kWrites, kAt1}, {"ARNEXT", kReads, kAt1}, {"AROP", kReads, kAt1}, {"ARRING", kWrites, kAt1},
    {"ARSCAN", kReads, kAt1}, {"ARSEEK", kWrites, kAt1}, {"ARSET", kWrites, kAt1},
    {"ASKING", kReads, kNoKey, kNoMore, Role::keep}, {"AUTH", kReads, kNoKey, kNoMore, Role::auth},
    {"BGREWRITEAOF", kWrites}, {"BGSAVE", kWrites}, {"BITCOUNT", kReads, kAt1}, {"BITFIELD", kWrites, kAt1},
    {"BITFIELD_RO", kReads, kAt1}, {"BITOP", kWrites, kAt2, kToEnd}, {"BITPOS", kReads, kAt1},
    {"BLMOVE", kWrites, kAt1, kOneMore, Role::block}, {"BLMPOP", kWrites, kCountAt2, kCounted, Role::block},
    {"BLPOP", kWrites, kAt1, kButLast, Role::block}, {"BRPOP", kWrites, kAt1, kButLast, Role::block},
    {"BRPOPLPUSH", kWrites, kAt1, kOneMore, Role::block}, {"BZMPOP", kWrites, kCountAt2, kCounted, Role::block},
    {"BZPOPMAX", kWrites, kAt1, kButLast, Role::block}, {"BZPOPMIN", kWrites, kAt1, kButLast, Role::block},
    {"CLIENT", kGroup}, {"CLIENT|CACHING", kReads}, {"CLIENT|GETNAME", kReads, kNoKey, kNoMore, Role::get_name},
    {"CLIENT|GETREDIR", kReads}, {"CLIENT|HELP", kReads}, {"CLIENT|ID", kReads, kNoKey, kNoMore, Role::keep},
    {"CLIENT|INFO", kReads, kNoKey, kNoMore, Role::block}, {"CLIENT|KILL", kWrites, kNoKey, kNoMore, Role::block},
    {"CLIENT|LIST", kWrites}, {"CLIENT|NO-EVICT", kWrites, kNoKey, kNoMore, Role::keep},
    {"CLIENT|NO-TOUCH", kReads, kNoKey, kNoMore, Role::keep}, {"CLIENT|PAUSE", kWrites},
    {"CLIENT|REPLY", kWrites, kNoKey, kNoMore, Role::stream},
    {"CLIENT|SETINFO", kReads, kNoKey, kNoMore, Role::set_info},
    {"CLIENT|SETNAME", kReads, kNoKey, kNoMore, Role::set_name},
    {"CLIENT|TRACKING", kReads, kNoKey, kNoMore, Role::keep}, {"CLIENT|TRACKINGINFO", kReads},
    {"CLIENT|UNBLOCK", kWrites}, {"CLIENT|UNPAUSE", kWrites, kNoKey, kNoMore, Role::block}, {"CLUSTER", kGroup},
    {"CLUSTER|ADDSLOTS", kWrites}, {"CLUSTER|ADDSLOTSRANGE", kWrites}, {"CLUSTER|BUMPEPOCH", kWrites},
    {"CLUSTER|COUNT-FAILURE-REPORTS", kWrites}, {"CLUSTER|COUNTKEYSINSLOT", kReads}, {"CLUSTER|DELSLOTS", kWrites},
    {"CLUSTER|DELSLOTSRANGE", kWrites}, {"CLUSTER|FAILOVER", kWrites}, {"CLUSTER|FLUSHSLOTS", kWrites},
    {"CLUSTER|FORGET", kWrites}, {"CLUSTER|GETKEYSINSLOT", kReads}, {"CLUSTER|HELP", kReads}, {"CLUSTER|INFO", kReads},
    {"CLUSTER|KEYSLOT", kReads}, {"CLUSTER|LINKS", kReads}, {"CLUSTER|MEET", kWrites}, {"CLUSTER|MIGRATION", kWrites},
    {"CLUSTER|MYID", kReads}, {"CLUSTER|MYSHARDID", kReads}, {"CLUSTER|NODES", kReads}, {"CLUSTER|REPLICAS", kWrites},
    {"CLUSTER|REPLICATE", kWrites}, {"CLUSTER|RESET", kWrites}, {"CLUSTER|SAVECONFIG", kWrites},
    {"CLUSTER|SET-CONFIG-EPOCH", kWrites}, {"CLUSTER|SETSLOT", kWrites}, {"CLUSTER|SHARDS", kReads},
    {"CLUSTER|SLAVES", kWrites}, {"CLUSTER|SLOT-STATS", kWrites}, {"CLUSTER|SLOTS", kReads},
    {"CLUSTER|SYNCSLOTS", kWrites, kNoKey, kNoMore, Role::keep}, {"COMMAND", kReads | kGroup},
    {"COMMAND|COUNT", kReads}, {"COMMAND|DOCS", kReads}, {"COMMAND|GETKEYS", kReads},
    {"COMMAND|GETKEYSANDFLAGS", kReads}, {"COMMAND|HELP", kReads}, {"COMMAND|INFO", kReads}, {"COMMAND|LIST", kReads},
    {"CONFIG", kGroup}, {"CONFIG|GET", kWrites}, {"CONFIG|HELP", kReads}, {"CONFIG|RESETSTAT", kWrites},
    {"CONFIG|REWRITE", kWrites}, {"CONFIG|SET", kWrites}, {"COPY", kWrites, kAt1, kOneMore},
    {"DBSIZE", kReads}, {"DEBUG", kWrites, kNoKey, kNoMore, Role::block}, {"DECR", kWrites, kAt1},
    {"DECRBY", kWrites, kAt1}, {"DEL", kWrites, kAt1, kToEnd, Role::count}, {"DELEX", kWrites, kAt1},
    {"DIGEST", kReads, kAt1}, {"DISCARD", kReads, kNoKey, kNoMore, Role::discard}, {"DUMP", kReads, kAt1},
    {"ECHO", kReads, kNoKey, kNoMore, Role::echo}, {"EVAL", kWrites, kCountAt2, kCounted},
    {"EVALSHA", kWrites, kCountAt2, kCounted}, {"EVALSHA_RO", kReads, kCountAt2, kCounted},
    {"EVAL_RO", kReads, kCountAt2, kCounted}, {"EXEC", kReads, kNoKey, kNoMore, Role::exec},
    {"EXISTS", kReads, kAt1, kToEnd, Role::count}, {"EXPIRE", kWrites, kAt1}, {"EXPIREAT", kWrites, kAt1},
    {"EXPIRETIME", kReads, kAt1},
    {"FAILOVER", kWrites}, {"FCALL", kWrites, kCountAt2, kCounted}, {"FCALL_RO", kReads, kCountAt2, kCounted},
    {"FLUSHALL", kWrites}, {"FLUSHDB", kWrites}, {"FUNCTION", kGroup}, {"FUNCTION|DELETE", kWrites},
    {"FUNCTION|DUMP", kReads}, {"FUNCTION|FLUSH", kWrites}, {"FUNCTION|HELP", kReads},
    {"FUNCTION|KILL", kWrites, kNoKey, kNoMore, Role::block}, {"FUNCTION|LIST", kReads}, {"FUNCTION|LOAD", kWrites},
    {"FUNCTION|RESTORE", kWrites}, {"FUNCTION|STATS", kReads, kNoKey, kNoMore, Role::block},
    {"GEOADD", kWrites, kAt1}, {"GEODIST", kReads, kAt1}, {"GEOHASH", kReads, kAt1}, {"GEOPOS", kReads, kAt1},
    {"GEORADIUS", kWrites, kAt1, kGeoStore}, {"GEORADIUSBYMEMBER", kWrites, kAt1, kGeoStore},
    {"GEORADIUSBYMEMBER_RO", kReads, kAt1}, {"GEORADIUS_RO", kReads, kAt1}, {"GEOSEARCH", kReads, kAt1},
    {"GEOSEARCHSTORE", kWrites, kAt1, kOneMore}, {"GET", kReads, kAt1}, {"GETBIT", kReads, kAt1},
    {"GETDEL", kWrites, kAt1}, {"GETEX", kWrites, kAt1}, {"GETRANGE", kReads, kAt1}, {"GETSET", kWrites, kAt1},
    {"HDEL", kWrites, kAt1}, {"HELLO", kReads, kNoKey, kNoMore, Role::hello}, {"HEXISTS", kReads, kAt1},
    {"HEXPIRE", kWrites, kAt1}, {"HEXPIREAT", kWrites, kAt1}, {"HEXPIRETIME", kReads, kAt1}, {"HGET", kReads, kAt1},
    {"HGETALL", kReads, kAt1}, {"HGETDEL", kWrites, kAt1}, {"HGETEX", kWrites, kAt1}, {"HINCRBY", kWrites, kAt1},
    {"HINCRBYFLOAT", kWrites, kAt1}, {"HKEYS", kReads, kAt1}, {"HLEN", kReads, kAt1}, {"HMGET", kReads, kAt1},
    {"HMSET", kWrites, kAt1}, {"HOTKEYS", kGroup}, {"HOTKEYS|GET", kWrites}, {"HOTKEYS|HELP", kReads},
    {"HOTKEYS|RESET", kWrites}, {"HOTKEYS|START", kWrites}, {"HOTKEYS|STOP", kWrites}, {"HPERSIST", kWrites, kAt1},
    {"HPEXPIRE", kWrites, kAt1}, {"HPEXPIREAT", kWrites, kAt1}, {"HPEXPIRETIME", kReads, kAt1}, {"HPTTL", kReads, kAt1},
    {"HRANDFIELD", kReads, kAt1}, {"HSCAN", kReads, kAt1}, {"HSET", kWrites, kAt1}, {"HSETEX", kWrites, kAt1},
    {"HSETNX", kWrites, kAt1}, {"HSTRLEN", kReads, kAt1}, {"HTTL", kReads, kAt1}, {"HVALS", kReads, kAt1},
    {"INCR", kWrites, kAt1}, {"INCRBY", kWrites, kAt1}, {"INCRBYFLOAT", kWrites, kAt1}, {"INCREX", kWrites, kAt1},
    {"INFO", kReads, kNoKey, kNoMore, Role::info},
    {"KEYS", kReads},
    {"LASTSAVE", kReads}, {"LATENCY", kGroup}, {"LATENCY|DOCTOR", kWrites}, {"LATENCY|GRAPH", kWrites},
    {"LATENCY|HELP", kReads}, {"LATENCY|HISTOGRAM", kWrites}, {"LATENCY|HISTORY", kWrites}, {"LATENCY|LATEST", kWrites},
    {"LATENCY|RESET", kWrites}, {"LCS", kReads, kAt1, kOneMore}, {"LINDEX", kReads, kAt1}, {"LINSERT", kWrites, kAt1},
    {"LLEN", kReads, kAt1}, {"LMOVE", kWrites, kAt1, kOneMore}, {"LMPOP", kWrites, kCountAt1, kCounted},
    {"LOLWUT", kReads}, {"LPOP", kWrites, kAt1}, {"LPOS", kReads, kAt1}, {"LPUSH", kWrites, kAt1},
    {"LPUSHX", kWrites, kAt1}, {"LRANGE", kReads, kAt1}, {"LREM", kWrites, kAt1}, {"LSET", kWrites, kAt1},
    {"LTRIM", kWrites, kAt1},
    {"MEMORY", kGroup}, {"MEMORY|DOCTOR", kReads}, {"MEMORY|HELP", kReads}, {"MEMORY|MALLOC-STATS", kReads},
    {"MEMORY|PURGE", kWrites}, {"MEMORY|STATS", kReads}, {"MEMORY|USAGE", kReads, kAt2},
    {"MGET", kReads, kAt1, kToEnd, Role::gather}, {"MIGRATE", kWrites, kMigrate, kListed}, {"MODULE", kGroup},
    {"MODULE|HELP", kReads}, {"MODULE|LIST", kWrites}, {"MODULE|LOAD", kWrites}, {"MODULE|LOADEX", kWrites},
    {"MODULE|UNLOAD", kWrites}, {"MONITOR", kWrites, kNoKey, kNoMore, Role::stream}, {"MOVE", kWrites, kAt1},
    {"MSET", kWrites, kAt1, kPairs}, {"MSETEX", kWrites, kCountAt1, kCountedPairs}, {"MSETNX", kWrites, kAt1, kPairs},
    {"MULTI", kReads, kNoKey, kNoMore, Role::multi},
    {"OBJECT", kGroup}, {"OBJECT|ENCODING", kReads, kAt2}, {"OBJECT|FREQ", kReads, kAt2}, {"OBJECT|HELP", kReads},
    {"OBJECT|IDLETIME", kReads, kAt2}, {"OBJECT|REFCOUNT", kReads, kAt2},
    {"PERSIST", kWrites, kAt1}, {"PEXPIRE", kWrites, kAt1}, {"PEXPIREAT", kWrites, kAt1}, {"PEXPIRETIME", kReads, kAt1},
    {"PFADD", kWrites, kAt1}, {"PFCOUNT", kReads, kAt1, kToEnd}, {"PFDEBUG", kWrites, kAt2},
    {"PFMERGE", kWrites, kAt1, kToEnd}, {"PFSELFTEST", kWrites}, {"PING", kReads, kNoKey, kNoMore, Role::ping},
    {"PSETEX", kWrites, kAt1}, {"PSUBSCRIBE", kReads, kNoKey, kNoMore, Role::subscribe},
    {"PSYNC", kWrites, kNoKey, kNoMore, Role::stream}, {"PTTL", kReads, kAt1}, {"PUBLISH", kWrites}, {"PUBSUB", kGroup},
    {"PUBSUB|CHANNELS", kReads}, {"PUBSUB|HELP", kReads}, {"PUBSUB|NUMPAT", kReads}, {"PUBSUB|NUMSUB", kReads},
    {"PUBSUB|SHARDCHANNELS", kReads}, {"PUBSUB|SHARDNUMSUB", kReads},
    {"PUNSUBSCRIBE", kReads, kNoKey, kNoMore, Role::unsubscribe},
    {"QUIT", kReads, kNoKey, kNoMore, Role::quit},
    {"RANDOMKEY", kReads}, {"READONLY", kReads, kNoKey, kNoMore, Role::keep},
    {"READWRITE", kReads, kNoKey, kNoMore, Role::keep}, {"RENAME", kWrites, kAt1, kOneMore},
    {"RENAMENX", kWrites, kAt1, kOneMore}, {"REPLCONF", kWrites, kNoKey, kNoMore, Role::stream}, {"REPLICAOF", kWrites},
    {"RESET", kReads, kNoKey, kNoMore, Role::reset}, {"RESTORE", kWrites, kAt1}, {"RESTORE-ASKING", kWrites, kAt1},
    {"ROLE", kReads}, {"RPOP", kWrites, kAt1}, {"RPOPLPUSH", kWrites, kAt1, kOneMore}, {"RPUSH", kWrites, kAt1},
    {"RPUSHX", kWrites, kAt1},
    {"SADD", kWrites, kAt1}, {"SAVE", kWrites}, {"SCAN", kReads}, {"SCARD", kReads, kAt1}, {"SCRIPT", kGroup},
    {"SCRIPT|DEBUG", kWrites, kNoKey, kNoMore, Role::stream}, {"SCRIPT|EXISTS", kReads}, {"SCRIPT|FLUSH", kWrites},
    {"SCRIPT|HELP", kReads}, {"SCRIPT|KILL", kWrites, kNoKey, kNoMore, Role::block}, {"SCRIPT|LOAD", kWrites},
    {"SDIFF", kReads, kAt1, kToEnd}, {"SDIFFSTORE", kWrites, kAt1, kToEnd},
    {"SELECT", kReads, kNoKey, kNoMore, Role::select}, {"SET", kWrites, kAt1}, {"SETBIT", kWrites, kAt1},
    {"SETEX", kWrites, kAt1}, {"SETNX", kWrites, kAt1}, {"SETRANGE", kWrites, kAt1},
    {"SHUTDOWN", kWrites, kNoKey, kNoMore, Role::block}, {"SINTER", kReads, kAt1, kToEnd},
    {"SINTERCARD", kReads, kCountAt1, kCounted}, {"SINTERSTORE", kWrites, kAt1, kToEnd}, {"SISMEMBER", kReads, kAt1},
    {"SLAVEOF", kWrites}, {"SLOWLOG", kGroup}, {"SLOWLOG|GET", kWrites}, {"SLOWLOG|HELP", kReads},
    {"SLOWLOG|LEN", kWrites}, {"SLOWLOG|RESET", kWrites}, {"SMEMBERS", kReads, kAt1}, {"SMISMEMBER", kReads, kAt1},
    {"SMOVE", kWrites, kAt1, kOneMore}, {"SORT", kWrites, kAt1, kSortStore}, {"SORT_RO", kReads, kAt1, kSortStore},
    {"SPOP", kWrites, kAt1}, {"SPUBLISH", kWrites}, {"SRANDMEMBER", kReads, kAt1}, {"SREM", kWrites, kAt1},
    {"SSCAN", kReads, kAt1}, {"SSUBSCRIBE", kReads, kNoKey, kNoMore, Role::subscribe}, {"STRLEN", kReads, kAt1},
    {"SUBSCRIBE", kReads, kNoKey, kNoMore, Role::subscribe}, {"SUBSTR", kReads, kAt1}, {"SUNION", kReads, kAt1, kToEnd},
    {"SUNIONSTORE", kWrites, kAt1, kToEnd}, {"SUNSUBSCRIBE", kReads, kNoKey, kNoMore, Role::unsubscribe},
    {"SWAPDB", kWrites}, {"SYNC", kWrites, kNoKey, kNoMore, Role::stream},
    {"TIME", kReads}, {"TOUCH", kReads, kAt1, kToEnd}, {"TRIMSLOTS", kWrites}, {"TTL", kReads, kAt1},
    {"TYPE", kReads, kAt1},
    {"UNLINK", kWrites, kAt1, kToEnd, Role::count}, {"UNSUBSCRIBE", kReads, kNoKey, kNoMore, Role::unsubscribe},
    {"UNWATCH", kReads, kNoKey, kNoMore, Role::unwatch},
    {"VADD", kWrites, kAt1}, {"VCARD", kReads, kAt1}, {"VDIM", kReads, kAt1}, {"VEMB", kReads, kAt1},
    {"VGETATTR", kReads, kAt1}, {"VINFO", kReads, kAt1}, {"VISMEMBER", kReads, kAt1}, {"VLINKS", kReads, kAt1},
    {"VRANDMEMBER", kReads, kAt1}, {"VRANGE", kReads, kAt1}, {"VREM", kWrites, kAt1}, {"VSETATTR", kWrites, kAt1},
    {"VSIM", kReads, kAt1},
    {"WAIT", kReads, kNoKey, kNoMore, Role::wait}, {"WAITAOF", kReads, kNoKey, kNoMore, Role::wait},
    {"WATCH", kReads, kAt1, kToEnd, Role::watch},
    {"XACK", kWrites, kAt1}, {"XACKDEL", kWrites, kAt1}, {"XADD", kWrites, kAt1}, {"XAUTOCLAIM", kWrites, kAt1},
    {"XCFGSET", kWrites, kAt1}, {"XCLAIM", kWrites, kAt1}, {"XDEL", kWrites, kAt1}, {"XDELEX", kWrites, kAt1},
    {"XGROUP", kGroup}, {"XGROUP|CREATE", kWrites, kAt2}, {"XGROUP|CREATECONSUMER", kWrites, kAt2},
    {"XGROUP|DELCONSUMER", kWrites, kAt2}, {"XGROUP|DESTROY", kWrites, kAt2}, {"XGROUP|HELP", kReads},
    {"XGROUP|SETID", kWrites, kAt2}, {"XIDMPRECORD", kWrites, kAt1}, {"XINFO", kGroup},
    {"XINFO|CONSUMERS", kReads, kAt2}, {"XINFO|GROUPS", kReads, kAt2}, {"XINFO|HELP", kReads},
    {"XINFO|STREAM", kReads, kAt2}, {"XLEN", kReads, kAt1}, {"XNACK", kWrites, kAt1}, {"XPENDING", kReads, kAt1},
    {"XRANGE", kReads, kAt1}, {"XREAD", kReads, kStreams, kHalf, Role::may_block},
    {"XREADGROUP", kWrites, kStreams, kHalf, Role::may_block}, {"XREVRANGE", kReads, kAt1}, {"XSETID", kWrites, kAt1},
    {"XTRIM", kWrites, kAt1},
    {"ZADD", kWrites, kAt1}, {"ZCARD", kReads, kAt1}, {"ZCOUNT", kReads, kAt1}, {"ZDIFF", kReads, kCountAt1, kCounted},
    {"ZDIFFSTORE", kWrites, kAt1, kThenCounted}, {"ZINCRBY", kWrites, kAt1}, {"ZINTER", kReads, kCountAt1, kCounted},
    {"ZINTERCARD", kReads, kCountAt1, kCounted}, {"ZINTERSTORE", kWrites, kAt1, kThenCounted},
    {"ZLEXCOUNT", kReads, kAt1}, {"ZMPOP", kWrites, kCountAt1, kCounted}, {"ZMSCORE", kReads, kAt1},
    {"ZPOPMAX", kWrites, kAt1}, {"ZPOPMIN", kWrites, kAt1}, {"ZRANDMEMBER", kReads, kAt1}, {"ZRANGE", kReads, kAt1},
    {"ZRANGEBYLEX", kReads, kAt1}, {"ZRANGEBYSCORE", kReads, kAt1}, {"ZRANGESTORE", kWrites, kAt1, kOneMore},
    {"ZRANK", kReads, kAt1}, {"ZREM", kWrites, kAt1}, {"ZREMRANGEBYLEX", kWrites, kAt1},
    {"ZREMRANGEBYRANK", kWrites, kAt1}, {"ZREMRANGEBYSCORE", kWrites, kAt1}, {"ZREVRANGE", kReads, kAt1},
    {"ZREVRANGEBYLEX", kReads, kAt1}, {"ZREVRANGEBYSCORE", kReads, kAt1}, {"ZREVRANK", kReads, kAt1},
    {"ZSCAN", kReads, kAt1}, {"ZSCORE", kReads, kAt1}, {"ZUNION", kReads, kCountAt1, kCounted},
    {"ZUNIONSTORE", kWrites, kAt1, kThenCounted},
}};
// clang-format on
static_assert(std::ranges::is_sorted(kCommands, {}, &Command::name));
static_assert(std::ranges::all_of(kCommands, [](const Command& command) { return command.name.size() < kNameRoom; }));

constexpr size_t kSlotCount = 2048;
constexpr uint16_t kFreeSlot = 0xffff;

// The rows by the hash of their names, with linear probing. A binary search would compare nine names.
constexpr auto kSlots = [] {
  std::array<uint16_t, kSlotCount> slots{};
  slots.fill(kFreeSlot);
  for (size_t row = 0; row < kCommands.size(); ++row) {
    size_t slot = stable_hash(kCommands[row].name) % kSlotCount;
    while (slots[slot] != kFreeSlot) slot = (slot + 1) % kSlotCount;
    slots[slot] = static_cast<uint16_t>(row);
  }
  return slots;
}();

}  // namespace

std::span<const Command> commands() { return kCommands; }

const Command* find_command(Bytes name) {
  for (size_t slot = stable_hash(name) % kSlotCount; kSlots[slot] != kFreeSlot; slot = (slot + 1) % kSlotCount) {
    if (kCommands[kSlots[slot]].name == name) return &kCommands[kSlots[slot]];
  }
  return nullptr;
}

}  // namespace culvert::redis
