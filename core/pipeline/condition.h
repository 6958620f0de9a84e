#pragma once

#include "core/pipeline/value_test.h"

namespace culvert {

// A `when`, ready to run. It is immutable, and all workers share it.
class Condition {
 public:
  struct Alternative {
    bool holds(const Message& message) const;

    std::vector<ValueTest> tests{};
    std::optional<double> chance{};
  };

  Condition() = default;
  // Throws std::invalid_argument, with words for the user.
  Condition(const ConditionSpec& spec, FieldSet& fields);

  bool empty() const { return alternatives_.empty(); }
  bool holds(const Message& message) const;  // an empty one always does

  std::span<const Alternative> alternatives() const { return alternatives_; }

 private:
  std::vector<Alternative> alternatives_;
  bool has_chance_ = false;
};

// Whether it tests more than a message's connection.
bool needs_message(const ConditionSpec& condition);

}  // namespace culvert
