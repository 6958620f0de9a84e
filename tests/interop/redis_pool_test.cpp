#include <algorithm>
#include <array>
#include <csignal>
#include <random>
#include <sstream>

#include "core/protocol/redis/request.h"
#include "tests/interop/peers.h"

namespace culvert::test::pooled_redis {
namespace {

using Words = std::vector<std::string>;

Words split(const std::string& text, char separator) {
  Words words;
  std::istringstream in(text);
  for (std::string word; std::getline(in, word, separator);) words.push_back(word);
  return words;
}

std::string array_of(const Words& words) {
  std::string out = "*" + std::to_string(words.size()) + "\r\n";
  for (const std::string& word : words) out += "$" + std::to_string(word.size()) + "\r\n" + word + "\r\n";
  return out;
}

struct Reply {
  std::string text;  // a string as it is, an aggregate as *[a b], and anything else with its type
  std::vector<Reply> items{};
};

// Commands, and their replies, are written with commas between them.
struct Client : Socket {
  explicit Client(const std::string& address) : Socket(connect_to(address)) {}

  Reply reply() {
    std::string line = read_line();
    if (line.size() < 3) return {"(end)"};
    line.resize(line.size() - 2);
    const long count = std::atol(line.c_str() + 1);
    if (count < 0 || !contains("$=*~>%", line.substr(0, 1))) return {line};
    if (line[0] == '$' || line[0] == '=') return {read(count + 2).substr(0, count)};
    Reply all{line.substr(0, 1) + "["};
    for (long left = line[0] == '%' ? 2 * count : count; left > 0; --left) {
      // HELLO tells the number of its connection.
      const bool is_id = !all.items.empty() && all.items.back().text == "id";
      all.items.push_back(reply());
      all.text += (is_id ? "" : all.items.back().text) + (left > 1 ? " " : "");
    }
    all.text += "]";
    return all;
  }

  size_t say(const std::string& commands) {
    std::string wire;
    for (const std::string& command : split(commands, ',')) wire += array_of(split(command, ' '));
    send(wire);
    return split(commands, ',').size();
  }

  std::string hear(size_t count) {
    std::string all;
    while (count-- > 0) all += reply().text + (count > 0 ? "," : "");
    return all;
  }

  std::string operator()(const std::string& commands) { return hear(say(commands)); }
};

struct Redis {
  long info(const std::string& name) {
    const std::string all = Client(peer.address)("info");
    return std::atol(all.c_str() + all.find("\n" + name + ":") + name.size() + 2);
  }
  bool comes_to(const std::string& name, long value) {
    return eventually([&] { return info(name) == value; });
  }
  bool has_links(long count) { return comes_to("connected_clients", count + 1); }
  std::string operator()(const std::string& commands) const { return Client(peer.address)(commands); }

