#include "tests/interop/browser.h"

#include <re2/re2.h>
#include <unistd.h>

namespace culvert::test {
namespace {

Peer start_chromedriver(const TempDir& dir) {
  const std::string address = free_address();
  return {{"env", "HOME=" + dir.path(), "TMPDIR=" + dir.path(), "chromedriver", "--port=" + port_of(address)}, address};
}

std::string all_matching(const std::string& selector) {
  return "[...document.querySelectorAll(" + nlohmann::json(selector).dump() + ")]";
}

}  // namespace

Browser::Browser() : driver_(start_chromedriver(dir_)) {
  Command flags{"--headless",
                "--disable-gpu",
                "--disable-quic",
                "--disable-dev-shm-usage",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--window-size=1280,900",
                "--user-data-dir=" + dir_ / "profile"};
  if (geteuid() == 0) flags.emplace_back("--no-sandbox");  // it does not start as root otherwise
  nlohmann::json body;
  body["capabilities"]["alwaysMatch"]["goog:chromeOptions"]["args"] = flags;
  session_ += '/' + request("POST", "", body).at("sessionId").get<std::string>();
}

Browser::~Browser() {
  try {
    request("DELETE", "", nlohmann::json::object());
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

nlohmann::json Browser::request(const std::string& method, const std::string& path, const nlohmann::json& body) {
  const std::string answer = output_of({"curl", "--silent", "--show-error", "--noproxy", "*", "--request", method,
                                        "--json", "@-", "http://" + driver_.address + session_ + path},
                                       body.dump());
  nlohmann::json value = nlohmann::json::parse(answer).at("value");
  if (value.contains("error")) throw std::runtime_error(body.dump() + ": " + value.value("message", ""));
  return value;
}

void Browser::open(const std::string& url) { request("POST", "/url", {{"url", url}}); }

nlohmann::json Browser::evaluate(const std::string& expression) {
  return request("POST", "/execute/sync",
                 {{"script", "return (" + expression + ")"}, {"args", nlohmann::json::array()}});
}

nlohmann::json Browser::devtools(const std::string& command, const nlohmann::json& parameters) {
  return request("POST", "/goog/cdp/execute", {{"cmd", command}, {"params", parameters}});
}

void Browser::type(const std::string& selector, const std::string& keys) {
  const nlohmann::json element = request("POST", "/element", {{"using", "css selector"}, {"value", selector}});
  request("POST", "/element/" + element.front().get<std::string>() + "/value", {{"text", keys}});
}

std::string Browser::text(const std::string& selector) {
  return evaluate(all_matching(selector) + R"(.map((each) => each.innerText).join(' ').replace(/\s+/g, ' ').trim())");
}

size_t Browser::count(const std::string& selector) { return evaluate(all_matching(selector) + ".length"); }

std::string Browser::errors() {
  std::string all;
  for (const nlohmann::json& entry : request("POST", "/se/log", {{"type", "browser"}})) {
    if (entry["level"] == "SEVERE") all += entry.value("message", "") + '\n';
  }
  return all;
}

testing::AssertionResult Browser::shows(const std::string& selector, const std::string& pattern) {
  const RE2 expected(pattern);
  std::string seen;
  const auto matches = [&] {
    // Waiting in the browser spares it a stream of commands.
    evaluate("new Promise((done) => setTimeout(done, 100))");
    return RE2::PartialMatch(seen = text(selector), expected);
  };
  if (eventually(matches, 2 * kPatience)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it shows: " << seen << '\n' << errors();
}

}  // namespace culvert::test
