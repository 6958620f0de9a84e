#pragma once

#include "core/pipeline/condition.h"

namespace culvert {

// Finds the next step of a pipeline whose `when` holds. Neighbouring steps that each need some field to equal a value
// form a block, which costs one lookup for each such field, however long it is. It is immutable.
class StepSelector {
 public:
  StepSelector() = default;
  explicit StepSelector(std::vector<Condition> conditions);  // one for each step

  // Moves on to the first step that holds, or else to the number of steps. If the message is due a break first, it
  // stops at a step that it has yet to test, and returns false.
  bool advance(size_t& step, const Message& message) const {
    return step == steps_.size() || steps_[step].when.empty() || search(step, message);
  }

 private:
  static constexpr size_t kNoBlock = SIZE_MAX;

  struct Index {
    ValueMap<std::vector<size_t>> steps;  // that each value may satisfy, in order
    size_t first_step = 0;
    size_t last_step = 0;
  };

  struct Block {
    size_t end = 0;
    std::vector<Index> indexes{};  // in the order of their first steps
  };

  struct Step {
    Condition when;
    size_t block = kNoBlock;
    bool is_decided_by_index = false;
  };

  // How many steps ask for each value of each field.
  using Demand = std::map<std::pair<const Field*, Bytes>, size_t>;

  void index(size_t step, const Demand& demand);
  bool search(size_t& from, const Message& message) const;
  static size_t first_candidate(const Block& block, size_t from, const Message& message);

  std::vector<Step> steps_;
  std::vector<Block> blocks_;
};

}  // namespace culvert
