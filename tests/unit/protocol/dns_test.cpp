#include <gtest/gtest.h>

#include "core/protocol/protocol.h"
#include "tests/unit/protocol/field_probe.h"

namespace culvert {
namespace {

using namespace std::string_literals;

const std::string kQuestion = "\2db\4test\0\0\1\0\1"s;
// With recursion desired, and an OPT record.
const std::string kQuery = "\1\2\1\0\0\1\0\0\0\0\0\1"s + kQuestion + "\0\0\x29\x10\0\0\0\0\0\0\0"s;

std::string error_for(Bytes request, RequestError error) {
  std::string reply;
  return find_protocol("dns")->error_reply(request, error, "", reply) ? reply : "none";
}

std::string dns_query_for(const std::string& labels) { return "\1\2\1\0\0\1\0\0\0\0\0\0"s + labels + "\0\0\1\0\1"s; }

TEST(Dns, HasFields) {
  EXPECT_EQ(probe::get("dns.id", kQuery), "258");
  EXPECT_EQ(probe::get("dns.name", kQuery), "db.test");
  EXPECT_EQ(probe::get("dns.type", kQuery), "1");
  for (size_t size = 0; size < 12 + kQuestion.size(); ++size) {
    EXPECT_EQ(probe::get("dns.name", kQuery.substr(0, size)), "(missing)");
    EXPECT_EQ(probe::get("dns.type", kQuery.substr(0, size)), "(missing)");
  }
}

TEST(Dns, ANameHasOneSpelling) {
  EXPECT_EQ(probe::get("dns.name", dns_query_for("\2Db\4TEST")), "db.test");
  EXPECT_EQ(probe::get("dns.name", dns_query_for("")), "");
  EXPECT_EQ(probe::get("dns.name", dns_query_for("\3x.y\3 \\\xff")), R"(x\046y.\032\092\255)");
  EXPECT_EQ(probe::get("dns.name", dns_query_for("\xc0\x0c")), "(missing)");
  EXPECT_EQ(probe::canonical("dns.name", "DB.Test."), "db.test");
  EXPECT_EQ(probe::canonical("dns.name", R"(x\.y.\065\.)"), R"(x\046y.a\046)");
  EXPECT_EQ(probe::canonical("dns.name", "."), "");
  EXPECT_THROW(find_field("dns.name")->canonical("a..b"), std::invalid_argument);
}

TEST(Dns, ANameHasAtMost255Bytes) {
  const std::string label = '\77' + std::string(63, 'x');
  const std::string longest = dns_query_for(label + label + label + '\75' + std::string(61, 'x'));
  const std::string name = probe::get("dns.name", longest);
  EXPECT_EQ(name.size(), 253);
  EXPECT_EQ(probe::set("dns.name", dns_query_for(""), name), longest);
  EXPECT_EQ(probe::set("dns.name", longest, name + 'x'), "(cannot carry)");
  EXPECT_EQ(probe::get("dns.name", dns_query_for(label + label + label + '\76' + std::string(62, 'x'))), "(missing)");
}

TEST(Dns, ATypeIsWrittenAsANameOrANumber) {
  for (const char* written : {"AAAA", "aaaa", "28", "TYPE28"}) EXPECT_EQ(probe::canonical("dns.type", written), "28");
  EXPECT_THROW(find_field("dns.type")->canonical("AAA"), std::invalid_argument);
  EXPECT_THROW(find_field("dns.type")->canonical("65536"), std::invalid_argument);
}

TEST(Dns, AQuestionChangesUnlessARecordDependsOnIt) {
  EXPECT_EQ(probe::set("dns.name", kQuery, "X.yz."), kQuery.substr(0, 12) + "\1X\2yz" + kQuery.substr(20));
  EXPECT_EQ(probe::set("dns.type", kQuery, "CAA"), kQuery.substr(0, 21) + "\1\1" + kQuery.substr(23));
  for (const char* name : {"a..b", ".a", "a\\", "\\25", "\\256"}) {
    EXPECT_EQ(probe::set("dns.name", kQuery, name), "(cannot carry)") << name;
  }
  EXPECT_EQ(probe::set("dns.name", kQuery, std::string(64, 'x')), "(cannot carry)");
  const std::string answer = "\1\2\x81\0\0\1\0\1\0\0\0\0"s + kQuestion + "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\1\2\3\4"s;
  EXPECT_EQ(probe::set("dns.name", answer, "x"), "(no place)");
  EXPECT_EQ(probe::set("dns.type", answer, "1"), "(no place)");
  probe::expect_sets_to_hold({kQuery, answer}, {{"dns.id", "7"}, {"dns.name", "x.y"}, {"dns.type", "28"}},
                             "\0\1\2.\xc0"s);
}

TEST(Dns, OnlyAWholeQueryIsSafeToRepeat) {
  const Protocol& dns = *find_protocol("dns");
  EXPECT_EQ(dns.expects(kQuery), Expectation::idempotent);
  std::string update = kQuery;
  update[2] = 5 << 3;
  EXPECT_EQ(dns.expects(update), Expectation::reply);
  for (size_t size = 0; size < 12 + kQuestion.size(); ++size) {
    EXPECT_EQ(dns.expects(kQuery.substr(0, size)), Expectation::reply) << size;
  }
}

TEST(Dns, AnErrorRepeatsTheIdAndTheQuestion) {
  EXPECT_EQ(error_for(kQuery, RequestError::refused), "\1\2\x81\5\0\1\0\0\0\0\0\0"s + kQuestion);
  EXPECT_EQ(error_for(kQuery, RequestError::no_reply), "\1\2\x81\2\0\1\0\0\0\0\0\0"s + kQuestion);
  EXPECT_EQ(error_for(kQuery.substr(0, 14), RequestError::refused), "\1\2\x81\5\0\0\0\0\0\0\0\0"s);
  EXPECT_EQ(error_for(kQuery.substr(0, 11), RequestError::refused), "none");
}

}  // namespace
}  // namespace culvert