  TempDir dir{};
  Peer peer = start_redis(dir);
};

// Two workers share one connection for each login, behind a guard.
std::string pool_of(const std::string& server, const std::string& upstream = "", const std::string& forward = "") {
  return "upstreams: {pool: {servers: [" + server + "], " + upstream + R"(}}
listeners:
  main:
    listen: @main
    pipeline:
      - decode: redis
      - {when: {redis.command: KEYS}, reject: not here}
      - forward: {to: pool, mode: multiplex, connections: 1, )" +
         forward + "}";
}

struct Shards {
  Redis one{}, two{}, three{};
  Example culvert =
      Example("redis-shards.yaml",
              {{"REDIS_1", one.peer.address}, {"REDIS_2", two.peer.address}, {"REDIS_3", three.peer.address}});
  std::string address = culvert.address("REDIS_LISTEN");
};

const std::string kAborted = "-EXECABORT Transaction discarded because of previous errors.";
const std::string kNoLogin = "-NOAUTH Authentication required.";
const std::string kWrongLogin = "-WRONGPASS invalid username-password pair or user is disabled.";
const std::string kNoServer = "-ERR no server is available";

// The command table.

// False if the server finds no keys in it.
bool compare_keys(Client& server, const Words& command) {
  Words question{"command", "getkeys"};
  question.insert(question.end(), command.begin(), command.end());
  server.send(array_of(question));
  Words theirs;
  for (const Reply& key : server.reply().items) theirs.push_back(key.text);
  if (theirs.empty()) return false;
  const std::string wire = array_of(command);
  std::vector<redis::Argument> keys;
  redis::Request::of(wire).value().append_keys(keys);
  Words ours;
  for (const redis::Argument& key : keys) ours.emplace_back(key.text);
  EXPECT_TRUE(std::ranges::is_permutation(ours, theirs)) << testing::PrintToString(std::tie(command, ours, theirs));
  return true;
}

// Tries each number of arguments, with a count of keys or an option in each place.
bool compare_all_keys(Client& server, const Words& name, long arity, bool are_movable) {
  bool any = false;
  for (long size = std::abs(arity); size <= std::abs(arity) + (arity < 0 ? 4 : 0); ++size) {
    Words command = name;
    while (std::ssize(command) < size) command.push_back("a" + std::to_string(command.size()));
    any |= compare_keys(server, command);
    for (size_t place = 1; are_movable && place + 2 < command.size(); ++place) {
      for (const char* word : {"2", "store"}) {
        Words changed = command;
        changed[place] = word;
        // The server looks for STORE only behind the arguments that every call has.
        const bool may_store = std::cmp_greater_equal(place, std::abs(arity)) && !name[0].ends_with("_RO");
        if (word[0] == '2' || may_store) any |= compare_keys(server, changed);
      }
    }
  }
  return any;
}

void compare_row(Client& server, const Reply& row) {
  std::string name = row.items[0].text;
  std::ranges::transform(name, name.begin(), redis::upper_case);
  SCOPED_TRACE(name);
  const redis::Command* ours = redis::find_command(name);
  ASSERT_NE(ours, nullptr);
  const auto has = [&](const std::string& flag) { return contains(row.items[2].text, "+" + flag); };
  const bool reads = (ours->flags & redis::kReads) != 0;
  EXPECT_TRUE(reads ? !has("write") && !has("admin") : !has("readonly"));
  EXPECT_TRUE(!has("blocking") || ours->role >= redis::Role::block);
  EXPECT_EQ((ours->flags & redis::kGroup) != 0, !row.items[9].items.empty());
  for (const Reply& subcommand : row.items[9].items) compare_row(server, subcommand);
  if (ours->first_key == redis::kStreams) return;
  const long arity = std::stol(row.items[1].text.substr(1));
  EXPECT_EQ(compare_all_keys(server, split(name, '|'), arity, has("movablekeys")), ours->first_key != redis::kNoKey);
}

TEST(RedisPool, TheCommandTableAgreesWithAServer) {
  const Redis redis;
  Client server(redis.peer.address);
  server.say("command");
  const Reply all = server.reply();
  ASSERT_GT(all.items.size(), 200);
  for (const Reply& row : all.items) compare_row(server, row);
  for (const char* command : {"xread count 1 block 0 streams a b 0 0", "xreadgroup group g c noack streams a >",
                              "migrate h 1  0 5 auth p keys a b", "georadius a 1 2 3 m storedist b"}) {
    EXPECT_TRUE(compare_keys(server, split(command, ' '))) << command;
  }
}

// Random commands. An @ stands for one of the client's keys.

const Words kAnywhere = split(
    "set @ 1;get @;get @;incr @;append @ 7;rpush @ a b;lrange @ 0 -1;hset @ f 1;hgetall @;type @;zadd @ 1.5 m;"
    "zscore @ m;mget @ @ @ @;del @ @;exists @ @ @;unlink @ @;ping;echo e;set @;select 0;select 1;select 2;select 99;"
    "auth ann a;discard,auth ann wrong;auth default any;hello 2;hello 3;hello 3 auth ann a setname n;hello 4;reset;"
    "client setname m;client getname;rpush {t}@ x,blpop {t}@ 0,del {t}@",
    ';');

void compare_with_direct(const Culvert& culvert, const std::string& address, const std::vector<Redis*>& servers,
                         Words choices) {
  const Redis reference;
  const std::string user = "acl setuser ann on >a ~* &* +@all -append";
  ASSERT_EQ(reference(user), "+OK");
  for (const Redis* server : servers) (*server)(user);
  choices.insert(choices.end(), kAnywhere.begin(), kAnywhere.end());
  std::mt19937 random(14);
  const auto draw = [&](size_t client) {
    std::string commands;
    for (size_t left = 1 + random() % 6; left > 0; --left) commands += choices[random() % choices.size()] + ",";
    for (size_t at = 0; (at = commands.find('@')) != std::string::npos;) {
      const size_t number = commands[at - 1] == '}' ? 0 : random() % 6;
      commands.replace(at, 1, "k" + std::to_string(client) + std::to_string(number));
    }
    return commands;
  };
  std::vector<std::pair<Client, Client>> clients;
  while (clients.size() < 5) clients.emplace_back(Client(address), Client(reference.peer.address));
  for (int round = 0; round < 200; ++round) {
    Words sent;
    for (auto& [proxied, direct] : clients) proxied.say(sent.emplace_back(draw(sent.size())));
    if (round == 100) upgrade_fully(culvert);
    for (size_t index = 0; auto& [proxied, direct] : clients) {
      const std::string& commands = sent[index++];
      for (const std::string& command : split(commands, ','))
        ASSERT_EQ(proxied.hear(1), direct(command)) << command << " in round " << round << ": " << commands;
    }
  }
}

TEST(RedisPool, RandomCommandsGetTheRepliesThatTheyGetDirectly) {
  Redis redis;
  const Example culvert("redis-pool.yaml", {{"REDIS_SERVER", redis.peer.address}});
  compare_with_direct(culvert, culvert.address("REDIS_LISTEN"), {&redis},
                      split("multi;multi;exec;exec;exec;discard;watch @;unwatch;acl whoami;nonsense;exec x;hello;"
                            "mset @ 1 @ 2;discard,subscribe @,get @,ping,unsubscribe",
                            ';'));
}

TEST(RedisPool, RandomCommandsGetTheSameRepliesFromShards) {
  Shards shards;
  compare_with_direct(shards.culvert, shards.address, {&shards.one, &shards.two, &shards.three},
                      {"watch {t}@,get @,mget @ @,multi,incr {t}@a,exec", "watch {t}@,select 1,get @,unwatch"});
}

// Client libraries.

TEST(RedisPool, PythonsAndRubysLibrariesWorkWithTheirDefaults) {
  const Redis redis;
  const Culvert culvert(pool_of(redis.peer.address));
  redis("config set requirepass pw");
  EXPECT_EQ(output_of({"/usr/bin/python3", "-c", R"(
import redis, sys
r = redis.Redis("127.0.0.1", int(sys.argv[1]), db=1, password="pw", decode_responses=True)
news = r.pubsub()
news.subscribe("news")
news.get_message(timeout=15)
def double(pipe):
    n = int(pipe.get("n"))
    pipe.multi()
    pipe.set("n", 2 * n)
with r.lock("lock"):
    print(r.pipeline().incr("n").rpush("l", "x").execute(), r.transaction(double, "n"), r.blpop("l"), r.get("n"))
print(r.publish("news", "hi"), news.get_message(timeout=15)["data"])
)",
                       port_of(culvert.address())}),
            "[1, 1] [True] ('l', 'x') 2\n1 hi\n");
  EXPECT_EQ(output_of({"ruby", "-rredis", "-e", R"(
r, other = Array.new(2) { Redis.new(url: "redis://:pw@#{ARGV[0]}/1") }
p r.watch("n") { other.incr("n"); r.multi { |m| m.incr("n") } }, r.pipelined { |l| l.get("n"); l.rpush("l", "y") }
r.subscribe("news") { |on| on.subscribe { other.publish("news", "hi") }; on.message { |_, m| p m; r.unsubscribe } }
p r.blpop("l")
)",
                       culvert.address()}),
            "nil\n[\"3\", 1]\n\"hi\"\n[\"l\", \"y\"]\n");
}

