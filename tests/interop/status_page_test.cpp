#include <atomic>

#include "tests/interop/browser.h"

namespace culvert::test {
namespace {

std::string page_of(const Culvert& culvert) { return "http://" + culvert.address("metrics") + "/"; }

// Sends the same request until it is destroyed, and waits for one line of reply each time.
class SteadyClient {
 public:
  SteadyClient(Socket socket, std::string request)
      : socket_(std::move(socket)), thread_([this, request = std::move(request)] {
          while (!done_ && !socket_.ask(request).empty()) let_pass(20ms);
        }) {}
  ~SteadyClient() { done_ = true; }

 private:
  Socket socket_;
  std::atomic<bool> done_ = false;
  Background thread_;
};

// Each test starts a browser, so each goes through many checks.
class StatusPage : public testing::Test {
 protected:
  // Returns once the page has taken another sample.
  void await_refresh() {
    browser_.evaluate(R"(new Promise((done) => {
      let fetches = 0;
      new PerformanceObserver(() => ++fetches === 2 && done()).observe({type: 'resource'});
    }))");
  }

  bool fits_a_phone() {
    browser_.devtools("Emulation.setDeviceMetricsOverride",
                      {{"width", 360}, {"height", 700}, {"deviceScaleFactor", 1}, {"mobile", false}});
    const bool fits = browser_.evaluate("document.documentElement.scrollWidth <= 360");
    browser_.devtools("Emulation.clearDeviceMetricsOverride", nlohmann::json::object());
    return fits;
  }

  std::string background_in(const std::string& scheme) {
    const nlohmann::json feature{{"name", "prefers-color-scheme"}, {"value", scheme}};
    browser_.devtools("Emulation.setEmulatedMedia", {{"features", nlohmann::json::array({feature})}});
    return browser_.evaluate("getComputedStyle(document.body).backgroundColor");
  }

  Browser browser_;
};

TEST_F(StatusPage, DrawsTheFlowAndFollowsAnUpgradeAndARestart) {
  const Server server(echo);
  Culvert culvert(R"(
admin: {socket: admin.sock, metrics: @metrics}
upstreams: {<img src=pool>: {servers: [{name: first, address: @server}]}}
listeners:
  "'><img src=main>&amp;":
    listen: @main
    pipeline:
      - decode: line
      - {when: {json.level: debug}, drop: true}
      - {when: {json.level: "<img src=x>"}, reply: never}
      - forward: {to: <img src=pool>, mode: multiplex, match: order})",
                  {{"server", server.address()}});
  const std::string debug = R"({"level": "debug"})"
                            "\n";
  std::optional<SteadyClient> client(std::in_place, culvert.connect(), debug + debug + debug + "{}\n");
  browser_.open(page_of(culvert));

  EXPECT_TRUE(browser_.shows("#verdict", "^All is well$"));
  EXPECT_TRUE(browser_.shows(".flow .end", "^Clients 1 open$"));
  EXPECT_TRUE(browser_.shows(".flow [data-key='2']", R"(drop when json.level = debug [\d.]+/s · 7\d% .* Dropped)"));
  EXPECT_TRUE(browser_.shows(".flow [data-key='3']", "<img src=x>.* never matched"));
  EXPECT_TRUE(
      browser_.shows(".flow [data-key='4']", R"(forward [\d.]+/s · 2\d% .* <img src=pool> multiplex first [\d.]+/s)"));
  EXPECT_TRUE(browser_.shows("tbody .p50", R"(^[\d.]+ ms$)"));
  EXPECT_EQ(browser_.text(".title b"), "'><img src=main>&amp;");
  EXPECT_EQ(browser_.count("main img"), 0);
  EXPECT_TRUE(fits_a_phone());
  EXPECT_NE(background_in("dark"), background_in("light"));
  EXPECT_EQ(browser_.errors(), "");  // where anything that the policy blocks would be

  upgrade_fully(culvert);
  EXPECT_TRUE(browser_.shows("#service", "1 upgrade"));
  client.reset();
  ASSERT_EQ(culvert.stop(), 0);
  EXPECT_TRUE(browser_.shows("#verdict", "Connection to culvert lost"));
  culvert.start();
  EXPECT_TRUE(browser_.shows("#verdict", "^All is well$"));
  EXPECT_TRUE(browser_.shows(".chart:first-child .value", "^0/s$"));
  // The client cannot have sent over 200 messages a second.
  EXPECT_TRUE(browser_.shows(".chart:first-child .axis", R"(peak ([12]?\d)?\d(\.\d)?/s)"));

  // Rates from totals that fall, jump at a reload, and start again, at one sample a second.
  EXPECT_EQ(browser_.evaluate(R"(import('./history.js').then(({History}) => {
    const history = new History();
    return [[0, 0, 100], [0, 0, 110], [0, 0, 3], [0, 0, 23], [0, 1, 9000], [0, 1, 9030], [1, 0, 9999], [1, 0, 9999]].map(
      ([start_time, reloads, total], uptime) => {
        history.begin({start_time, uptime, reloads, upgrades: 0}, uptime);
        return history.count('key', total).rate;
      });
  }))"),
            nlohmann::json::parse("[null, 10, 10, 20, 20, 30, null, 0]"));
}

