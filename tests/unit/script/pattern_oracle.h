#pragma once

#include <stdexcept>

#include "core/script/pattern.h"
#include "tests/unit/script/test_lua.h"

namespace culvert::script {

// Compares our pattern functions with Lua's own.
class PatternOracle {
 public:
  PatternOracle() {
    ours_.run(kUses);
    stock_.run(kUses);
  }

  // Returns nothing if they agree.
  std::string difference(Bytes subject, Bytes pattern, Bytes replacement, int position) {
    // Lua notices a fault only when the match gets that far, and we always do.
    if (is_malformed(pattern)) return stock_.call("matches", {subject, pattern}) == "false" ? "" : "Lua accepts it";
    const std::string number = std::to_string(position);
    const std::string ours = ours_.call("uses", {subject, pattern, replacement, number});
    const std::string stock = stock_.call("uses", {subject, pattern, replacement, number});
    return ours == stock && ours.starts_with("results") ? "" : "ours: " + ours + "\nLua's: " + stock;
  }

 private:
  static constexpr Bytes kUses = R"(
    local function show(is_done, ...)
      if not is_done then return "\nerror" end
      return ("\n" .. ("%q "):rep(select("#", ...))):format(...)
    end
    local function all(...)
      local text, next_match = "", string.gmatch(...)
      local function add(...) text = text .. show(true, ...) return ... end
      while add(next_match()) do end
      return text
    end
    local function reversed(first, ...) return first ~= "a" and show(true, ...) .. first end
    local lookup = {a = "<A>", b = false, ab = 1.5, aa = {}, "first"}

    function uses(s, p, replacement, n)
      return "results", show(pcall(s.find, s, p)), show(pcall(s.find, s, p, n)), show(pcall(s.find, s, p, n, true)),
        show(pcall(s.match, s, p)), show(pcall(s.match, s, p, n)), show(pcall(all, s, p)), show(pcall(all, s, p, n)),
        show(pcall(s.gsub, s, p, replacement)), show(pcall(s.gsub, s, p, reversed, n)),
        show(pcall(s.gsub, s, p, lookup))
    end
    function matches(s, p)
      local is_done, found = pcall(s.match, s, p)
      return is_done and found ~= nil
    end
  )";

  static bool is_malformed(Bytes pattern) {
    try {
      const Pattern compiled(pattern, true);
      return false;
    } catch (const std::invalid_argument&) {
      return true;
    }
  }

  TestLua ours_;
  TestLua stock_{TestLua::Libraries::stock};
};

}  // namespace culvert::script