TEST(RedisPool, TheBenchmarkRunsAllItsTestsOnOneConnection) {
  Redis redis;
  const Culvert culvert(pool_of(redis.peer.address));
  const Result result = run({"redis-benchmark", "-p", port_of(culvert.address()), "-n", "40", "-c", "8", "--csv"});
  EXPECT_EQ(result.err, "");
  EXPECT_CONTAINS(result.out, "MSET");
  EXPECT_TRUE(redis.has_links(1));
}

// Logins.

TEST(RedisPool, NoClientGetsTheRightsOfAnother) {
  const Redis redis;
  redis("acl setuser ann on >a ~a* +@all,set a 1,config set requirepass pw");
  const Culvert culvert(pool_of(redis.peer.address));
  Client admin(culvert.address()), ann(culvert.address()), stranger(culvert.address());
  EXPECT_EQ(admin("auth pw,get a,auth wrong,get a"), "+OK,1," + kWrongLogin + ",1");
  EXPECT_EQ(ann("auth ann a,acl whoami,multi,acl whoami,exec"), "+OK,ann,+OK,+QUEUED,*[ann]");
  EXPECT_CONTAINS(stranger("hello 3 auth ann a junk"), "-ERR Syntax error");
  EXPECT_EQ(stranger("get a,blpop a 1,select 1"), kNoLogin + "," + kNoLogin + "," + kNoLogin);
  EXPECT_EQ(ann("watch a,reset,get a"), "+OK,+RESET," + kNoLogin);

  // The old password still has an open connection.
  ASSERT_EQ(admin("config set requirepass new"), "+OK");
  EXPECT_EQ(stranger("auth pw,get a"), kWrongLogin + "," + kNoLogin);
  EXPECT_EQ(admin("get a,multi,ping"), "1," + kWrongLogin + "," + kWrongLogin);
  EXPECT_EQ(admin.wait_end(), End::fin);
}

