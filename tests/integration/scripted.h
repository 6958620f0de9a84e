#pragma once

#include "tests/support/harness.h"

namespace culvert::test {

// A daemon with the script test.lua beside its config.
class Scripted : public Culvert {
 public:
  Scripted(const std::string& script, const ConfigParts& parts, const Launch& launch = {}) {
    rewrite(script);
    configure(config_with(parts));
    start(launch);
  }

  void rewrite(const std::string& script) const { dir().write("test.lua", script); }
};

inline constexpr auto kScriptedEcho = "[decode: line, script: test.lua, echo]";

// Numbers a client's messages, and emits one before each. So one that is seen twice or never shifts all that follow.
inline constexpr auto kNumberingScript = R"(
function on_message(message, connection)
  local number = (connection.state.number or 0) + 1
  connection.state.number = number
  message:emit("before " .. number)
  message.bytes = message.bytes .. " " .. number
end)";

struct Numbered {
  explicit Numbered(size_t count, size_t first = 1) {
    for (size_t number = first; number < first + count; ++number) {
      sent += "x\n";
      passed += "before " + std::to_string(number) + "\nx " + std::to_string(number) + "\n";
    }
  }

  std::string sent;
  std::string passed;
};

}  // namespace culvert::test
