#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "config/config.h"
#include "core/base/bytes.h"

namespace culvert::config {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

inline constexpr const char* kFile = "/conf/c.yaml";

// Three lines.
inline const std::string kMinimal = "listeners:\n  a: {listen: 127.0.0.1:1,\n    pipeline: [echo]}\n";

inline LoadedSpec load(const std::string& yaml) { return load_text(yaml, kFile); }

// The lines of the error, each without the file's name. None if it loads.
inline std::vector<std::string> errors(const std::string& yaml) {
  std::vector<std::string> lines;
  try {
    load(yaml);
  } catch (const Error& error) {
    std::istringstream text(error.what());
    for (std::string line; std::getline(text, line);) {
      EXPECT_THAT(line, StartsWith(std::string(kFile) + ":"));
      lines.push_back(line.substr(line.find(':') + 1));
    }
  }
  return lines;
}

// Exactly one error, which has `cause` in it.
inline auto says(const std::string& cause) { return ElementsAre(HasSubstr(cause)); }
inline auto says(const std::string& position, const std::string& cause) {
  return ElementsAre(AllOf(StartsWith(position + ":"), HasSubstr(cause)));
}

// A file with one listener, and one upstream named u.
inline std::string with_listener(const std::string& settings, const std::string& upstream = "") {
  return "listeners: {a: {listen: 127.0.0.1:1, " + settings + "}}\nupstreams: {u: {servers: [127.0.0.1:2], " +
         upstream + "}}\n";
}

inline std::string with_steps(const std::string& steps, const std::string& upstream = "") {
  return with_listener("pipeline: [" + steps + "]", upstream);
}

inline std::string with_upstream(const std::string& settings) { return with_steps("echo", settings); }

inline RouteSpec route_in(const std::string& yaml) { return load(yaml).listeners.at(0)->fallback.value(); }

inline std::string repeated(const std::string& text, size_t times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

class Variable {
 public:
  Variable(std::string name, const std::string& value) : name_(std::move(name)) {
    setenv(name_.c_str(), value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { unsetenv(name_.c_str()); }

 private:
  std::string name_;
};

}  // namespace culvert::config