// Newer servers would not answer a wrong one, and each later reply would go to the wrong client.
TEST(RedisPool, APasswordIsSentOnlyWhileItsConnectionAwaitsNoReply) {
  Acceptor server;
  const Culvert culvert(pool_of(server.address()));
  Client busy(culvert.address()), late(culvert.address());
  busy.say("auth pw,get a");
  Socket link = server.accept();
  for (int times = 0; times < 2; ++times) {
    link.read_until("pw\r\n");
    link.send("+OK\r\n");
  }
  link.read_until("a\r\n");
  late.say("auth pw");
  EXPECT_TRUE(link.quiet());
  link.send(":1\r\n");
  EXPECT_CONTAINS(link.read_until("pw\r\n"), "AUTH");
  link.send("-WRONGPASS\r\n");
  EXPECT_EQ(busy.hear(2) + late.hear(1), "+OK,:1-WRONGPASS");
}

TEST(RedisPool, AClientThatUndoesTheSignOnDoesSoOnlyForItself) {
  const Redis redis;
  redis("config set requirepass pw");
  const Culvert culvert(pool_of(redis.peer.address, "link: {open: [{send: AUTH pw, expect: OK}, {send: SELECT 2}]}"));
  Client one(culvert.address()), other(culvert.address());
  EXPECT_EQ(one("set a 2"), "+OK");
  EXPECT_EQ(other("auth wrong,select 0,get a"), kWrongLogin + ",+OK,$-1");
  EXPECT_EQ(one("get a,multi,get a,exec"), "2,+OK,+QUEUED,*[2]");
  EXPECT_EQ(other("multi,reset,get a"), "+OK,+RESET,2");
}

// Connections of a client's own.

TEST(RedisPool, AnOwnConnectionIsReusedAndThenReleased) {
  Redis redis;
  const Culvert culvert(pool_of(redis.peer.address));
  Client client(culvert.address());
  const long before = redis.info("total_connections_received");
  for (int turn = 0; turn < 30; ++turn) {
    ASSERT_EQ(client("multi,rpush l x,exec"), "+OK,+QUEUED,*[:1]");
    ASSERT_EQ(client("blpop l 0"), "*[l x]");
    ASSERT_EQ(client("llen l"), ":0");
  }
  EXPECT_LT(redis.info("total_connections_received") - before, 15);
  EXPECT_TRUE(redis.has_links(1));
}

TEST(RedisPool, AnOwnConnectionToAServerThatWasReplacedIsNotReused) {
  const Redis old, current;
  Culvert culvert(pool_of(old.peer.address));
  Client client(culvert.address());
  client("multi,incr n");
  culvert.reload(pool_of(current.peer.address));
  EXPECT_EQ(client("exec"), "*[:1]");
  EXPECT_EQ(client("multi,incr n,exec"), "+OK,+QUEUED,*[:1]");
}

TEST(RedisPool, TheResetOfAnOwnConnectionEndsItsClientAtOnce) {
  Acceptor server;
  const Example culvert("redis-pool.yaml", {{"REDIS_SERVER", server.address()}});
  Client client(culvert.address("REDIS_LISTEN"));
  client.say("multi,incr n");
  Socket own = server.accept();
  own.read_until("n\r\n");
  own.send("+OK\r\n");
  own.reset();
  EXPECT_EQ(client.hear(1), "+OK");
  EXPECT_NE(client.wait_end(), End::open);
}

