#pragma once

#include <memory>

#include "config/section.h"
#include "core/pipeline/stage.h"

namespace culvert::config {

// A stage that has been seen to compile.
struct CheckedStage {
  StageSpec spec{};
  StageTraits traits{};
};

// Every stage that a pipeline may name.
std::vector<Variant<CheckedStage>> stages();

}  // namespace culvert::config
