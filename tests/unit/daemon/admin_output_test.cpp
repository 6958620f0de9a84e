#include <gmock/gmock.h>

#include <regex>

#include "daemon/admin/dashboard.h"
#include "daemon/admin/documents.h"
#include "daemon/admin/tap_queue.h"
#include "daemon/http/metrics_text.h"

namespace culvert::admin {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

Report report_with(size_t listeners) {
  Report report{.workers = {{.cpu = 3}, {}}};
  for (size_t index = 0; index < listeners; ++index) {
    report.listeners.push_back({.name = "l" + std::to_string(index), .listen = "127.0.0.1:9000"});
  }
  report.upstreams.push_back(
      {.name = "db",
       .servers = {{.address = "127.0.0.1:1", .state = "up", .name = "127.0.0.1:1"},
                   {.address = "127.0.0.1:2", .state = "down", .last_error = "refused", .name = "127.0.0.1:2"}}});
  return report;
}

Json status_at(double uptime, const Report& report) {
  Json status = status_document(report, {}, true);
  status["uptime"] = uptime;
  return status;
}

Overview overview_after_2s(const Report& before, const Report& now) {
  return overview_of(status_at(10, before), status_at(12, now));
}

const Endpoint kTapped{*IpAddress::parse("127.0.0.9"), 4000};

TEST(AdminLayout, NumbersChangeUnitBeforeTheyGrowAFourthDigit) {
  EXPECT_EQ(brief_count(999), "999");
  EXPECT_EQ(brief_count(999.6), "1.0k");
  EXPECT_EQ(brief_count(123'456'789), "123M");
  EXPECT_EQ(brief_size(1536), "1.5 KiB");
  EXPECT_EQ(brief_duration(0.012), "12ms");
  EXPECT_EQ(brief_duration(306), "5m06s");
  EXPECT_EQ(brief_duration(90'000), "1d01h");
}

TEST(AdminLayout, TablesAlignCharactersAndEscapeControls) {
  Table table({"NAME", ">N"});
  table.add({"süß", "1"});
  table.add({"\x1b[2J", "100"});
  EXPECT_THAT(table.lines(), ElementsAre("NAME       N", "süß        1", "\\x1b[2J  100"));
  EXPECT_THAT(escape_controls("\xc2\x9b"), Not(HasSubstr("\xc2\x9b")));
  EXPECT_EQ(clipped("süß", 2), "sü");
}

TEST(AdminLayout, GraphsShowTheLatestValuesAndAnyTrafficAtAll) {
  const std::vector<double> values{9999, 0, 1, 50, 100};
  EXPECT_THAT(bar_graph(values, 4, 2), ElementsAre("   █", " ▁██"));
  EXPECT_THAT(bar_graph({}, 2, 1), ElementsAre("  "));
}

TEST(AdminViews, RatesAreTheDifferenceOverTheTime) {
  Report before = report_with(1);
  before.listeners[0].counters.flows[0].bytes = 1000;
  before.listeners[0].counters.accepted = 50;
  Report now = report_with(2);
  now.listeners[0].counters.flows[0].bytes = 5096;
  now.listeners[1].counters.flows[0].bytes = 777;
  now.workers[0].cpu_time = 500ms;

  const Overview overview = overview_after_2s(before, now);
  EXPECT_EQ(overview.total.request_bytes, 2048) << "a new listener has no rate yet";
  EXPECT_EQ(overview.total.accepts, 0) << "a counter that fell gives no negative rate";
  const std::string text = status_text(overview);
  EXPECT_THAT(text, ContainsRegex("l0 +127.0.0.1:9000 .* 2.0 KiB"));
  EXPECT_THAT(text, ContainsRegex("db +127.0.0.1:2 +down .* refused"));
  EXPECT_THAT(text, ContainsRegex("0 +3 +0 +25%\n +1 +any"));
}

TEST(AdminViews, ANameThatIsNotUtf8StillGivesJson) {
  Report report = report_with(1);
  report.upstreams[0].dns_error = "bad \xff\n";
  EXPECT_EQ(Json::parse(json_line(status_at(1, report)))["upstreams"]["db"]["dns_error"], "bad \uFFFD\n");
}

Report report_with_losses() {
  Report report = report_with(1);
  UpstreamReport& upstream = report.upstreams[0];
  upstream.counters.lost[static_cast<size_t>(LossReason::server_reset)] = 1200;
  upstream.counters.lost[static_cast<size_t>(LossReason::shutdown)] = 34;
  upstream.counters.retried = 5;
  upstream.queued = 67;
  return report;
}

TEST(AdminViews, LostAndQueuedMessagesStandOut) {
  const Json upstream = status_at(1, report_with_losses())["upstreams"]["db"];
  EXPECT_EQ(upstream["lost"], 1234);
  EXPECT_EQ(upstream["lost_by_reason"], (Json{{"server_reset", 1200}, {"shutdown", 34}}));
  EXPECT_EQ(upstream["retried"], 5);
  EXPECT_EQ(upstream["queued"], 67);

  const Overview overview = overview_after_2s(report_with(1), report_with_losses());
  EXPECT_THAT(status_text(overview),
              HasSubstr("\nMESSAGES LOST: db 1234 (server_reset 1200, shutdown 34)\nMESSAGES QUEUED: db 67\n"));
  Dashboard dashboard;
  dashboard.add(overview);
  EXPECT_THAT(joined(dashboard.draw({80, 24})), HasSubstr("\x1b[1;31mMESSAGES LOST: db 1234"));
  EXPECT_THAT(status_text(overview_after_2s(report_with(1), report_with(1))), Not(HasSubstr("MESSAGES")));
}

TEST(AdminViews, ShowADaemonThatCountsNoLosses) {
  Json status = status_at(1, report_with(1));
  for (const char* member : {"lost", "lost_by_reason", "retried", "queued"}) status["upstreams"]["db"].erase(member);
  EXPECT_THAT(status_text(overview_of(status, status)), HasSubstr("refused"));
}

TEST(AdminDashboard, CutsNoNumberAndShowsReplyTimesInEightyColumns) {
  Report report = report_with(1);
  report.upstreams[0].servers[0] = {.address = "192.168.100.100:7001",
                                    .state = "up",
                                    .name = "primary",
                                    .traffic = {.reply_time = Percentiles{77ms, 99ms}}};
  Dashboard dashboard;
  dashboard.add(overview_after_2s(report, report));
  const auto row_in = [&](size_t columns) {
    const Lines screen = dashboard.draw({columns, 24});
    const auto row =
        std::ranges::find_if(screen, [](const std::string& line) { return line.find("primary") != std::string::npos; });
    return row == screen.end() ? "" : *row;
  };
  EXPECT_THAT(row_in(80), EndsWith("77.0ms  99.0ms"));
  EXPECT_THAT(row_in(120), HasSubstr("primary (192.168.100.100:7001)"));
  for (size_t columns = 50; columns < 80; ++columns) EXPECT_THAT(row_in(columns), ContainsRegex("( 0| B|ms)$"));
}

TEST(AdminDashboard, FitsEveryScreen) {
  Dashboard dashboard;
  dashboard.add(overview_after_2s(report_with(30), report_with(30)));
  const std::regex style("\x1b\\[[0-9;]*m");
  for (const size_t columns : {1, 39, 40, 80, 201}) {
    for (const size_t rows : {1, 5, 8, 19, 20, 24, 70}) {
      const Lines screen = dashboard.draw({columns, rows});
      EXPECT_LE(screen.size(), rows);
      for (const std::string& line : screen) EXPECT_LE(width_of(std::regex_replace(line, style, "")), columns);
    }
  }
}

TEST(AdminDashboard, KeepsTheBusiestListenerAndTheSickServerInView) {
  Report now = report_with(30);
  now.listeners[29].counters.flows[1].bytes = 1;
  now.upstreams[0].servers.insert(now.upstreams[0].servers.begin(), 30, now.upstreams[0].servers[0]);
  Dashboard dashboard;
  dashboard.add(overview_after_2s(report_with(30), now));
  const std::string screen = joined(dashboard.draw({80, 24}));
  EXPECT_THAT(screen, HasSubstr("\nl29 "));
  EXPECT_THAT(screen, HasSubstr("refused"));
  EXPECT_THAT(screen, ContainsRegex("and [0-9]+ more"));
}

TEST(AdminMetrics, HistogramsAreCumulativeAndInSeconds) {
  Report report = report_with(1);
  for (const uint64_t microseconds : {16, 17, 1'000'000'000})
    report.upstreams[0].counters.connect_time.add(microseconds);
  const std::string text = metrics_text(report, {}, true);
  for (const char* sample :
       {R"(bucket{upstream="db",le="1.6e-05"} 1)", R"(bucket{upstream="db",le="6.4e-05"} 2)",
        R"(bucket{upstream="db",le="+Inf"} 3)", R"(sum{upstream="db"} 1000.000033)", R"(count{upstream="db"} 3)"}) {
    EXPECT_THAT(text, HasSubstr(std::string("\nculvert_upstream_connect_seconds_") + sample + '\n'));
  }
}

TEST(AdminMetrics, LabelsAreEscapedAndNeverRepeated) {
  Report report = report_with(1);
  report.listeners[0].name = "a\"b\\c\nd";
  report.certificates.assign(2, {"/site.pem", std::chrono::system_clock::time_point(1'900'000'000s)});
  const std::string text = metrics_text(report, {}, true);
  EXPECT_THAT(text, HasSubstr(R"(culvert_connections{listener="a\"b\\c\nd"} 0)"));
  EXPECT_THAT(text, HasSubstr("{file=\"/site.pem\"} 1900000000\n"));
  EXPECT_EQ(text.find("/site.pem"), text.rfind("/site.pem"));
}

TEST(AdminMetrics, ZerosAreLeftOutOnlyAmongManyListeners) {
  const std::string zero = R"(culvert_connections_closed_total{listener="l0",reason="reset"} 0)";
  EXPECT_THAT(metrics_text(report_with(kMostWithZeros), {}, true), HasSubstr(zero));
  Report many = report_with(kMostWithZeros + 1);
  many.listeners[0].counters.closed[static_cast<size_t>(CloseReason::denied)] = 7;
  const std::string text = metrics_text(many, {}, true);
  EXPECT_THAT(text, Not(HasSubstr(zero)));
  EXPECT_THAT(text, HasSubstr(R"({listener="l0",reason="denied"} 7)"));
}

TEST(AdminMetrics, EverySeriesOfLossesIsThereBeforeItsFirst) {
  Report report = report_with_losses();
  while (report.upstreams.size() <= kMostWithZeros)
    report.upstreams.push_back({.name = std::to_string(report.upstreams.size())});
  const std::string text = metrics_text(report, {}, true);
  for (const char* sample : {R"(lost_messages_total{upstream="db",reason="server_reset"} 1200)",
                             R"(lost_messages_total{upstream="1",reason="disk_queue"} 0)",
                             R"(retried_messages_total{upstream="db"} 5)", R"(queued_messages{upstream="db"} 67)"}) {
    EXPECT_THAT(text, HasSubstr(std::string("\nculvert_") + sample + '\n'));
  }
}

TEST(AdminTap, ShowsOneClientAndNoPayloadUnlessAsked) {
  TapQueue queue(kTapped.ip, false);
  queue.see(7, kTapped, Direction::reply, "secret");
  queue.see(8, {*IpAddress::parse("127.0.0.1"), 4000}, Direction::request, "other");
  EXPECT_THAT(queue.take_lines(), testing::MatchesRegex("[0-9:.]{12}Z 7 127.0.0.9:4000 reply   6 B\n"));
  EXPECT_EQ(queue.take_lines(), "");
}

TEST(AdminTap, PayloadIsEscapedAndCut) {
  TapQueue queue(std::nullopt, true);
  queue.see(1, kTapped, Direction::request, std::string(TapQueue::kLongestPayload + 1, 'x'));
  queue.see(1, kTapped, Direction::request, "a\n\x1b\xff");
  const std::string lines = queue.take_lines();
  EXPECT_THAT(lines, HasSubstr("xx\"...\n"));
  EXPECT_THAT(lines, EndsWith("4 B \"a\\n\\x1b\\xff\"\n"));
}

TEST(AdminTap, CountsWhatDoesNotFitAndRecovers) {
  TapQueue queue(std::nullopt, false);
  for (size_t sent = 0; sent < TapQueue::kMostMessages + 5; ++sent) queue.see(1, kTapped, Direction::request, "x");
  EXPECT_THAT(queue.take_lines(), EndsWith("1 B\n# 5 more not shown\n"));
  queue.see(1, kTapped, Direction::request, "xy");
  EXPECT_THAT(queue.take_lines(), EndsWith("2 B\n"));
}

}  // namespace
}  // namespace culvert::admin
