// The parts of name resolution that do no I/O.

#include <gmock/gmock.h>

#include "core/runtime/dns_answer.h"
#include "core/runtime/dns_records.h"
#include "core/runtime/dns_search.h"
#include "tests/support/data.h"

namespace culvert::test {
namespace {

using Outcome = DnsResult::Outcome;
using testing::ElementsAre;
using testing::IsEmpty;

IpAddress ip_named(const char* text) { return IpAddress::parse(text).value(); }

DnsResult found_for(Duration ttl) { return {.targets = {{.addresses = {ip_named("10.0.0.1")}}}, .ttl = ttl}; }

const DnsResult kNoSuchName{.outcome = Outcome::missing, .error = "no such name"};
const DnsResult kServerFailure{.outcome = Outcome::failed, .error = "SERVFAIL"};

TEST(DnsHistory, WaitsForTheTtlWithinItsBounds) {
  DnsHistory history;
  EXPECT_EQ(history.take(found_for(0s), 30s, {}), 1s);
  EXPECT_EQ(history.take(found_for(7s), 30s, {}), 7s);
  EXPECT_EQ(history.take(found_for(600s), 30s, {}), 30s);
}

TEST(DnsHistory, FailuresBackOffAndNeverEmptyAName) {
  DnsHistory history;
  history.take(found_for(5s), 30s, {});
  std::vector<Duration> waits(7);
  TimePoint now{};
  for (Duration& wait : waits) wait = history.take(kServerFailure, 30s, now += 1h);
  EXPECT_THAT(waits, ElementsAre(250ms, 500ms, 1s, 2s, 4s, 5s, 5s));
  EXPECT_EQ(history.answer.addresses.size(), 1);
}

TEST(DnsHistory, AMissingNameIsEmptiedAtMaxTtlFromItsLatestDisappearance) {
  DnsHistory history;
  history.take(kNoSuchName, 30s, TimePoint(0s));
  history.take(found_for(5s), 30s, TimePoint(90s));
  TimePoint now(100s);
  for (Duration wait{}; !history.answer.is_empty() && now < TimePoint(1h);) {
    wait = history.take(kNoSuchName, 30s, now += wait);
  }
  EXPECT_EQ(now, TimePoint(130s));
  EXPECT_EQ(history.answer.error, "no such name");
}

TEST(DnsHistory, OnlyAFamilyWhoseQueryFailedIsKept) {
  DnsHistory history;
  history.take({.targets = {{.addresses = {ip_named("fd00::1"), ip_named("10.0.0.1")}}}}, 30s, {});
  history.take({.targets = {{.addresses = {ip_named("10.0.0.2")}}}, .unanswered = {{"", false}}}, 30s, {});
  EXPECT_THAT(history.answer.addresses, ElementsAre(ip_named("10.0.0.2"), ip_named("fd00::1")));
  history.take(found_for(5s), 30s, {});
  EXPECT_THAT(history.answer.addresses, ElementsAre(ip_named("10.0.0.1")));
}

TEST(DnsSearch, FollowsTheLastSearchLineAndNdots) {
  DnsSearch search;
  search.read("domain old.test\r\n\n# search no.test\nsearch a.test.\t. b.test ; why\r\noptions edns0 ndots:2\r\n");
  EXPECT_THAT(search.candidates("db.x"), ElementsAre("db.x.a.test", "db.x.b.test", "db.x"));
  EXPECT_THAT(search.candidates("db.x.y"), ElementsAre("db.x.y", "db.x.y.a.test", "db.x.y.b.test"));
  EXPECT_THAT(search.candidates("db."), ElementsAre("db"));
}

std::string dns_record(const std::string& name, int type, uint32_t ttl, const std::string& data) {
  return name + big_endian(type, 2) + big_endian(1, 2) + big_endian(ttl, 4) + prefixed(data);
}

// An SRV record for "s", whose target "Pod.s" is compressed. Then an address of it, and one of another name.
std::string srv_response() {
  const std::string service = big_endian(0xc00c, 2);
  return big_endian(0x8180, 4) + big_endian(0x0001'0001'0000'0002, 8) + "\1s" + big_endian(0x0021'0001, 5) +
         dns_record(service, 33, 20, big_endian(0x0001'0002'0003, 6) + "\3Pod" + service) +
         dns_record("\3pOD" + service, 1, 10, big_endian(0x0a000001, 4)) +
         dns_record("\2ns" + service, 1, 5, big_endian(0x0a000002, 4));
}

TEST(DnsRecords, GivesATargetItsOwnAdditionalAddresses) {
  const DnsRecords records = DnsRecords::parse(srv_response()).value();
  EXPECT_THAT(records.targets, ElementsAre(ServiceTarget{1, "pod.s", 3, 2, {ip_named("10.0.0.1")}}));
  EXPECT_THAT(records.addresses, IsEmpty());
  EXPECT_EQ(records.ttl, 10s);
}

TEST(DnsRecords, RefusesAResponseThatIsCutAnywhere) {
  const std::string response = srv_response();
  for (size_t size = 0; size < response.size(); ++size)
    EXPECT_FALSE(DnsRecords::parse(response.substr(0, size))) << size;
}

}  // namespace
}  // namespace culvert::test
