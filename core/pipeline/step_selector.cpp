#include "core/pipeline/step_selector.h"

#include <algorithm>

namespace culvert {
namespace {

// The test by which an alternative is filed, or null if it has none for equality.
const ValueTest* equality_in(const Condition::Alternative& alternative) {
  const auto found =
      std::ranges::find_if(alternative.tests, [](const ValueTest& test) { return !test.required_values().empty(); });
  return found == alternative.tests.end() ? nullptr : &*found;
}

bool is_one_equality(const Condition::Alternative& alternative) {
  return alternative.tests.size() == 1 && alternative.tests.front().asks_no_more() && !alternative.chance;
}

}  // namespace

StepSelector::StepSelector(std::vector<Condition> conditions) {
  for (Condition& condition : conditions) steps_.push_back({std::move(condition)});
  for (size_t step = 0; step < steps_.size(); ++step) {
    const Condition& when = steps_[step].when;
    if (!when.empty() && std::ranges::all_of(when.alternatives(), equality_in)) index(step);
  }
}

void StepSelector::index(size_t step) {
  if (blocks_.empty() || blocks_.back().end != step) blocks_.emplace_back();
  Block& block = blocks_.back();
  block.end = step + 1;
  steps_[step].block = blocks_.size() - 1;
  steps_[step].is_decided_by_index = std::ranges::all_of(steps_[step].when.alternatives(), is_one_equality);
  for (const Condition::Alternative& alternative : steps_[step].when.alternatives()) {
    const ValueTest& test = *equality_in(alternative);
    const auto known = std::ranges::find(block.indexes, &test.field(), &Index::field);
    Index& index = known != block.indexes.end()
                       ? *known
                       : block.indexes.emplace_back(Index{&test.field(), step, test.field().traits().is_costly});
    index.last_step = step;
    for (const std::string& value : test.required_values()) {
      index.steps.update(value, [step](std::vector<size_t>& steps) { steps.push_back(step); });
    }
  }
}

size_t StepSelector::search(size_t from, const Message& message) const {
  while (from < steps_.size()) {
    if (steps_[from].block != kNoBlock) {
      const Block& block = blocks_[steps_[from].block];
      from = first_candidate(block, from, message);
      if (from == block.end) continue;
    }
    if (steps_[from].is_decided_by_index || steps_[from].when.holds(message)) break;
    ++from;
  }
  return from;
}

// A field is not looked for if an earlier step than any of its own already holds.
size_t StepSelector::first_candidate(const Block& block, size_t from, const Message& message) {
  size_t first = block.end;
  for (const Index& index : block.indexes) {
    if (first <= std::max(index.first_step, from)) break;
    if (index.last_step < from) continue;
    if (index.is_costly && !message.has_got(*index.field) && !index.steps.may_have(*index.field, message.bytes()))
      continue;
    const std::vector<size_t>* steps = index.steps.find(message.get(*index.field));
    if (!steps) continue;
    if (const auto found = std::ranges::lower_bound(*steps, from); found != steps->end())
      first = std::min(first, *found);
  }
  return first;
}

}  // namespace culvert