TEST(RedisPool, AClientThatLeavesWhileBlockedTakesNoElement) {
  Redis redis;
  const Culvert culvert(pool_of(redis.peer.address));
  for (const char* commands : {"blpop l 0", "blpop l 0,ping,quit"}) {
    Client client(culvert.address());
    client.say(commands);
    ASSERT_TRUE(redis.comes_to("blocked_clients", 1));
    client.close();
    EXPECT_TRUE(redis.comes_to("blocked_clients", 0));
  }
}

TEST(RedisPool, ClientsInEveryStateLiveThroughAReloadAndAnUpgrade) {
  Redis redis;
  Culvert culvert(pool_of(redis.peer.address));
  const std::string& address = culvert.address();
  Client blocked(address), watching(address), doomed(address), subscriber(address), monitor(address), plain(address);
  blocked.say("select 1,blpop l 0,keys *,client getname,quit");
  ASSERT_TRUE(redis.comes_to("blocked_clients", 1));
  watching("watch w");
  EXPECT_EQ(doomed("multi,incr n,keys *"), "+OK,+QUEUED,-ERR not here");
  subscriber("hello 3,subscribe news");
  monitor("monitor");
  plain("select 1,client setname me");

  culvert.reload(pool_of(redis.peer.address, "connect_timeout: 9s"));
  upgrade_fully(culvert);
  EXPECT_EQ(plain("rpush l x,client getname,select 0,incr w,publish news hi"), ":1,me,+OK,:1,:1");
  EXPECT_EQ(blocked.hear(6), "+OK,*[l x],-ERR not here,$-1,+OK,(end)");
  EXPECT_EQ(watching("multi,incr n,exec"), "+OK,+QUEUED,*-1");
  EXPECT_EQ(doomed("exec,get n"), kAborted + ",$-1");
  EXPECT_EQ(subscriber.hear(1), ">[message news hi]");
  EXPECT_EQ(subscriber("unsubscribe,get n"), ">[unsubscribe news :0],_");
  EXPECT_CONTAINS(monitor.read_until("\"hi\""), "publish");
}

// Awkward clients.

TEST(RedisPool, AMalformedCommandEndsOnlyItsClientAfterTheEarlierReplies) {
  const Redis redis;
  const Culvert culvert(pool_of(redis.peer.address));
  Client bad(culvert.address()), good(culvert.address());
  bad.send("\r\n*0\r\nset 'a b' 1\nselect 1\r\n*1\r\n:1\r\n");
  EXPECT_CONTAINS(bad.hear(3), "+OK,+OK,-ERR Protocol error");
  EXPECT_EQ(bad.wait_end(), End::fin);
  EXPECT_EQ(good.ask("exists 'a b'\r\n"), ":1\r\n");
}

TEST(RedisPool, AClientMayWriteEverythingAndFinishBeforeItReads) {
  const Redis redis;
  const Culvert culvert(pool_of(redis.peer.address));
  const std::string value(8 * kKiB, 'x');
  for (const std::string& unit : {array_of({"echo", value}), "multi\n" + array_of({"echo", value}) + "exec\n"}) {
    Client client(culvert.address());
    for (int count = 0; count < 3000; ++count) ASSERT_TRUE(client.send(unit));
    client.finish();
    EXPECT_EQ(occurrences(client.read_all(), "$8192\r\n"), 3000);
  }
}

TEST(RedisPool, AnIdleClientTakesUnderOneKiB) {
  if (!kMemoryIsMeasurable) GTEST_SKIP();
  const Redis redis;
  const Example culvert("redis-pool.yaml", {{"REDIS_SERVER", redis.peer.address}});
  std::vector<Client> clients;
  const auto add = [&](size_t count) {
    while (count-- > 0) clients.emplace_back(culvert.address("REDIS_LISTEN"))("auth default any,select 1,get a");
    return culvert.resident_bytes();
  };
  // Now and then the process grows for other reasons, so the best of three counts.
  const std::array sizes{add(60), add(280), add(280), add(280)};
  EXPECT_LT(std::min({sizes[1] - sizes[0], sizes[2] - sizes[1], sizes[3] - sizes[2]}), 280 * kKiB);
}

// Servers that fail.

