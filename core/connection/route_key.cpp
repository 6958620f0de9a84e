#include "core/connection/route_key.h"

#include <fmt/core.h>

#include <map>
#include <set>

namespace culvert {
namespace {

// Nothing for no items, so that a new kind of condition leaves the keys of those who do not use it alone.
template <class Items, class Spell = std::identity>
std::string spell_set(std::string_view name, const Items& items, const Spell& spell = {}) {
  std::set<std::string> sorted;
  for (const auto& item : items) sorted.insert(spell(item));
  std::string text;
  for (const std::string& item : sorted) text += fmt::format("{}={}:{};", name, item.size(), item);
  return text;
}

template <class Value>
std::string spell_option(std::string_view name, const std::optional<Value>& value) {
  return value ? spell_set(name, std::array{fmt::format("{}", *value)}) : std::string();
}

std::string spell_test(const TestSpec& test) {
  return spell_set("value", test.values) + spell_set("prefix", test.prefixes) + spell_set("contains", test.parts) +
         spell_option("regex", test.regex) + spell_option("min", test.min) + spell_option("max", test.max) +
         spell_option("exists", test.exists) + spell_set("not", test.negated, spell_test);
}

std::string spell_alternative(const AlternativeSpec& alternative) {
  const auto spell = [](const auto& test) {
    return spell_set("field", std::array{test.first}) + spell_test(test.second);
  };
  return spell_set("test", alternative.tests, spell) + spell_option("chance", alternative.chance);
}

std::string spell_conditions(const RouteConditions& conditions) {
  const auto spell_range = [](const Cidr& range) { return range.first.to_string() + "-" + range.last.to_string(); };
  return spell_set("sni", conditions.sni) + spell_set("alpn", conditions.alpn) +
         spell_set("source", conditions.source, spell_range) + spell_set("prefix", conditions.prefix) +
         spell_set("when", conditions.when, spell_alternative);
}

}  // namespace

std::vector<std::string> route_keys(const ListenerSpec& listener) {
  std::vector<std::string> keys;
  std::map<std::string, size_t> counts;
  const auto add = [&](const RouteConditions& conditions) {
    const std::string text = spell_conditions(conditions);
    keys.push_back(fmt::format("{}#{}", text, ++counts[text]));
  };
  std::ranges::for_each(listener.conditions, add);
  add({});
  return keys;
}

}  // namespace culvert
