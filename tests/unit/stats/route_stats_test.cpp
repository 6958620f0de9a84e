#include "core/stats/route_stats.h"

#include <gmock/gmock.h>

#include "core/stats/condition_text.h"

namespace culvert {
namespace {

using testing::ElementsAre;

ConditionSpec when_equal(const std::string& field, const std::string& value) {
  return {{.tests = {{field, {.values = {value}}}}}};
}

// It decodes, drops each of these severities, and forwards.
std::shared_ptr<RouteStats> route_dropping(const std::vector<std::string>& severities) {
  RouteSpec route{.outlets = {{.upstream = "pool"}}, .requests = {.decode = FramingSpec{LineSpec{}}, .last_step = 2}};
  for (const std::string& severity : severities) {
    route.requests.stages.emplace_back(DropSpec(), when_equal("syslog.severity", severity), route.requests.last_step++);
  }
  return std::make_shared<RouteStats>(route, nullptr, 2);
}

void count_ended(RouteStats& route, size_t worker, size_t stage, uint64_t count) {
  route.stages(worker, Direction::request)[stage].taken.add(count);
  route.stages(worker, Direction::request)[stage].ended.add(count);
}

std::vector<uint64_t> taken_in(const StepLedger& ledger) {
  const std::vector<RouteReport> routes = ledger.report();
  std::vector<uint64_t> counts;
  for (const StepTotal& step : routes.at(0).steps[Direction::request]) counts.push_back(step.taken);
  return counts;
}

TEST(StepLedger, ACountStaysWithItsStep) {
  StepLedger ledger;
  auto first = route_dropping({"debug", "info"});
  ledger.configure({}, first);
  count_ended(*first, 0, 0, 1);
  count_ended(*first, 1, 1, 20);
  count_ended(*first, 1, 2, 300);
  EXPECT_THAT(taken_in(ledger), ElementsAre(321, 1, 20, 300));

  ledger.configure({}, route_dropping({"notice", "debug"}));
  count_ended(*first, 0, 0, 1);
  EXPECT_THAT(taken_in(ledger), ElementsAre(322, 0, 2, 300)) << "a connection with the old steps still counts";

  const std::weak_ptr<RouteStats> gone = std::exchange(first, nullptr);
  ledger.configure({}, route_dropping({"debug", "debug"}));
  EXPECT_TRUE(gone.expired());
  EXPECT_THAT(taken_in(ledger), ElementsAre(322, 2, 0, 300));

  StepLedger next;
  next.configure({}, route_dropping({"info", "debug"}));
  next.add(ledger.save());
  EXPECT_THAT(taken_in(next), ElementsAre(322, 0, 2, 300));
}

TEST(ConditionText, SaysEachKindOfTest) {
  const ConditionSpec when{
      {.tests = {{"size", {.min = "1", .max = "9"}}, {"json.a", {.negated = {{.values = {"x", "y"}}}}}}},
      {.tests = {{"json.b", {.exists = false}}}, .chance = 0.015}};
  EXPECT_EQ(condition_text(when, Disclosure::safe),
            "size >= 1 and size <= 9 and not (json.a = x, y) or json.b is missing and chance 1.5%");
}

TEST(ConditionText, LeavesOutSecretsPayloadAndAddresses) {
  for (const std::string field : {"message", "client.ip", "json.user.Password", "json.api_key", "fix.554"}) {
    EXPECT_EQ(condition_text(when_equal(field, "hunter2"), Disclosure::safe), field + " = ...");
  }
  const RouteConditions route{.sni = {"a.test"}, .source = {Cidr::parse("192.0.2.7")}, .prefix = {"AUTH"}};
  EXPECT_EQ(condition_text(route, Disclosure::safe), "sni = a.test and source = ... and prefix = ...");
}

TEST(ConditionText, LeavesOutAnAddressInAnyField) {
  for (const std::string value :
       {"192.0.2.7", "192.0.2.7:514", "from 192.0.2.7.", R"(^192\.0\.2\.7$)", "[2001:db8::7]:514"}) {
    EXPECT_EQ(condition_text(when_equal("json.src", value), Disclosure::safe), "json.src = ...");
    EXPECT_EQ(condition_text(when_equal("json.src", value), Disclosure::all), "json.src = " + value);
  }
  for (const std::string value : {"1.2.3", "12:30:00", "cafe", "..", "a.example"}) {
    EXPECT_EQ(condition_text(when_equal("json.src", value), Disclosure::safe), "json.src = " + value);
  }
}

TEST(ConditionText, IsShortAndPrintable) {
  EXPECT_EQ(condition_text(when_equal("kind", "\x1b\xff"), Disclosure::safe), "kind = \\x1b\\xff");
  std::string umlauts;
  for (int count = 0; count < 500; ++count) umlauts += "ü";
  EXPECT_EQ(condition_text(when_equal("a", umlauts), Disclosure::safe), "a = " + umlauts.substr(0, 112) + "...");
}

}  // namespace
}  // namespace culvert
