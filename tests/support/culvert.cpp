#include "tests/support/culvert.h"

#include <gtest/gtest.h>

#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tests/support/data.h"

namespace culvert::test {
namespace {

constexpr size_t kLogShown = 8 * kKiB;

std::string text_of(const nlohmann::json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

Fields fields_of(const nlohmann::json& object) {
  Fields fields;
  for (const auto& item : object.items()) fields[item.key()] = text_of(item.value());
  return fields;
}

void expect_no_sanitizer_report(const std::string& log) {
  EXPECT_FALSE(contains(log, "Sanitizer") || contains(log, "runtime error:")) << log;
}

Result run_checked(const Command& command, const std::string& input) {
  Result result = run(command, input);
  expect_no_sanitizer_report(result.err);
  return result;
}

}  // namespace

std::string culvert_binary() {
  const char* other = std::getenv("CULVERT_BINARY");
  return other ? other : CULVERT_BUILT_BINARY;
}

Result run_culvert(Command arguments, const std::string& input) {
  arguments.insert(arguments.begin(), culvert_binary());
  return run_checked(arguments, input);
}

Culvert::Culvert() { dir_.link("culvert", culvert_binary()); }

Culvert::Culvert(const std::string& config, const Fields& values) : Culvert() {
  configure(config, values);
  start();
}

Culvert::~Culvert() {
  if (!process_) return;
  if (!exit_judged_) {
    EXPECT_TRUE(running()) << "the daemon ended by itself";
    signal(SIGTERM);
    if (!process_->wait(50ms)) signal(SIGINT);  // a second signal does not wait for connections
    EXPECT_EQ(process_->wait().value_or(-1), 0) << "the daemon's exit status";
  }
  const std::string text = log();
  expect_no_sanitizer_report(text);
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cerr << "The daemon's log ends:\n" << text.substr(text.size() - std::min(text.size(), kLogShown));
  }
}

std::string Culvert::expand(const std::string& config) {
  std::string text;
  size_t done = 0;
  for (size_t at = 0; (at = config.find('@', done)) != std::string::npos;) {
    text.append(config, done, at - done);
    done = std::min(config.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", at + 1), config.size());
    const std::string name = config.substr(at + 1, done - at - 1);
    if (!values_.contains(name)) values_[name] = name.empty() ? "@" : free_address();
    text += values_[name];
  }
  return text.append(config, done);
}

void Culvert::configure(const std::string& config, const Fields& values) {
  for (const auto& [name, value] : values) values_[name] = value;
  std::string text = expand(config) + "\n";
  for (const std::string line :
       {"workers: 2", "pin_workers: false", "log: {format: json}", "admin: {socket: admin.sock}"}) {
    if (!contains("\n" + text, "\n" + line.substr(0, line.find(' ')))) text += line + "\n";
  }
  write_file(config_path(), text);
}

void Culvert::start(const Launch& launch) {
  Command line = launch.wrapper;
  line.insert(line.end(), {binary_path(), "run", "--config", config_path()});
  line.insert(line.end(), launch.arguments.begin(), launch.arguments.end());
  process_.emplace(line, ProcessOptions{.error_fd = launch.log_fd});
  exit_judged_ = false;
  if (!eventually([&] { return !running() || command({"status"}).status == 0; }) || !running()) {
    exit_judged_ = true;
    throw std::runtime_error("the daemon did not start: " + log());
  }
}

int Culvert::stop() {
  signal(SIGTERM);
  return wait_exit();
}

int Culvert::wait_exit() {
  exit_judged_ = true;
  const std::optional<int> status = process_->wait();
  if (!status) throw std::runtime_error("the daemon did not exit");
  return *status;
}

Socket Culvert::connect(const std::string& name, const std::string& from) const {
  return connect_to(address(name), from);
}

Command Culvert::command_line(Command arguments) const {
  arguments.insert(arguments.begin(), culvert_binary());
  arguments.insert(arguments.end(), {"--config", config_path()});
  return arguments;
}

Result Culvert::command(Command arguments, const std::string& input) const {
  return run_checked(command_line(std::move(arguments)), input);
}

std::string Culvert::must(Command arguments) const {
  const std::string name = arguments.at(0);
  const Result result = command(std::move(arguments));
  if (result.status != 0) throw std::runtime_error("culvert " + name + " failed: " + result.out + result.err);
  return result.out;
}

void Culvert::reload(const std::string& config, const Fields& values) {
  configure(config, values);
  must({"reload"});
}

nlohmann::json Culvert::status() const { return nlohmann::json::parse(must({"status", "--json"})); }

std::string Culvert::status(const std::string& pointer) const {
  return text_of(status().value(nlohmann::json::json_pointer(pointer), nlohmann::json("")));
}

Fields Culvert::server(const std::string& upstream, const std::string& address) const {
  const nlohmann::json report = status();
  for (const nlohmann::json& entry : report.at("upstreams").at(upstream).at("servers")) {
    if (entry.at("address") == address) return fields_of(entry);
  }
  return {};
}

bool Culvert::becomes(const std::string& upstream, const std::string& address, const std::string& state) const {
  return eventually([&] { return server(upstream, address)["state"] == state; });
}

bool Culvert::settles_at(size_t connections, const std::string& listener) const {
  return eventually([&] { return status("/listeners/" + listener + "/connections") == std::to_string(connections); });
}

bool Culvert::logs(const std::string& text) const {
  return eventually([&] { return contains(log(), text); });
}

std::vector<Fields> Culvert::access_log() const {
  std::vector<Fields> entries;
  for (const std::string& line : lines_of(log())) {
    const auto entry = nlohmann::json::parse(line, nullptr, false);
    if (entry.contains("closed_by")) entries.push_back(fields_of(entry));
  }
  return entries;
}

Fields Culvert::access_entry(size_t index) const {
  std::vector<Fields> entries;
  if (!eventually([&] { return (entries = access_log()).size() > index; })) {
    throw std::runtime_error("the access log has no line " + std::to_string(index + 1));
  }
  return entries[index];
}

bool Culvert::closes_one_for(const std::string& reason) const { return logs(R"("reason":")" + reason + '"'); }

pid_t Culvert::engine() const {
  std::vector<pid_t> found;
  if (!eventually([&] { return (found = engines()).size() == 1; })) {
    throw std::runtime_error(std::to_string(found.size()) + " engines are running");
  }
  return found[0];
}

void upgrade_fully(const Culvert& culvert) {
  const pid_t before = culvert.engine();
  culvert.must({"upgrade"});
  ASSERT_NE(culvert.engine(), before);
}

}  // namespace culvert::test
