#include "core/pipeline/condition.h"

#include <algorithm>

namespace culvert {

Condition::Condition(const ConditionSpec& spec, FieldSet& fields) {
  for (const AlternativeSpec& given : spec) {
    Alternative& alternative = alternatives_.emplace_back(Alternative{.chance = given.chance});
    has_chance_ |= given.chance.has_value();
    for (const auto& [name, test] : given.tests) alternative.tests.emplace_back(name, test, fields);
  }
}

bool Condition::Alternative::holds(const Message& message) const {
  if (chance && message.random().fraction() >= *chance) return false;
  return std::ranges::all_of(tests, [&message](const ValueTest& test) { return test.holds(message); });
}

bool Condition::holds(const Message& message) const {
  std::optional<MessageBudget::Unrepeatable> drawn_once;
  if (has_chance_) drawn_once.emplace();
  return empty() || std::ranges::any_of(alternatives_, [&](const Alternative& one) { return one.holds(message); });
}

bool needs_message(const ConditionSpec& condition) {
  const auto looks_inside = [](const auto& test) {
    const FieldPointer builtin = make_builtin_field(test.first);
    return !builtin || builtin->traits().needs_message;
  };
  return std::ranges::any_of(condition,
                             [&](const AlternativeSpec& one) { return std::ranges::any_of(one.tests, looks_inside); });
}

}  // namespace culvert
