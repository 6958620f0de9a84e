#include <fmt/core.h>
#include <gtest/gtest.h>

#include "tests/simulation/allocations.h"
#include "tests/simulation/world.h"

namespace culvert::sim {
namespace {

const std::array<std::string, 2> kAddresses{"127.0.0.1:7001", "127.0.0.1:7002"};
const std::string kMirror = "127.0.0.1:7101";

constexpr size_t kClients = 3;
constexpr size_t kWarmUpRounds = 120;
constexpr size_t kCountedRounds = 240;
constexpr Duration kRoundTime = 10ms;

// In turn: whole lines, a line that is cut between two reads, and a read large enough to be spliced.
std::string traffic(size_t round) {
  const std::string line = "key" + std::to_string(round % 4) + " password=hunter2\n";
  if (round % 4 == 0) return line + "key9 DEBUG\n" + line;
  if (round % 4 == 1) return line + "key5 begins here";
  if (round % 4 == 2) return " and ends here\n";
  return "key7 " + std::string(100 * kKiB, 'x') + "\n";
}

struct Case {
  std::string name;
  std::string steps;
  std::string reply_steps{};
  std::string balance = "round_robin";  // and the upstream's other keys
  bool has_replies = true;
};

void PrintTo(const Case& shown, std::ostream* out) { *out << shown.name; }

// Clients send lines to servers that echo every byte.
class SteadyTraffic {
 public:
  explicit SteadyTraffic(const Case& setup)
      : world_(fmt::format("upstreams: {{pool: {{servers: [{}, {}], balance: {}}}}}\n"
                           "listeners: {{main: {{listen: 127.0.0.1:9000, pipeline: [{}]{}}}}}",
                           kAddresses[0], kAddresses[1], setup.balance, setup.steps,
                           setup.reply_steps.empty() ? "" : ", reply_pipeline: [" + setup.reply_steps + "]"),
               2) {
    world_.kernel.queue_size = 64 * kKiB;  // so that some writes come up short
    for (const std::string& address : {kAddresses[0], kAddresses[1], kMirror}) world_.listen(address);
    while (clients_.size() < kClients) clients_.push_back(&world_.connect());
  }

  size_t count_allocations(size_t rounds) {
    const size_t before = counted_allocations();
    request_bytes = reply_bytes = 0;
    for (size_t round = 0; round < rounds; ++round) {
      for (Peer* client : clients_) client->send(traffic(round));
      for (int part = 0; part < 2; ++part) {
        world_.advance(kRoundTime / 2);
        serve();
      }
    }
    return counted_allocations() - before;
  }

  size_t open_connections() { return world_.open_connections().size(); }

  size_t request_bytes = 0;
  size_t reply_bytes = 0;

 private:
  void serve() {
    for (const std::string& address : {kAddresses[0], kAddresses[1], kMirror}) {
      while (Peer* server = world_.try_accept(address)) servers_.push_back(server);
    }
    for (Peer* server : servers_) {
      request_bytes += server->received.size();
      server->send(server->take());
    }
    for (Peer* client : clients_) reply_bytes += client->take().size();
  }

