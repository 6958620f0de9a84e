#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "tests/interop/peers.h"

namespace culvert::test {

// A headless Chromium that reaches only loopback, driven by WebDriver. A command that fails throws.
class Browser {
 public:
  // WebDriver's codes for keys.
  static constexpr const char* kEnter = "\uE007";
  static constexpr const char* kTab = "\uE004";

  Browser();
  ~Browser();

  void open(const std::string& url);
  nlohmann::json evaluate(const std::string& expression);  // JavaScript; a promise is waited for
  nlohmann::json devtools(const std::string& command, const nlohmann::json& parameters);
  void type(const std::string& selector, const std::string& keys);  // gives it the focus first
  std::string text(const std::string& selector);  // of all that match, with single spaces between the words
  size_t count(const std::string& selector);
  std::string errors();  // those in the console since the last call

  testing::AssertionResult shows(const std::string& selector, const std::string& pattern);  // waits for it

 private:
  nlohmann::json request(const std::string& method, const std::string& path, const nlohmann::json& body);

  TempDir dir_;
  Peer driver_;
  std::string session_ = "/session";
};

}  // namespace culvert::test
