#include <algorithm>

#include "core/script/stored_value.h"
#include "tests/fuzz/target.h"
#include "tests/unit/script/pattern_oracle.h"

// The first byte of the input says what the rest is: if it is 0, a stored value; otherwise a pattern, a replacement and
// a subject, with an LF between them. That byte is then also where the search starts.
namespace culvert::fuzz {
namespace {

// What loads must be stored again without loss. The order of a table's keys may change, but not the size.
void test_stored_value(Bytes bytes) {
  static const script::TestLua state;
  lua_State* const lua = state.lua();
  const script::StackGuard stack(lua);
  size_t size = 0;
  try {
    script::load_value(lua, bytes);
    size = script::measure_value(lua);  // in another order, shared tables may lie too deep
  } catch (const std::invalid_argument&) {
    return;
  }
  const std::string stored = script::store_value(lua);
  assert(stored.size() <= bytes.size() && stored.size() <= size);
  script::load_value(lua, stored);
  if (static_cast<size_t>(std::ranges::count(stored, '{')) > script::kDeepestState) return;
  assert(script::measure_value(lua) == size && script::store_value(lua).size() == stored.size());
}

Bytes take_line(Bytes& rest, size_t longest) {
  const Bytes line = rest.substr(0, std::min(rest.find('\n'), longest));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

void test_pattern(Bytes input, int position) {
  const Bytes pattern = take_line(input, 32);
  const Bytes replacement = take_line(input, 8);
  // Nothing stops Lua's own matcher, whose time is exponential in these.
  if (std::ranges::count_if(pattern, [](char byte) { return byte == '*' || byte == '+' || byte == '-'; }) > 4) return;
  static script::PatternOracle oracle;
  assert(oracle.difference(input.substr(0, 20), pattern, replacement, position).empty());
}

}  // namespace

void test_one(Bytes input) {
  if (input.empty()) return;
  input[0] == 0 ? test_stored_value(input.substr(1)) : test_pattern(input.substr(1), static_cast<int8_t>(input[0]));
}

}  // namespace culvert::fuzz
