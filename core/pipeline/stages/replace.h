#pragma once

#include <vector>

#include "core/pipeline/regex.h"
#include "core/pipeline/stage.h"

namespace culvert {

// Rewrites every match. In `with`, \0 is the match, \1 to \9 are its groups and \\ is a backslash.
class Replace final : public Stage {
 public:
  // Throws std::invalid_argument for a bad regex or escape.
  Replace(const std::string& regex, std::string with);

  Verdict process(Bytes& message, StageContext& context) const override;

 private:
  struct Part {
    std::string text{};
    std::optional<size_t> group{};  // follows the text
  };

  Regex regex_;
  std::vector<Part> parts_;
  size_t groups_used_ = 1;  // asking RE2 for fewer is faster
};

}  // namespace culvert
