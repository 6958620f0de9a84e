#pragma once

#include "core/pipeline/regex.h"
#include "core/pipeline/stage.h"

namespace culvert {

// `drop` and `keep`.
class Filter final : public Stage {
 public:
  explicit Filter(const FilterSpec& spec)
      : keeps_matches_(spec.action == FilterSpec::Action::keep), regex_(spec.regex) {}

  Verdict process(Message& message, StageContext& /*context*/) override {
    return regex_.found_in(message.bytes()) == keeps_matches_ ? Verdict::pass() : Verdict::drop();
  }

 private:
  bool keeps_matches_;
  Regex regex_;
};

inline StageFactory compile(const FilterSpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Filter(spec));
}

}  // namespace culvert
