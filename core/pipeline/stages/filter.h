#pragma once

#include "core/pipeline/regex.h"
#include "core/pipeline/stage.h"

namespace culvert {

// `drop` and `keep`.
class Filter final : public Stage {
 public:
  enum class Action : uint8_t { drop, keep };

  // Throws std::invalid_argument for a bad regex.
  Filter(Action action, const std::string& regex) : action_(action), regex_(regex) {}

  Verdict process(Bytes& message, StageContext& /*context*/) const override {
    return regex_.found_in(message) == (action_ == Action::keep) ? Verdict::pass : Verdict::drop;
  }

 private:
  Action action_;
  Regex regex_;
};

}  // namespace culvert