TEST(RedisPool, AClientGetsErrorsInAnOutageAndKeepsItsLogin) {
  Redis redis;
  const Culvert culvert(pool_of(redis.peer.address, "", "reply_timeout: 1s, queue_timeout: 1s"));
  Client client(culvert.address()), subscriber(culvert.address());
  subscriber("subscribe news");
  ASSERT_EQ(client("select 1"), "+OK");
  redis.peer.signal(SIGSTOP);
  EXPECT_EQ(client("get a"), "-ERR the server did not reply");
  redis.peer.signal(SIGKILL);
  ASSERT_TRUE(redis.peer.wait());
  EXPECT_NE(subscriber.wait_end(), End::open);
  EXPECT_CONTAINS(client("get a"), "-ERR ");
  EXPECT_EQ(client("multi,set a 0,exec"), kNoServer + "," + kNoServer + "," + kNoServer);

  const Peer again = start_redis(redis.dir, redis.peer.address);
  EXPECT_TRUE(eventually([&] { return client("set a 1") == "+OK"; }));
  EXPECT_EQ(redis("select 1,get a"), "+OK,1");
}

TEST(RedisPool, NothingRunsBehindALoginThatFoundNoServer) {
  const Culvert culvert(pool_of(free_address(), "", "queue_timeout: 100ms"));
  Client client(culvert.address());
  EXPECT_EQ(client("select 1"), kNoServer);
  EXPECT_EQ(client("select 1,set a 0"), kNoServer + "," + kNoServer);
  EXPECT_EQ(client.wait_end(), End::fin);
}

TEST(RedisPool, WithSeveralForwardsNothingRunsBehindALoginOrAMulti) {
  Redis writes, reads;
  const Culvert culvert(R"(
listeners:
  main:
    listen: @main
    pipeline:
      - decode: redis
      - {when: {redis.command: INCR}, forward: {to: @writes, mode: multiplex}}
      - forward: {to: @reads, mode: multiplex})",
                        {{"writes", writes.peer.address}, {"reads", reads.peer.address}});
  for (const std::string command : {"multi", "select 1", "auth pw", "hello 3"}) {
    Client client(culvert.address());
    EXPECT_EQ(client("select 0,get a"), "+OK,$-1");
    client.say("incr before," + command + ",incr a");
    EXPECT_CONTAINS(
        client.hear(3),
        ",-ERR a login or a transaction is not possible here, since culvert has several forward steps,(end)");
  }
  EXPECT_EQ(writes("get before,get a"), "4,$-1");
}

TEST(RedisPool, KeysStayWithAShardThatIsDown) {
  Shards shards;
  Client client(shards.address), waiting(shards.address);
  std::string keys;
  for (int number = 0; number < 100; ++number) {
    keys += " k" + std::to_string(number);
    client("set k" + std::to_string(number) + " 1");
  }
  EXPECT_CONTAINS(client("mset" + keys), "-ERR MSET spans shards");
  EXPECT_CONTAINS(client("dbsize"), "-ERR DBSIZE names no key");
  const std::string lost = shards.one("randomkey"), kept = shards.two("randomkey");
  shards.one.peer.stop();
  waiting.say("get " + kept + ",exists" + keys + ",set " + lost + " 2,ping");
  EXPECT_EQ(client("get " + kept + ",blpop " + lost + " 0"), "1," + kNoServer);
  const Words replies = split(waiting.hear(4), ',');
  EXPECT_TRUE(replies[0] == "1" && replies[1].starts_with("-ERR") && replies[2].starts_with("-ERR") &&
              replies[3] == "+PONG")
      << testing::PrintToString(replies);
  EXPECT_EQ(shards.two("exists " + lost) + shards.three("exists " + lost), ":0:0");
}

TEST(RedisLimit, BlockedClientsWaitForPlacesAndLeaveTheLastToTheSharedConnection) {
  Redis redis;
  const Culvert culvert(pool_of("{address: " + redis.peer.address + ", max_connections: 2}"));
  Client producer(culvert.address()), first(culvert.address()), second(culvert.address());
  ASSERT_EQ(producer("set a 1"), "+OK");
  first.say("blpop jobs 0");
  ASSERT_TRUE(redis.comes_to("blocked_clients", 1));
  second.say("blpop jobs 0");
  ASSERT_TRUE(eventually([&] { return culvert.status("/upstreams/pool/waiting_clients") == "1"; }));
  EXPECT_TRUE(second.quiet(600ms));  // the shared connection has twice been asked for its place
  EXPECT_EQ(producer("rpush jobs x y"), ":2");
  EXPECT_EQ(first.hear(1), "*[jobs x]");
  EXPECT_EQ(second.hear(1), "*[jobs y]");
}

}  // namespace
}  // namespace culvert::test::pooled_redis