  World world_;
  std::vector<Peer*> clients_;
  std::vector<Peer*> servers_;
};

std::vector<Case> cases() {
  const std::string mirror = "mirror: {to: " + kMirror + "}";
  // Two large lines come within a burst of this rate, so some messages wait.
  const std::string limit = "rate_limit: {bytes: 2600KiB}";
  const std::string stages = "replace: {regex: hunter2, with: '*'}, " + mirror + ", " + limit;
  const std::string prefixed = "{length_field: {length_bytes: 4}}";
  const std::string forward = "forward: {to: pool}";
  const std::string spread = "forward: {to: pool, mode: spread}";
  const std::string one_way = "forward: {to: pool, mode: spread, match: none";
  const std::string multiplex = "forward: {to: pool, mode: multiplex, match: ";

  std::vector<Case> all{
      {"Bytes", forward},
      {"BytesWithStages", mirror + ", " + limit + ", " + forward, mirror + ", " + limit},
      {"EchoOfBytes", "echo"},
      {"ReplaceWithAGroup", R"(decode: line, replace: {regex: '(password=)\S+', with: '\1***'}, )" + forward},
  };
  const std::vector<Case> modes{
      {"Framed", forward, "decode: line"},
      {"Translated", forward + ", encode: " + prefixed, "decode: " + prefixed},
      {"Spread", spread, "decode: line"},
      {"SpreadByRegexKey", spread, "decode: line", R"(hash, key: {regex: '^(\S+)'})"},
      {"SpreadByOffsetKey", spread, "decode: line", "hash, key: {offset: 0, bytes: 4}"},
      {"MultiplexByOrder", multiplex + "order}", "decode: line"},
      {"MultiplexById", multiplex + "{id: {offset: 4, bytes: 2}}}, encode: " + prefixed, "decode: " + prefixed},
      {.name = "MultiplexOneWay", .steps = multiplex + "none}", .has_replies = false},
      {.name = "SpreadOneWay", .steps = one_way + "}", .has_replies = false},
      // What is kept for a retry grows until it fills the window, which a server with only short lines would not do.
      {"SpreadOneWayWithRetry", one_way + ", retry: true}", "", "hash", false},
      {"SpreadWithRetry", "forward: {to: pool, mode: spread, retry: true}", "decode: line", "hash"},
      {"MultiplexWithRetry", multiplex + "order, retry: true}", "decode: line"},
      {"EmptyQueue", one_way + "}", "", "round_robin, queue: {path: /pool.queue}", false},
      {"Echo", "echo"},
  };
  const std::string named = "decode: line, fields: {key: {split: ' ', index: 0}}, ";
  const std::string answer = "{when: {key: key9}, reply: 'no %{key}'}, ";
  const std::string to_mirror = "{to: " + kMirror;
  const std::string second = "{when: {key: [key0, key5]}, forward: " + to_mirror;
  const std::vector<Case> steps{
      {"When", "{when: [{key: key9}, {message: {contains: ends}, size: {max: 99}}], drop: true}, " + forward},
      // It keeps no memory for a value of over 64 KiB.
      {"Set", "{when: {size: {max: 999}}, set: {message: '%{client.ip} %{message}'}}, " + forward,
       "decode: line, set: {key: '%{key}!'}"},
      {"Count", "count: {name: keys, by: key, max_values: 3}, " + forward},
      {"Reply", answer + forward},
      {"ReplyInOrder", answer + "forward: {to: pool, match: order}"},
      {"ReplyAlone", "reply: '%{message}'"},
      {"Copy", "copy: " + to_mirror + "}, " + forward},
      {"SharedCopy", "copy: " + to_mirror + ", mode: spread}, " + forward},
      {"Forwards", second + "}}, " + spread},
      {"ForwardsInOrder", second + ", match: order, encode: " + prefixed + "}}, " + answer + multiplex + "order}"},
  };
  for (const Case& step : steps) all.push_back({step.name, named + step.steps, step.reply_steps});
  all.push_back({"MultiplexByUntouchedField", named + multiplex + "{field: key, rewrite: false}}"});
  all.push_back({"MultiplexByMessageKey", named + multiplex + "order}", "", "hash, key: key"});
  all.push_back({"MultiplexOverALink", named + multiplex + "order, last_reply: {key: {not: more}}}", "",
                 "round_robin, link: {heartbeat: {every: 2ms, send: PING, expect: PING}, "
                 "unsolicited: [{when: {key: TICK}, drop: true}]}"});
  all.push_back({"MultiplexByField", named + multiplex + "{field: key}}"});
  all.push_back({"MultiplexByJsonField", named + "{when: {size: {min: 999}}, reply: '%{message}'}, " +
                                             R"(set: {message: '{"id":"%{key}"}'}, )" + multiplex +
                                             "{field: json.id}}"});
  all.push_back({"KeyedConnection", named + forward, "", "hash, key: key"});
  for (const Case& mode : modes) {
    all.push_back({mode.name, "decode: line, " + mode.steps, "", mode.balance, mode.has_replies});
    all.push_back({mode.name + "WithStages", "decode: line, drop: DEBUG, " + stages + ", " + mode.steps,
                   mode.reply_steps.empty() ? "" : mode.reply_steps + ", " + stages + ", encode: line", mode.balance,
                   mode.has_replies});
  }
  return all;
}

class SteadyMessages : public testing::TestWithParam<Case> {};

TEST_P(SteadyMessages, AllocateNothing) {
  SteadyTraffic steady(GetParam());
  steady.count_allocations(kWarmUpRounds);
  EXPECT_EQ(steady.count_allocations(kCountedRounds), 0U);
  EXPECT_EQ(steady.open_connections(), kClients);
  EXPECT_GT(GetParam().has_replies ? steady.reply_bytes : steady.request_bytes, kClients * kCountedRounds * 20 * kKiB);
}

INSTANTIATE_TEST_SUITE_P(Modes, SteadyMessages, testing::ValuesIn(cases()), testing::PrintToStringParamName());

TEST(AllocationCount, SeesWhatATurnAllocatesForANewConnection) {
  SteadyTraffic steady({"", "decode: line, forward: {to: pool}"});
  EXPECT_GT(steady.count_allocations(1), 0U);
}

TEST(AllocationCount, SeesMallocReallocAndNewButNotInAnIgnoredScope) {
  const size_t before = counted_allocations();
  {
    const AllocationScope scope(AllocationScope::counted);
    void* volatile memory = std::malloc(1);
    memory = std::realloc(memory, kMiB);
    std::free(memory);
    memory = operator new(1);
    operator delete(memory);
    const AllocationScope inner(AllocationScope::ignored);
    memory = std::malloc(1);
    std::free(memory);
  }
  EXPECT_EQ(counted_allocations() - before, 3U);
}

}  // namespace
}  // namespace culvert::sim
