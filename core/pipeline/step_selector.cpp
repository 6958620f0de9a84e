#include "core/pipeline/step_selector.h"

#include <algorithm>

namespace culvert {
namespace {

bool is_equality(const ValueTest& test) { return !test.required_values().empty(); }

bool has_equality(const Condition::Alternative& alternative) {
  return std::ranges::any_of(alternative.tests, is_equality);
}

bool is_one_equality(const Condition::Alternative& alternative) {
  return alternative.tests.size() == 1 && alternative.tests.front().asks_no_more() && !alternative.chance;
}

}  // namespace

StepSelector::StepSelector(std::vector<Condition> conditions) {
  Demand demand;
  for (Condition& condition : conditions) {
    for (const Condition::Alternative& alternative :
         steps_.emplace_back(Step{std::move(condition)}).when.alternatives()) {
      for (const ValueTest& test : alternative.tests) {
        for (const std::string& value : test.required_values()) ++demand[{&test.field(), value}];
      }
    }
  }
  for (size_t step = 0; step < steps_.size(); ++step) {
    const Condition& when = steps_[step].when;
    if (!when.empty() && std::ranges::all_of(when.alternatives(), has_equality)) index(step, demand);
  }
}

// Each alternative is filed under the test that it shares with the fewest other steps.
void StepSelector::index(size_t step, const Demand& demand) {
  const auto rivals = [&demand](const ValueTest& test) {
    size_t most = is_equality(test) ? 0 : SIZE_MAX;
    for (const std::string& value : test.required_values()) most = std::max(most, demand.at({&test.field(), value}));
    return most;
  };
  if (blocks_.empty() || blocks_.back().end != step) blocks_.emplace_back();
  Block& block = blocks_.back();
  block.end = step + 1;
  steps_[step].block = blocks_.size() - 1;
  steps_[step].is_decided_by_index = std::ranges::all_of(steps_[step].when.alternatives(), is_one_equality);
  for (const Condition::Alternative& alternative : steps_[step].when.alternatives()) {
    const ValueTest& test = *std::ranges::min_element(alternative.tests, {}, rivals);
    const auto known =
        std::ranges::find(block.indexes, &test.field(), [](const Index& one) { return &one.steps.field(); });
    Index& index = known != block.indexes.end()
                       ? *known
                       : block.indexes.emplace_back(Index{ValueMap<std::vector<size_t>>(test.field()), step});
    index.last_step = step;
    for (const std::string& value : test.required_values()) {
      index.steps.update(value, [step](std::vector<size_t>& steps) { steps.push_back(step); });
    }
  }
}

bool StepSelector::search(size_t& from, const Message& message) const {
  while (from < steps_.size()) {
    if (steps_[from].block != kNoBlock) {
      const Block& block = blocks_[steps_[from].block];
      from = first_candidate(block, from, message);
      if (from == block.end) continue;
    }
    if (steps_[from].is_decided_by_index || steps_[from].when.holds(message)) break;
    if (++from < steps_.size() && MessageBudget::is_slice_over()) return false;
  }
  return true;
}

// A field is not looked for if an earlier step than any of its own already holds.
size_t StepSelector::first_candidate(const Block& block, size_t from, const Message& message) {
  size_t first = block.end;
  for (const Index& index : block.indexes) {
    if (first <= std::max(index.first_step, from)) break;
    if (index.last_step < from) continue;
    const std::vector<size_t>* steps = index.steps.find(message);
    if (!steps) continue;
    if (const auto found = std::ranges::lower_bound(*steps, from); found != steps->end())
      first = std::min(first, *found);
  }
  return first;
}

}  // namespace culvert
