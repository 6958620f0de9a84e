#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "tests/interop/peers.h"
#include "tests/support/dns_server.h"

namespace culvert::test {
namespace {

const std::string kRulesFile = CULVERT_SOURCE_DIR "/packaging/prometheus-rules.yml";

std::vector<std::string> matches_in_rules(const RE2& pattern) {
  std::vector<std::string> all;
  const std::string rules = read_file(kRulesFile);
  re2::StringPiece rest(rules);
  for (std::string match; RE2::FindAndConsume(&rest, pattern, &match);) all.push_back(match);
  EXPECT_FALSE(all.empty());
  return all;
}

std::string scrape_of(const Culvert& culvert) {
  return output_of(
      {"curl", "--silent", "--fail", "--noproxy", "*", "http://" + culvert.address("metrics") + "/metrics"});
}

TEST(PrometheusRules, PassTheirOwnTests) {
  output_of({"promtool", "check", "rules", "--lint-fatal", kRulesFile});
  output_of({"promtool", "test", "rules", kInteropDir + "prometheus-rules-test.yml"});
}

TEST(PrometheusRules, AreEachTestedAndInTheManual) {
  const std::string tests = read_file(kInteropDir + "prometheus-rules-test.yml");
  const std::string manual = read_file(CULVERT_SOURCE_DIR "/docs/metrics.md");
  for (const std::string& alert : matches_in_rules(R"(- alert: (\w+))")) {
    EXPECT_CONTAINS(tests, alert);
    EXPECT_CONTAINS(manual, "`" + alert + "`");
  }
}

TEST(PrometheusRules, NameOnlyMetricsAndReasonsThatExist) {
  const Culvert culvert(R"(
admin: {socket: admin.sock, metrics: @metrics}
listeners: {main: {listen: @main, pipeline: [echo]}})");
  const std::string scrape = scrape_of(culvert);
  for (const std::string& metric : matches_in_rules(R"(\b(culvert_\w+))")) {
    EXPECT_CONTAINS(scrape, "# TYPE " + metric + " ");
  }
  for (std::string reasons : matches_in_rules(R"re(reason[=!~]+"([^"]+)")re")) {
    std::ranges::replace(reasons, '|', '\n');
    for (const std::string& reason : lines_of(reasons)) EXPECT_CONTAINS(scrape, "reason=\"" + reason + '"');
  }
}

TEST(PrometheusRules, OnRealMetricsOnlyANameThatNeverResolvedFires) {
  const DnsServer dns;
  const Server server(echo);
  const Culvert culvert(R"(
admin: {socket: admin.sock, metrics: @metrics}
dns: {servers: [@dns]}
upstreams: {healthy: {servers: [@server]}, unresolved: {servers: ["db.test:5432"]}}
listeners:
  main: {listen: @main, pipeline: [forward: {to: healthy}]}
  other: {listen: @other, pipeline: [forward: {to: unresolved}]})",
                        {{"dns", dns.address()}, {"server", server.address()}});

  // Each series keeps its value for half an hour.
  nlohmann::json test = nlohmann::json::parse(R"json({"interval": "1m", "promql_expr_test": [{
    "expr": "count by (alertname, alertstate, upstream) (ALERTS)", "eval_time": "30m",
    "exp_samples": [{"labels": "{alertname='CulvertNoServer', alertstate='firing', upstream='unresolved'}", "value": 1}]
  }]})json");
  for (const std::string& line : lines_of(scrape_of(culvert))) {
    if (line.starts_with('#')) continue;
    const size_t space = line.rfind(' ');
    test["input_series"].push_back({{"series", line.substr(0, space)}, {"values", line.substr(space + 1) + "+0x30"}});
  }
  const nlohmann::json file{{"rule_files", {kRulesFile}}, {"tests", {test}}};
  output_of({"promtool", "test", "rules", culvert.dir().write("test.yml", file.dump())});
}

}  // namespace
}  // namespace culvert::test
