// `balance: hash` puts each key where 0.1.0 did, so that an upgrade empties no cache and two versions can serve side
// by side.
#include <list>
#include <set>

#include "tests/release/release.h"

namespace culvert::test {
namespace {

struct ServerMix {
  const char* name;
  int count;
  int heaviest;  // the weights go round from 1 to this
};

std::ostream& operator<<(std::ostream& out, const ServerMix& mix) { return out << mix.name; }

class ReleasedHash : public testing::TestWithParam<ServerMix> {
 protected:
  using Placement = std::map<std::string, std::string>;  // the server of each key

  ReleasedHash() {
    for (int index = 0; index < GetParam().count; ++index) {
      const Server& server = servers_.emplace_back(answer_as(std::to_string(index)));
      const int weight = 1 + index % GetParam().heaviest;
      entries_.push_back("{address: " + server.address() + ", weight: " + std::to_string(weight) + "}");
    }
  }

  // With all servers, and then with one drained, which shows the second choice of its keys.
  void expect_same(const ConfigParts& parts, Placement (*place)(const Culvert&)) {
    const ReleasedCulvert released(config_with(parts));
    const Culvert current(config_with(parts));
    const Placement expected = place(released);
    std::set<std::string> used;
    for (const auto& entry : expected) used.insert(entry.second);
    EXPECT_GT(used.size(), servers_.size() / 2);
    EXPECT_FALSE(used.contains(""));
    EXPECT_EQ(place(current), expected);

    const Command drain{"drain", "pool", servers_.back().address()};
    released.must(drain);
    current.must(drain);
    EXPECT_EQ(place(current), place(released));
  }

  void expect_same_for_clients(const std::string& mode) {
    const ConfigParts parts{.servers = entries_,
                            .upstream = "balance: hash",
                            .listener = "proxy_protocol: {trusted: 127.0.0.0/8}",
                            .pipeline = lines_in_mode(mode)};
    expect_same(parts, [](const Culvert& culvert) {
      Placement placement;
      for (int host = 1; host <= 30; ++host) {
        const std::string number = std::to_string(host);
        for (const std::string& header : {std::string("UNKNOWN"), "TCP4 192.0.2." + number + " 192.0.2.99 5 6",
                                          "TCP6 fd00::" + number + " ::1 5 6"}) {
          Socket client = culvert.connect("main", "127.0.0." + number);
          client.send("PROXY " + header + "\r\n");
          placement[number + " " + header] = who_answers(client);
        }
      }
      return placement;
    });
  }

  void expect_same_for_messages(const std::string& key) {
    const ConfigParts parts{
        .servers = entries_, .upstream = "balance: hash, key: " + key, .pipeline = lines_in_mode("spread")};
    expect_same(parts, [](const Culvert& culvert) {
      Placement placement;
      Socket client = culvert.connect();
      // The first few are too short for the key, or hold only a part of it.
      std::vector<std::string> messages{"", "i", "id=", "id=7", "none", "id=\xff\xfe caf\xc3\xa9"};
      for (int key_number = 100; key_number < 400; ++key_number) {
        messages.push_back("id=" + std::to_string(key_number) + std::string(key_number % 40, 'k') + " payload");
      }
      for (const std::string& message : messages) placement[message] = who_answers(client, message);
      return placement;
    });
  }

 private:
  std::list<Server> servers_;
  std::vector<std::string> entries_;
};

TEST_P(ReleasedHash, OfTheClientInConnectionMode) { expect_same_for_clients("connection"); }
TEST_P(ReleasedHash, OfTheClientInSpreadMode) { expect_same_for_clients("spread"); }
TEST_P(ReleasedHash, OfTheClientInMultiplexMode) { expect_same_for_clients("multiplex"); }
TEST_P(ReleasedHash, OfARegexGroup) { expect_same_for_messages(R"({regex: 'id=(\S+)'})"); }
TEST_P(ReleasedHash, OfAWholeMatch) { expect_same_for_messages(R"({regex: '=\d+'})"); }
TEST_P(ReleasedHash, OfBytesAtAnOffset) { expect_same_for_messages("{offset: 3, bytes: 3}"); }

// Above 16 servers, 0.1.0 looks the first choice up in a table.
INSTANTIATE_TEST_SUITE_P(, ReleasedHash,
                         testing::Values(ServerMix{"Few", 3, 1}, ServerMix{"FewWeighted", 4, 4},
                                         ServerMix{"Many", 20, 1}, ServerMix{"ManyWeighted", 20, 3}));

}  // namespace
}  // namespace culvert::test