TEST_F(StatusPage, SaysWhatIsWrong) {
  const Server server(echo);
  const std::string config = R"(
admin: {socket: admin.sock, metrics: @metrics}
upstreams:
  archive: {servers: [@dead], queue: {path: archive.queue}}
  shadow: {servers: [@gone]}
listeners:
  logs:
    listen: @logs
    pipeline: [decode: line, mirror: {to: shadow}, forward: {to: archive, mode: spread, match: none}]
  main: {listen: @main, pipeline: [decode: @framing, forward: {to: @server}]})";
  Culvert culvert(config, {{"server", server.address()}, {"framing", "line"}});
  Socket old = culvert.connect();
  ASSERT_EQ(old.ask("hello\n"), "hello\n");
  culvert.reload(config, {{"framing", "json"}});
  write_file(culvert.config_path(), read_file(culvert.config_path()) + "hunter2: 1\n");
  ASSERT_EQ(culvert.command({"reload"}).status, 1);
  Socket sender = culvert.connect("logs");
  sender.send("one\ntwo\n");
  sender.close();
  browser_.open(page_of(culvert));

  for (const char* finding : {"2 messages lost 2 for shadow", "2 messages queued on disk For archive", "Reload refused",
                              "1 stale connection", "upstreams? ha(s|ve) no server", "servers? down"}) {
    EXPECT_TRUE(browser_.shows("#findings", finding));
  }
  EXPECT_TRUE(browser_.shows("#findings [data-key=lost]:has(.icon.critical)", R"(The latest was \d+ s ago)"));
  EXPECT_TRUE(browser_.shows("#health.critical #verdict", R"(^\d problems$)"));
  EXPECT_TRUE(browser_.shows("tbody tr:first-child", R"(down .* \d+ s ago)"));
  EXPECT_FALSE(contains(browser_.text("body"), "hunter2"));
  EXPECT_TRUE(fits_a_phone());

  browser_.type("#findings [data-key=lost] button", Browser::kEnter);
  EXPECT_EQ(browser_.count("#findings [data-key=lost] .icon.note"), 1);
  browser_.type("#findings [data-key=down] button", Browser::kEnter);
  EXPECT_FALSE(contains(browser_.text("tbody"), server.address()));
  EXPECT_EQ(browser_.errors(), "");
}

TEST_F(StatusPage, IsUsableByKeyboardWithAThousandServersAndListeners) {
  std::string config = "admin: {socket: admin.sock, metrics: @metrics}\nupstreams:\n  pool:\n    servers:\n";
  std::string listeners = "listeners:\n";
  for (int index = 1; index <= 1000; ++index) {
    const std::string number = std::to_string(index);
    config += "      - {name: s" + number + ", address: 'unix:s" + number + "'}\n";
    listeners += "  l" + number + ": {listen: 'unix:l" + number + "', pipeline: [forward: {to: pool}]}\n";
  }
  const Culvert culvert(config + listeners);
  culvert.must({"drain", "pool", "s777"});
  browser_.open(page_of(culvert));

  ASSERT_TRUE(browser_.shows("#verdict-detail", "1,000 listeners · 999 of 1,000 servers up"));
  EXPECT_LT(browser_.count("*"), 5000);
  EXPECT_EQ(browser_.text("tbody tr:nth-child(-n+3) b"), "s777 s1 s2");

  browser_.type("th.server button", std::string(Browser::kEnter) + Browser::kEnter);
  EXPECT_EQ(browser_.text("tbody tr:nth-child(-n+2) b"), "s1000 s999");
  browser_.type("#server-table .pager button:last-child", Browser::kEnter);
  EXPECT_EQ(browser_.text("tbody tr:first-child b"), "s950");
  await_refresh();
  EXPECT_EQ(browser_.text("#server-table :focus"), "Next");

  browser_.type("#server-filter", "POOL drain");
  EXPECT_EQ(browser_.text("tbody b"), "s777");
  browser_.type("#listener-filter", std::string("l512") + Browser::kTab);
  EXPECT_EQ(browser_.text(".listener :focus .title b"), "l512");
  EXPECT_CONTAINS(browser_.text(".flow .leaves"), "and 996 more");
  browser_.type(":focus", Browser::kEnter);
  EXPECT_EQ(browser_.count(".flow"), 0);

  // The address brings the same view back.
  browser_.open(browser_.evaluate("location.href"));
  EXPECT_TRUE(browser_.shows("tbody b, .title b", "^l512 s777$"));
  EXPECT_EQ(browser_.errors(), "");
}

}  // namespace
}  // namespace culvert::test
